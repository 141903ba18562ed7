"""Joining and escaping transcript text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from duologue.core.types import Seconds

# Scripts written without spaces: Chinese, Japanese, and their punctuation.
UNSPACED_CHARACTERS = "\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_SPACE_BETWEEN_UNSPACED = (  # Whisper also writes these scripts with ASCII punctuation.
    f"(?:(?<=[{UNSPACED_CHARACTERS}])|(?<=[{UNSPACED_CHARACTERS}][,.?!;:]))"
    f" (?=[{UNSPACED_CHARACTERS}])"
)
# Control characters would break a line of most formats, or be interpreted by a terminal.
_CONTROL_CHARACTERS = "[\x00-\x1f\x7f-\x9f\u2028\u2029]"
SENTENCE_ENDS = tuple(".?!。？！")


class Line(NamedTuple):
    """What one speaker says from `start` to `end`; `text` is empty without a transcript."""

    start: Seconds
    end: Seconds
    speaker: str
    text: str = ""


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each control character."""
    return text if text.isprintable() else re.sub(_CONTROL_CHARACTERS, " ", text)


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters and surrogates as backslash escapes, for a terminal."""
    if text.isprintable():
        return text
    text = text.encode("utf-8", "backslashreplace").decode()
    return re.sub(_CONTROL_CHARACTERS, lambda match: ascii(match[0])[1:-1], text)


def join_words(words: Iterable[str]) -> str:
    """Join `words` with spaces, except between characters of unspaced scripts."""
    text = replace_control_characters(" ".join(words))
    return text if text.isascii() else re.sub(_SPACE_BETWEEN_UNSPACED, "", text)


def format_speaker_name(speaker: str) -> str:
    """Return the display name of a speaker id: `Agent` for `agent`, and a name unchanged."""
    is_generated = speaker in ("agent", "customer") or speaker.startswith("speaker_")
    return replace_control_characters(
        speaker.replace("_", " ").capitalize() if is_generated else speaker
    )
