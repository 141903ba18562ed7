"""Estimating the times of words that the recognizer did not time."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from duologue.core.intervals import Interval, IntervalSet
from duologue.core.types import Seconds
from duologue.transcripts.types import AsrSegment, AsrWord

MAX_ESTIMATED_WORD_SECONDS: Seconds = 0.5  # Applies only to a window that contains no speech.


class TimedWord(NamedTuple):
    """A word with measured or estimated times.

    Attributes:
        source: The word as the recognizer gave it.
        window: The interval within which the times were estimated; None if they were measured.
        starts_segment: Whether it is the first word of its segment.
    """

    start: Seconds
    end: Seconds
    source: AsrWord
    window: Interval | None
    starts_segment: bool


class _BoundedWord(NamedTuple):
    """A word whose missing start or end is that of its segment, if it is first or last in it."""

    start: Seconds | None
    end: Seconds | None
    source: AsrWord
    starts_segment: bool


def estimate_word_times(
    segments: Sequence[AsrSegment], speech: IntervalSet, duration: Seconds
) -> Iterator[TimedWord]:
    """Yield every word. Untimed words divide the `speech` between the nearest known times.

    Args:
        segments: The transcript's segments.
        speech: The intervals that contain speech; may be empty.
        duration: The end of the window of trailing words that have no known end.
    """
    words = [
        _BoundedWord(
            segment.start if word.start is None and index == 0 else word.start,
            segment.end if word.end is None and index == len(segment.words) - 1 else word.end,
            word,
            index == 0,
        )
        for segment in segments
        for index, word in enumerate(segment.words)
    ]
    first_index, previous_end = 0, 0.0
    for index, (_, end, word, starts_segment) in enumerate(words):
        if word.start is not None and word.end is not None:
            yield TimedWord(word.start, max(word.start, word.end), word, None, starts_segment)
            first_index, previous_end = index + 1, word.end
            continue
        if end is None:
            end = words[index + 1].start if index + 1 < len(words) else duration
        if end is None:
            continue
        run = words[first_index : index + 1]
        start = previous_end if run[0].start is None else run[0].start
        window = start, max(start, end)
        intervals = distribute_words([item.source.word for item in run], speech, window)
        for interval, item in zip(intervals, run, strict=True):
            yield TimedWord(*interval, item.source, window, item.starts_segment)
        first_index, previous_end = index + 1, window[1]


def distribute_words(texts: Sequence[str], speech: IntervalSet, window: Interval) -> list[Interval]:
    """Return an interval for each of `texts`, dividing the speech in `window` by text length."""
    start, end = window
    if speech.get_overlap_seconds(start, end) < 0.001:
        speech = IntervalSet([(start, min(end, start + MAX_ESTIMATED_WORD_SECONDS * len(texts)))])
    boundaries = [0, *accumulate(len(text) + 2 for text in texts)]
    offset = speech.get_cumulative_seconds(start)
    seconds_per_character = speech.get_overlap_seconds(start, end) / boundaries[-1]
    times = [offset + boundary * seconds_per_character for boundary in boundaries]
    return [speech.map_to_original_time(*interval) for interval in pairwise(times)]
