"""The offline page: the editor, its results and the audio in one HTML file."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from duologue.audio import Source, open_audio
from duologue.audio.silencing import silence_recording
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath, write_text
from duologue.core.output_paths import validate_output_path
from duologue.formats.plain_text import format_timestamp
from duologue.pipeline.options import Options
from duologue.view.content import LabeledResult, serialize_results
from duologue.view.results import ResultSource, load_results, validate_durations
from duologue.view.templates import ASSET_DIRECTORY, create_environment
from duologue.view.waveform import (
    PEAKS_PER_SECOND,
    Waveform,
    compute_waveform,
    validate_embedded_duration,
)

STYLE_SHEET_PATHS = (ASSET_DIRECTORY / "base.css", ASSET_DIRECTORY / "editor.css")
MODULE_PATHS = sorted(ASSET_DIRECTORY.glob("*.js"))


def write_page(
    source: Source,
    path: StrPath,
    *results: ResultSource,
    reference: ResultSource | None = None,
    audio: bool = True,
    force: bool = False,
    **options: Any,
) -> None:
    """Write one HTML file in which to play and correct a call.

    Args:
        source: The audio, in any form that `diarize` takes.
        path: The output file, ending in `.html`.
        *results: Calls, result JSON files or RTTM files. Without any, `source` is diarized.
        reference: The true turns. If None, the first of several `results` is the reference.
        audio: Whether to embed the audio, which may last at most 12 hours.
        force: Whether to replace a read-only file or one that is not HTML. An input is never
            replaced.
        **options: The options of `diarize`; they apply to the first hypothesis.

    Raises:
        InputError: An input cannot be read, or `path` must not be replaced.
        UsageError: The arguments are invalid or contradict each other.
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise UsageError("is not the name of a page", path=path, hint="end it in .html")
    parsed_options = Options.from_keywords(options)
    recording = open_audio(source, raw=parsed_options.raw)
    inputs = (source, *recording.paths, *results, reference, *options.values())
    _validate_output(Path(path), inputs, force=force)
    if audio:
        validate_embedded_duration(recording)
    labeled_results = load_results(recording, results, reference, parsed_options)
    redactions = [item for result in labeled_results for item in result.call.redactions]
    waveform = compute_waveform(silence_recording(recording, redactions), encode_mp3=audio)
    validate_durations(labeled_results, recording.name, waveform.duration)

    name = Path(recording.name).stem if recording.paths else labeled_results[-1].call.recording
    write_text(path, render_page(name, labeled_results, waveform), force=force)


def render_page(name: str, results: Sequence[LabeledResult], waveform: Waveform) -> str:
    """Return the self-contained HTML of the editor. `name` is the title and the downloads' stem."""
    serialized_results = serialize_results(results)
    documents = json.dumps([result["document"] for result in serialized_results])
    content = {
        "name": name,
        "draftKey": hashlib.sha256(documents.encode()).hexdigest(),
        "duration": waveform.duration,
        "peaks": b64encode(waveform.peaks).decode(),
        "peaksPerSecond": PEAKS_PER_SECOND,
        "results": serialized_results,
    }
    template = create_environment().get_template("page.html")
    return template.render(
        title=name.encode("utf-8", "replace").decode(),
        subtitle=format_timestamp(waveform.duration),
        content=content,
        has_audio=bool(waveform.mp3),
        mp3=waveform.mp3 and b64encode(waveform.mp3).decode(),
        style_sheet="".join(path.read_text("utf-8") for path in STYLE_SHEET_PATHS),
        import_map={"imports": {p.name: _build_module_url(p) for p in MODULE_PATHS}},
    )


def _build_module_url(path: Path) -> str:
    """Return a data URL, which cannot resolve relative imports: they become import map names."""
    source = path.read_bytes().replace(b' from "./', b' from "')
    return "data:text/javascript;charset=utf-8;base64," + b64encode(source).decode()


def _validate_output(path: Path, inputs: Iterable[object], *, force: bool) -> None:
    """Raise InputError if writing `path` would replace an input, or user data without `force`."""
    validate_output_path(path, inputs=inputs, force=force)
    if force or not path.is_file():
        return
    with path.open("rb") as file:
        if file.read(256).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"<", b""):
            hint = t"choose another output file, or use {Option('force')}"
            raise InputError("exists and is not an HTML file", path=path, hint=hint)
