"""Azure AI Speech: batch transcription (times in ticks) and fast transcription (milliseconds)."""

from typing import Any

from msgspec import Struct

from duologue.core.types import Seconds
from duologue.transcripts.readers.fields import (
    convert_confidence,
    convert_document,
    convert_speaker,
    convert_time,
)
from duologue.transcripts.tokens import build_words
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript

_TICKS_PER_SECOND = 10_000_000


class _Timed(Struct, rename="camel"):
    offset_in_ticks: float | None = None
    duration_in_ticks: float = 0
    offset_milliseconds: float | None = None
    duration_milliseconds: float = 0
    confidence: float | None = None

    def get_interval(self) -> tuple[Seconds | None, Seconds | None]:
        if self.offset_in_ticks is not None:
            start, duration, unit = self.offset_in_ticks, self.duration_in_ticks, _TICKS_PER_SECOND
        elif self.offset_milliseconds is not None:
            start, duration, unit = self.offset_milliseconds, self.duration_milliseconds, 1000
        else:
            raise ValueError("an entry has neither `offsetInTicks` nor `offsetMilliseconds`")
        return convert_time(start, unit), convert_time(start + duration, unit)


class _Word(_Timed):
    text: str = ""
    word: str = ""
    display_text: str = ""


class _Hypothesis(Struct, rename="camel"):
    display: str
    words: list[_Word] | None = None
    display_words: list[_Word] | None = None


class _Phrase(_Timed):
    text: str = ""
    words: list[_Word] | None = None
    n_best: list[_Hypothesis] = []
    speaker: int | None = None
    channel: int | None = None
    locale: str | None = None


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and bool(
        document.keys() & {"recognizedPhrases", "combinedPhrases"}
    )


def parse_document(document: Any) -> Transcript:
    entries = document.get("recognizedPhrases", document.get("phrases"))
    phrases = convert_document(entries, list[_Phrase])
    segments = sorted(map(_convert_phrase, phrases), key=lambda segment: segment.start or 0.0)
    return Transcript(segments, next((phrase.locale for phrase in phrases if phrase.locale), None))


def _convert_phrase(phrase: _Phrase) -> AsrSegment:
    text, sources = phrase.text, phrase.words
    if phrase.n_best:
        best = phrase.n_best[0]
        text, sources = best.display, best.display_words or best.words
    tokens = [
        AsrWord(
            word.display_text or word.text or word.word,
            *word.get_interval(),
            convert_confidence(word.confidence),
        )
        for word in sources or ()
    ]
    words = [word._replace(channel=phrase.channel) for word in build_words(tokens, text)]
    return AsrSegment(words, *phrase.get_interval(), convert_speaker(phrase.speaker))
