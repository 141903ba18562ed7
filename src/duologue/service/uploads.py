"""Receiving a multipart request within the limits, and running its job."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message

from duologue.service.admission import ConcurrencyLimit
from duologue.service.config import ServiceConfig
from duologue.service.errors import ServiceError
from duologue.service.jobs import Job, UploadedFile
from duologue.service.metrics import Metrics
from duologue.service.request_options import SIDECAR_OPTIONS, merge_options, sanitize_name
from duologue.service.worker import JobHandler
from duologue.service.worker_pool import WorkerPool

AUDIO_FIELDS = ("file", "second_leg")
MAX_SIDECAR_MB = 50
_MAX_FIELD_COUNT = 64
_MAX_FIELD_BYTES = 2**22  # A data URL of 10 s of 48 kHz stereo takes 2.6 MB.
_MIN_BYTES_PER_SECOND = 10_000

# Maps a request's form to the client's options and the function that the worker runs.
type FormParser = Callable[[FormData], tuple[dict[str, Any], JobHandler]]


class UploadService:
    """Runs uploads in a pool of workers."""

    def __init__(self, config: ServiceConfig, metrics: Metrics) -> None:
        self._config = config
        self._metrics = metrics
        self.pool = WorkerPool(config, metrics)
        self.limit = ConcurrencyLimit(
            "uploads", config.workers + config.max_queue, metrics.active_uploads
        )

    async def handle_request(self, request: Request, parse_form: FormParser) -> Response:
        """Return the response to an upload, whose files have been deleted by then."""
        with (
            self.limit.acquire_slot(),
            tempfile.TemporaryDirectory(dir=self.pool.upload_directory) as directory,
        ):
            try:
                async with self._limit_body(request).form(
                    max_files=8, max_fields=_MAX_FIELD_COUNT, max_part_size=_MAX_FIELD_BYTES
                ) as form:
                    options, handler = parse_form(form)
                    job = await asyncio.to_thread(self._create_job, form, options, Path(directory))
            except ClientDisconnect:
                return Response(status_code=499)
            except OSError as error:
                message = f"the server cannot store the upload ({error.strerror})"
                raise ServiceError(507, "storage_full", message) from None
            run_task = asyncio.create_task(self.pool.run(handler, job))
            # The body has been read, so the next message is the client's disconnection.
            disconnect_task = asyncio.ensure_future(request.receive())
            try:
                await asyncio.wait([run_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
            finally:
                disconnect_task.cancel()
                is_abandoned = run_task.cancel()
        if is_abandoned:
            return Response(status_code=499)
        result = run_task.result()
        self._metrics.audio_seconds.labels("upload").inc(result.duration)
        return Response(result.body, media_type=result.media_type)

    def _limit_body(self, request: Request) -> Request:
        """Return `request` with a body that raises a ServiceError if it is too large or slow."""
        config, loop = self._config, asyncio.get_running_loop()
        max_size, size, start_time = config.max_upload_mb * 10**6, 0, loop.time()
        message = (
            f"the request exceeds the limit of {config.max_upload_mb:g} MB; compress the audio"
        )
        if int(request.headers.get("content-length", 0)) > max_size:
            raise ServiceError(413, "upload_too_large", message, "file")

        async def receive() -> Message:
            nonlocal size
            deadline = min(loop.time(), start_time + size / _MIN_BYTES_PER_SECOND)
            try:
                async with asyncio.timeout_at(deadline + config.idle_timeout):
                    part = await request.receive()
            except TimeoutError:
                raise ServiceError(408, "upload_timeout", "the upload stalled; retry") from None
            if (size := size + len(part.get("body", b""))) > max_size:
                raise ServiceError(413, "upload_too_large", message, "file")
            return part

        return Request(request.scope, receive)

    def _create_job(self, form: FormData, options: Mapping[str, Any], directory: Path) -> Job:
        files = {
            name: _save_file(form, name, directory)
            for name in (*AUDIO_FIELDS, *SIDECAR_OPTIONS)
            if name in form
        }
        if "file" not in files:
            message = "file is missing; send the audio as multipart/form-data"
            raise ServiceError(400, "missing_required_parameter", message, "file")
        sidecars = {name: files[name].path for name in SIDECAR_OPTIONS if name in files}
        recording = form.get("recording")
        return Job(
            directory=directory,
            audio_files=tuple(files[name] for name in AUDIO_FIELDS if name in files),
            recording=sanitize_name(recording)
            if recording and isinstance(recording, str)
            else None,
            options=merge_options(self._config, {**options, **sidecars}),
            max_duration=self._config.max_duration,
        )


def _save_file(form: FormData, field_name: str, directory: Path) -> UploadedFile:
    """Copy an uploaded file to `directory`, under the name of its field and its own suffix."""
    upload, *other_uploads = form.getlist(field_name)
    if not isinstance(upload, UploadFile) or other_uploads:
        message = f"{field_name} must be one uploaded file; the server reads no path or URL"
        raise ServiceError(400, "invalid_value", message, field_name)
    if field_name in SIDECAR_OPTIONS and (upload.size or 0) > MAX_SIDECAR_MB * 10**6:
        message = f"{field_name} exceeds the limit of {MAX_SIDECAR_MB} MB"
        raise ServiceError(413, "upload_too_large", message, field_name)
    name = sanitize_name(upload.filename or "")
    suffix = re.search(r"\.\w{1,10}\Z", name, re.ASCII)
    path = directory / (field_name + (suffix[0] if suffix else ""))
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return UploadedFile(path, name)
