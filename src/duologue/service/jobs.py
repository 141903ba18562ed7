"""What a worker process does with an upload."""

import io
import zipfile
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from duologue.audio import Legs, Recording, open_audio
from duologue.audio.silencing import silence_recording
from duologue.calls.call import Call
from duologue.core.types import Seconds
from duologue.pipeline.diarizer import Diarizer
from duologue.view.page import write_page

PAGE_FORMAT = "html"
_MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "vtt": "text/vtt",
    PAGE_FORMAT: "text/html",
}


class UploadedFile(NamedTuple):
    """A temporary copy of an upload, and the client's sanitized name for it."""

    path: Path
    name: str


@dataclass(frozen=True)
class Job:
    """One uploaded call.

    Attributes:
        directory: A private temporary directory, which holds the uploaded files.
        audio_files: One recording, or two legs.
        recording: The call's id, if the client gave one.
        options: The complete keyword arguments of `Diarizer`.
        max_duration: The limit on the recording's duration.
    """

    directory: Path
    audio_files: tuple[UploadedFile, ...]
    recording: str | None
    options: dict[str, Any]
    max_duration: Seconds

    @property
    def start_marker(self) -> Path:
        """A file that the worker creates first. Without it, the job can be retried safely."""
        return self.directory / "started"


class JobResult(NamedTuple):
    """A response body, its media type, and the duration of the audio."""

    body: bytes
    media_type: str
    duration: Seconds


def diarize_job(diarizer: Diarizer, job: Job) -> tuple[Call, Recording]:
    """Return the job's result, which names no path on the server, and its audio."""
    raw = job.options.get("raw")
    parts = [open_audio(file.path, raw=raw, name=file.name) for file in job.audio_files]
    audio = parts[0] if len(parts) == 1 else open_audio(Legs(*parts))
    audio.limit_duration(job.max_duration)
    call = diarizer.diarize(audio, recording=job.recording, **job.options)
    names = tuple(file.name for file in job.audio_files)
    return replace(call, audio=call.audio and call.audio._replace(locations=names)), audio


def render_job(diarizer: Diarizer, job: Job, format_name: str) -> JobResult:
    """Diarize the job and render it. A format of several files becomes a ZIP archive."""
    call, audio = diarize_job(diarizer, job)
    media_type = _MEDIA_TYPES.get(format_name, "text/plain")
    if format_name == PAGE_FORMAT:
        audio = silence_recording(audio, call.redactions)
        write_page(audio, page_path := job.directory / "page.html", call)
        return JobResult(page_path.read_bytes(), media_type, call.duration)
    # The corpus writers look for the audio by its name, which must not resolve to a server's file.
    (empty_directory := job.directory / "empty").mkdir()
    with chdir(empty_directory):
        files = call.render_files(format_name)
    if len(files) == 1:
        (text,) = files.values()
        return JobResult(text.encode(errors="replace"), media_type, call.duration)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for suffix, text in files.items():
            archive.writestr(
                zipfile.ZipInfo(call.recording + suffix), text.encode(errors="replace")
            )
    return JobResult(buffer.getvalue(), "application/zip", call.duration)
