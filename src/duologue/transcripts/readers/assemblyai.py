"""AssemblyAI's transcript object. Times are in milliseconds and channels count from 1."""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import (
    convert_confidence,
    convert_document,
    convert_speaker,
    convert_time,
)
from duologue.transcripts.tokens import build_words
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript

_IDENTIFYING_KEYS = {"audio_url", "audio_duration", "acoustic_model", "speech_model", "utterances"}


class _Word(Struct):
    text: str
    start: float
    end: float
    confidence: float | None = None
    speaker: str | None = None
    channel: int | None = None


class _Transcript(Struct):
    words: list[_Word] | None
    text: str | None = None
    language_code: str | None = None


def matches_document(document: Any) -> bool:
    if not isinstance(document, dict) or "words" not in document or "segments" in document:
        return False
    return bool(document.keys() & _IDENTIFYING_KEYS) or document.keys() >= {"id", "status"}


def parse_document(document: Any) -> Transcript:
    source = convert_document(document, _Transcript)
    tokens = [
        AsrWord(
            word.text,
            convert_time(word.start, 1000),
            convert_time(word.end, 1000),
            convert_confidence(word.confidence),
            convert_speaker(word.speaker),
            word.channel - 1 if word.channel else None,
        )
        for word in source.words or ()
    ]
    # With several channels, `text` and `words` need not be in the same order.
    text = source.text if len({token.channel for token in tokens}) <= 1 else None
    return Transcript([AsrSegment(build_words(tokens, text))], source.language_code)
