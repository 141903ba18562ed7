"""Interval arithmetic on times in seconds."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from duologue.core.types import Seconds, Turn

Interval = tuple[Seconds, Seconds]


def get_duration(interval: Sequence[Any]) -> Seconds:
    """Return end minus start, rounded to milliseconds so that it compares exactly to thresholds."""
    return round(interval[1] - interval[0], 3)


def find_overlaps(turns: Sequence[Turn]) -> Iterator[Interval]:
    """Yield where each of the sorted `turns` overlaps an earlier one."""
    max_end_times = accumulate((turn.end for turn in turns), max)
    for turn, max_end_time in zip(turns[1:], max_end_times, strict=False):
        if max_end_time > turn.start:
            yield turn.start, min(max_end_time, turn.end)


class IntervalSet:
    """The union of intervals, as sorted, disjoint intervals. Queries take logarithmic time.

    Args:
        intervals: Tuples that begin with `(start, end)`, such as turns, words or sounds.

    Attributes:
        starts: The start of each disjoint interval.
        ends: The end of each disjoint interval.
        total: The covered duration.
    """

    def __init__(self, intervals: Iterable[Sequence[Any]]) -> None:
        self.starts: list[Seconds] = []
        self.ends: list[Seconds] = []
        for start, end in sorted((interval[0], interval[1]) for interval in intervals):
            if self.ends and start <= self.ends[-1]:
                self.ends[-1] = max(self.ends[-1], end)
            else:
                self.starts.append(start)
                self.ends.append(end)
        self._totals = [0.0, *accumulate(end - start for start, end in self.list_intervals())]
        self.total = self._totals[-1]

    def list_intervals(self) -> list[Interval]:
        """Return the disjoint intervals in order."""
        return list(zip(self.starts, self.ends, strict=True))

    def find_gaps(self, duration: Seconds) -> list[Interval]:
        """Return the complement within 0 to `duration`."""
        edges = zip([0.0, *self.ends], [*self.starts, duration], strict=True)
        return [(start, end) for start, end in edges if end > start]

    def get_cumulative_seconds(self, time: Seconds) -> Seconds:
        """Return the covered duration up to `time`."""
        count = bisect_right(self.starts, time)
        if count and time < self.ends[count - 1]:
            return self._totals[count - 1] + time - self.starts[count - 1]
        return self._totals[count]

    def get_overlap_seconds(self, start: Seconds, end: Seconds) -> Seconds:
        """Return the covered duration between `start` and `end`."""
        return self.get_cumulative_seconds(end) - self.get_cumulative_seconds(start)

    def map_to_original_time(self, start: Seconds, end: Seconds) -> Interval:
        """Invert `get_cumulative_seconds` for `start` and `end`.

        The result is clamped to the interval that contains their midpoint.
        """
        index = min(max(bisect_right(self._totals, (start + end) / 2), 1), len(self.starts)) - 1
        first, last = self.starts[index], self.ends[index]
        shift = first - self._totals[index]
        return min(max(start + shift, first), last), min(max(end + shift, first), last)

    def find_nearest(self, time: Seconds) -> Interval:
        """Return the interval nearest to `time`. The set must not be empty."""
        index = max(bisect_right(self.starts, time) - 1, 0)
        if index + 1 < len(self.starts) and self.starts[index + 1] - time < time - self.ends[index]:
            index += 1
        return self.starts[index], self.ends[index]
