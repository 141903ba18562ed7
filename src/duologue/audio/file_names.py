"""Naming conventions of audio files. This module imports neither NumPy nor a decoder."""

import os
import re
from typing import Any, NamedTuple

from duologue.audio.raw_format import RAW_FORMAT_BY_SUFFIX

# The suffixes that a directory search treats as audio: lower case, with the dot.
AUDIO_SUFFIXES = frozenset(RAW_FORMAT_BY_SUFFIX) | {
    *(".wav", ".wav16", ".wav49", ".w64", ".flac", ".sph", ".au", ".aif", ".aiff", ".caf", ".raw"),
    *(".mp3", ".ogg", ".oga", ".opus", ".spx", ".m4a", ".mp4", ".aac", ".3gp", ".amr", ".wma"),
    *(".webm", ".mka", ".mkv", ".mov", ".m4v", ".avi", ".m4b", ".wmv", ".asf", ".rf64", ".aifc"),
}

_LEG_PATTERN = re.compile(r"(.*[^/\\])-(in|out)(\.\w+)", re.IGNORECASE | re.DOTALL)


class Legs(NamedTuple):
    """The two directions of one call, recorded separately. `first` becomes the left channel."""

    first: Any
    second: Any


def find_leg_partner(name: str | os.PathLike[str]) -> str | None:
    """Return `a-out.wav` for `a-in.wav` and the reverse, or None if `name` is not a leg's."""
    match = _LEG_PATTERN.fullmatch(os.fspath(name))
    if not match:
        return None
    stem, direction, suffix = match.groups()
    opposite = "out" if direction.lower() == "in" else "in"
    if direction.isupper():
        opposite = opposite.upper()
    elif direction.istitle():
        opposite = opposite.title()
    return f"{stem}-{opposite}{suffix}"


def derive_call_name(first: str, second: str) -> str:
    """Return `a.wav` for the legs `a-in.wav` and `a-out.wav`, and `first` for other names."""
    return _LEG_PATTERN.sub(r"\1\3", first) if find_leg_partner(first) == second else first
