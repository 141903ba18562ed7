"""The one representation of a transcript, whichever recognizer produced it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import merge
from itertools import groupby
from typing import NamedTuple

from duologue.core.types import Seconds


class AsrWord(NamedTuple):
    """A recognized word. Every field but `word` is None if the source does not provide it.

    Attributes:
        word: The text as written, with its punctuation and without surrounding whitespace.
        confidence: The recognizer's probability that the word is correct.
        speaker: The source's own speaker label.
        channel: The zero-based audio channel that was transcribed.
    """

    word: str
    start: Seconds | None = None
    end: Seconds | None = None
    confidence: float | None = None
    speaker: str | None = None
    channel: int | None = None


class AsrSegment(NamedTuple):
    """An utterance or a subtitle cue. Its times and speaker apply to words that have none."""

    words: Sequence[AsrWord]
    start: Seconds | None = None
    end: Seconds | None = None
    speaker: str | None = None


@dataclass(frozen=True)
class Transcript:
    """The words of one recording.

    Attributes:
        segments: In reading order.
        language: The language as the source states it, such as `en`, `en-US` or `english`.
        layout: The name of the reader that parsed it.
        path: The file that it was read from; None for a result in memory.
        digest: The SHA-256 of the content of a result in memory.
    """

    segments: Sequence[AsrSegment] = ()
    language: str | None = None
    layout: str | None = None
    path: str | None = None
    digest: str | None = None

    @property
    def name(self) -> str:
        """The name to use in messages."""
        return self.path or "transcript"

    @property
    def words(self) -> list[AsrWord]:
        """The words of all segments, in reading order."""
        return [word for segment in self.segments for word in segment.words]

    @property
    def has_times(self) -> bool:
        """Whether any segment or word has a start or an end."""
        return any(item.start is not None or item.end is not None for item in self.list_items())

    @property
    def has_speakers(self) -> bool:
        """Whether the source labels speakers, or transcribes several channels."""
        words = self.words
        return (
            any(segment.speaker is not None for segment in self.segments)
            or any(word.speaker is not None for word in words)
            or len({word.channel for word in words} - {None}) > 1
        )

    def list_items(self) -> list[AsrSegment | AsrWord]:
        """Return everything that may have times: the segments, then the words."""
        return [*self.segments, *self.words]


def interleave_channels(channels: Iterable[Sequence[AsrWord]]) -> list[AsrSegment]:
    """Merge the words of several channels by start time, keeping each channel's order."""
    # An untimed word has the key 0, and so directly follows its predecessor.
    words = merge(*channels, key=lambda word: word.start or 0.0)
    return [AsrSegment(list(run)) for _, run in groupby(words, key=lambda word: word.channel)]
