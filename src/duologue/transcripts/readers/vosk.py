"""Vosk: one recognizer result or a sequence of them, made after `SetWords(True)`."""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import convert_confidence, convert_document, convert_time
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript


class _Word(Struct):
    word: str
    start: float
    end: float
    conf: float | None = None


class _Result(Struct):
    result: list[_Word] = []
    text: str = ""
    alternatives: list[_Result] = []


def matches_document(document: Any) -> bool:
    return any(
        isinstance(entry, dict)
        and (isinstance(entry.get("result"), list) or entry.keys() == {"alternatives"})
        for entry in _list_entries(document)
    )


def parse_document(document: Any) -> Transcript:
    segments = []
    for entry in convert_document(_list_entries(document), list[_Result]):
        best = entry.alternatives[0] if entry.alternatives else entry
        if best.text.strip() and not best.result:
            raise ValueError("a result has text but no word times, which need SetWords(True)")
        words = [
            AsrWord(w.word, convert_time(w.start), convert_time(w.end), convert_confidence(w.conf))
            for w in best.result
        ]
        segments.append(AsrSegment(words))
    return Transcript(segments)


def _list_entries(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]
