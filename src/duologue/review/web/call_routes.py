"""The editor of one call, its audio, and saving its corrections."""

import hashlib
import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse

from duologue.audio import Recording
from duologue.batch.call_outputs import VersionConflictError
from duologue.calls.call import Call
from duologue.core.diagnostics import collect_warnings
from duologue.core.errors import DuologueError, InputError, UsageError
from duologue.review.corrections import Correction, apply_correction
from duologue.review.findings import list_check_findings
from duologue.review.listing import DEFAULT_SORTS, describe_rows, list_rows
from duologue.review.metrics import format_clock
from duologue.review.playback import NATIVE_MEDIA_TYPES, DecodedAudio, open_call_audio
from duologue.review.results import StoredCall
from duologue.review.table import CallTable
from duologue.review.web.rendering import Links, build_url, get_library, render_page
from duologue.view.content import serialize_call, summarize_call
from duologue.view.waveform import PEAKS_PER_SECOND

router = APIRouter()


def _find_row(table: CallTable, key: str) -> int:
    """Only indexed keys are read, so a request cannot name another file."""
    row = table.find_row(key)
    if row is None:
        raise HTTPException(404, "This call is not among the results. It may have been removed.")
    return row


def _read_call(request: Request, key: str) -> StoredCall:
    library = get_library(request)
    _find_row(library.table, key)
    with collect_warnings():
        return library.directory.read_call(key)


def _find_next_url(table: CallTable, row: int, links: Links) -> str | None:
    """Return the URL of the call after `row` in the list that `links` describes."""
    with suppress(UsageError):
        rows = list_rows(table, links.path, links.parameters)
        for index in np.flatnonzero(rows[:-1] == row):
            (call,) = describe_rows(table, rows[index + 1 : index + 2])
            is_by_reason = links.path in ("/", "/listen") and call.reasons
            check_name = call.reasons[0].check_name if is_by_reason else None
            return links.open_call(call.details.key, check=check_name)
    return None


def _open_audio(request: Request, stored: StoredCall) -> Recording:
    directories = get_library(request).directory.audio_directories
    with collect_warnings():
        return open_call_audio(
            stored.audio_locations, stored.raw, stored.call.duration, directories
        )


def _get_native_path(recording: Recording, call: Call) -> Path | None:
    """Return the recording's file if a browser can play it unchanged."""
    path, *other_paths = recording.paths
    is_native = path.suffix.lower() in NATIVE_MEDIA_TYPES and recording.channels <= 2
    return path if is_native and not other_paths and not call.redactions else None


@router.get("/call")
def show_call(
    request: Request, key: str, t: float | None = None, check: str = "", find: str = ""
) -> Response:
    library = get_library(request)
    table = library.table
    row, stored = _find_row(table, key), _read_call(request, key)
    call = stored.call
    list_path, _, list_query = request.query_params.get("list", "").partition("?")
    links = Links(
        list_path if list_path in DEFAULT_SORTS else "/calls", dict(parse_qsl(list_query))
    )
    audio_urls, audio_error = [], None
    try:
        if _get_native_path(_open_audio(request, stored), call):
            audio_urls.append(build_url("/audio", {"key": key, "native": 1}))
        audio_urls.append(build_url("/audio", {"key": key}))
    except DuologueError as error:
        audio_error = f"No audio: {error.format(flags=True)}. The call can still be corrected."

    findings = list_check_findings(call, table.checks)
    directory_digest = hashlib.sha256(os.fsencode(library.directory.path.resolve())).hexdigest()
    content: dict[str, Any] = {
        "name": Path(call.recording).name,
        "draftKey": f"{directory_digest[:16]}:{key}",
        "version": stored.version,
        "duration": call.duration,
        "saveUrl": build_url("/api/call", {"key": key}),
        "peaksUrl": (audio_urls and build_url("/api/peaks", {"key": key})) or None,
        "peaksPerSecond": PEAKS_PER_SECOND,
        "query": find,
        "results": [serialize_call(call, findings) | {"label": call.recording, "score": None}],
    }
    start_time = next((f.start for f in findings if f.label == check), t)
    if start_time is not None and math.isfinite(start_time):
        content["startTime"] = start_time
    (listed,) = describe_rows(table, np.array([row]))
    subtitle_parts = call.agent_name, listed.day, format_clock(round(call.duration))
    return render_page(
        request,
        "call.html",
        title=listed.name,
        subtitle=" · ".join(str(part) for part in subtitle_parts if part),
        content=content,
        details=stored.columns.items(),
        has_audio=bool(audio_urls),
        audio_urls=audio_urls,
        audio_error=audio_error,
        back_url=build_url(links.path, links.parameters),
        next_url=_find_next_url(table, row, links),
    )


async def _parse_correction(request: Request) -> Correction:
    try:
        return msgspec.json.decode(await request.body(), type=Correction)
    except msgspec.MsgspecError as error:
        raise InputError(f"the correction is invalid ({error})") from None


@router.put("/api/call")
def save_call(
    request: Request, key: str, correction: Annotated[Correction, Depends(_parse_correction)]
) -> Response:
    library = get_library(request)
    call = apply_correction(_read_call(request, key).call, correction)
    try:
        with collect_warnings():
            version = library.save_correction(key, call, correction.version)
    except VersionConflictError as error:
        return JSONResponse({"error": str(error), "version": _read_call(request, key).version}, 409)
    summary = summarize_call(call, list_check_findings(call, library.table.checks))
    return JSONResponse({"version": version, "summary": summary})


def _decode_audio(request: Request, stored: StoredCall) -> DecodedAudio:
    recording = _open_audio(request, stored)
    return request.app.state.audio_cache.get(recording, stored.call, stored.raw)


@router.get("/api/peaks")
def get_peaks(request: Request, key: str) -> Response:
    peaks = _decode_audio(request, _read_call(request, key)).get_peaks()
    return Response(peaks, media_type="application/octet-stream")


@router.get("/audio")
def get_audio(request: Request, key: str, native: bool = False) -> Response:
    stored = _read_call(request, key)
    if native and (path := _get_native_path(_open_audio(request, stored), stored.call)):
        return FileResponse(path, media_type=NATIVE_MEDIA_TYPES[path.suffix.lower()])
    audio = _decode_audio(request, stored)
    start, end, status = 0, audio.size, 200
    headers = {"Accept-Ranges": "bytes"}
    # A server may ignore the other forms of Range, which media elements do not send.
    if match := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", request.headers.get("range", "")):
        start, end, status = int(match[1]), min(int(match[2] or end) + 1, end), 206
        if start >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{audio.size}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{audio.size}"
    headers["Content-Length"] = str(end - start)
    return StreamingResponse(audio.read_range(start, end), status, headers, "audio/wav")
