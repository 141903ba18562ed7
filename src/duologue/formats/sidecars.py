"""Finding the turns or the transcript that belong to a recording."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.text_file import escape_field

SidecarKind = Literal["turns", "transcript"]

# In order of preference: a corrected RTTM is stored beside the JSON that it corrects, and Whisper
# writes every format at once, of which only JSON has word timestamps.
SIDECAR_SUFFIXES = {
    "turns": (".rttm", ".json", ".vtt", ".srt"),
    "transcript": (".json", ".ctm", ".vtt", ".srt"),
}


def list_sidecar_names(recording: str, kind: SidecarKind, audio_name: str = "") -> list[str]:
    """Return the possible file names of a recording's sidecar, in order of preference."""
    # whisper.cpp keeps the audio's extension: call.wav.json.
    stems = (recording, escape_field(recording), recording + (Path(audio_name).suffix or ".wav"))
    names = (
        stem + cased_suffix
        for suffix in SIDECAR_SUFFIXES[kind]
        for stem in stems
        for cased_suffix in (suffix, suffix.upper())
    )
    return list(dict.fromkeys(names))


def find_sidecar(
    location: StrPath, recording: str, kind: SidecarKind, audio_name: str = ""
) -> StrPath:
    """Return `location` if it is a file, or else the sidecar of `recording` in that directory.

    Raises:
        InputError: The directory has no sidecar for `recording`.
    """
    if not Path(location).is_dir():
        return location
    result_path = None
    for name in list_sidecar_names(recording, kind, audio_name):
        if (path := Path(location, name)).is_file():
            # A result's words are a copy of a transcript, which may since have been corrected.
            if kind == "turns" or not _is_result_file(path):
                return path
            result_path = result_path or path
    if result_path is None:
        raise build_missing_sidecar_error(location, recording, kind, audio_name)
    return result_path


def is_result_header(header: bytes) -> bool:
    """Return whether `header`, the first bytes of a file, begins a result JSON."""
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"format":\s*\d+,\s*"recording":', header))


def _is_result_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return is_result_header(file.read(256))
    except OSError:
        return False  # Its reader reports the error.


def build_missing_sidecar_error(
    directory: StrPath, recording: str, kind: SidecarKind, audio_name: str = ""
) -> InputError:
    """Return the error for a `directory` that has no sidecar for `recording`."""
    return InputError(
        f"{directory} has no {kind} for it",
        path=audio_name or recording,
        option=kind,
        hint=f"add {recording}{' or '.join(SIDECAR_SUFFIXES[kind])} there",
    )


def select_recording[Content](
    recording: str, contents: Mapping[str, Content], path: StrPath, *, require_matching_id: bool
) -> Content | None:
    """Return the entry of `contents` for `recording`, or None if `contents` is empty.

    Args:
        recording: The call's id.
        contents: The content of the file `path`, by recording id.
        path: The file's name in messages.
        require_matching_id: Reject a single entry with another id, unless the file is named after
            the call. Otherwise it is used with a warning.

    Raises:
        InputError: No entry matches.
    """
    for recording_id in (recording, escape_field(recording)):
        if recording_id in contents:
            return contents[recording_id]
    if not contents:
        return None
    recording_id, content = next(iter(contents.items()))
    if len(contents) == 1:
        stem = escape_field(recording.rpartition("/")[2])
        # Other tools drop the directories, or keep the extension.
        if stem in (Path(recording_id).name, Path(recording_id).stem):
            return content
        if not require_matching_id or stem == escape_field(Path(path).stem):
            cause = f"the file is of the recording {recording_id}, not {recording}; using it anyway"
            warn(cause, code="recording_id_mismatch", path=path)
            return content
    raise InputError(
        f"has nothing for the recording {recording}, only for ids such as {recording_id}",
        path=path,
        hint="make the ids agree",
    )
