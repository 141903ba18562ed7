"""Conversions of field values that several readers share."""

import math
from typing import Any

import msgspec

from duologue.core.types import Seconds
from duologue.formats.text_file import MAX_TIME_SECONDS
from duologue.transcripts.types import AsrWord

type Label = str | int | None


def convert_document[T](document: Any, schema: type[T]) -> T:
    """Validate `document` against `schema`. Numbers may be strings; unknown keys are ignored."""
    return msgspec.convert(document, schema, strict=False)


def get_first_entry(document: Any) -> dict[str, Any]:
    """Return `document` if it is an object, the first item if it is a list of objects, else {}."""
    entry = document[0] if isinstance(document, list) and document else document
    return entry if isinstance(entry, dict) else {}


def convert_time(value: float | None, units_per_second: float = 1) -> Seconds | None:
    """Return seconds, or None for the values that mean unknown: null, NaN and -1.

    Raises:
        ValueError: The time exceeds `MAX_TIME_SECONDS`.
    """
    if value is None or math.isnan(value) or value <= -1:
        return None
    if (seconds := value / units_per_second) > MAX_TIME_SECONDS:
        raise ValueError(f"the time {value} is out of range")
    return max(seconds, 0.0)


def convert_confidence(value: float | None) -> float | None:
    """Return `value` if it is a probability. Log scores and NaN give None."""
    return min(value, 1.0) if value is not None and 0 <= value <= 1.001 else None


def convert_speaker(label: Label) -> str | None:
    """Return a speaker label as text; the number 0 becomes `speaker_0`."""
    return f"speaker_{label}" if isinstance(label, int) else (label or "").strip() or None


def append_token(words: list[AsrWord], token: AsrWord, *, is_suffix: bool) -> None:
    """Append `token` to `words`, or if `is_suffix`, append its text to the last word."""
    if is_suffix and words:
        words[-1] = words[-1]._replace(word=words[-1].word + token.word)
    else:
        words.append(token)
