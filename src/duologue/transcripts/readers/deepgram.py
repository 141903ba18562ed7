"""Deepgram's response for pre-recorded audio."""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import (
    Label,
    convert_confidence,
    convert_document,
    convert_speaker,
    convert_time,
    get_first_entry,
)
from duologue.transcripts.tokens import build_words
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript


class _Word(Struct):
    word: str
    start: float
    end: float
    confidence: float | None = None
    speaker: Label = None
    punctuated_word: str | None = None


class _Alternative(Struct):
    words: list[_Word]
    transcript: str | None = None


class _Channel(Struct):
    alternatives: list[_Alternative]
    detected_language: str | None = None


class _Results(Struct):
    channels: list[_Channel]


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and "channels" in get_first_entry(document.get("results"))


def parse_document(document: Any) -> Transcript:
    channels = convert_document(document["results"], _Results).channels
    segments = [
        AsrSegment(build_words([_convert_word(w, index) for w in best.words], best.transcript))
        for index, channel in enumerate(channels)
        for best in channel.alternatives[:1]
    ]
    languages = (channel.detected_language for channel in channels)
    return Transcript(segments, next(filter(None, languages), None))


def _convert_word(word: _Word, channel: int) -> AsrWord:
    return AsrWord(
        word.punctuated_word or word.word,
        convert_time(word.start),
        convert_time(word.end),
        convert_confidence(word.confidence),
        convert_speaker(word.speaker),
        channel,
    )
