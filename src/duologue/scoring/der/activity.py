"""The duration of each combination of active speakers, computed in one sweep."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from math import ceil
from operator import sub, xor
from typing import NamedTuple

from duologue.core.intervals import Interval, IntervalSet
from duologue.core.types import Seconds

FRAMES_PER_SECOND = 100
_REGION_BIT, _UNSCORED_BIT, _COLLAR_BIT = 1, 2, 4
_FIRST_SPEAKER_BIT_INDEX = 3


class Activity(NamedTuple):
    """All the time in which exactly these speakers, given by index, are active.

    `frame_count` counts the 10 ms frames that start in that time.
    """

    reference: list[int]
    hypothesis: list[int]
    is_evaluated: bool
    is_in_collar: bool
    seconds: Seconds
    frame_count: int


def compute_activities(
    reference: Sequence[list[Interval]],
    hypothesis: Sequence[list[Interval]],
    regions: Sequence[Interval],
    unscored: Sequence[Interval],
    collars: Sequence[Interval],
) -> Iterator[Activity]:
    """Yield one Activity per distinct state.

    Each speaker, the regions, the unscored time and the collars are one bit of the state, which
    toggles at their boundaries.

    Args:
        reference: The intervals of each reference speaker.
        hypothesis: The intervals of each hypothesis speaker.
        regions: The time to evaluate.
        unscored: Time to exclude from `regions`.
        collars: The time around reference boundaries.
    """
    toggles: dict[Seconds, int] = {}
    for index, intervals in enumerate([regions, unscored, collars, *reference, *hypothesis]):
        bit, union = 1 << index, IntervalSet(intervals)
        for time in chain(union.starts, union.ends):
            toggles[time] = toggles.get(time, 0) ^ bit
    times = sorted(toggles)
    states = accumulate(map(toggles.__getitem__, times), xor)
    boundaries_by_state: dict[int, list[Seconds]] = defaultdict(list)
    for state, start, end in zip(states, times, times[1:], strict=False):
        boundaries_by_state[state].extend((start, end))
    for state, boundaries in boundaries_by_state.items():
        # The tolerance keeps 0.07 * 100 = 7.000000000000001 in frame 7.
        frames = [ceil(time * FRAMES_PER_SECOND - 1e-6) for time in boundaries]
        speaker_bits = state >> _FIRST_SPEAKER_BIT_INDEX
        yield Activity(
            reference=_list_set_bits(speaker_bits & (1 << len(reference)) - 1),
            hypothesis=_list_set_bits(speaker_bits >> len(reference)),
            is_evaluated=state & (_REGION_BIT | _UNSCORED_BIT) == _REGION_BIT,
            is_in_collar=bool(state & _COLLAR_BIT),
            seconds=sum(map(sub, boundaries[1::2], boundaries[::2], strict=True)),
            frame_count=sum(frames[1::2]) - sum(frames[::2]),
        )


def _list_set_bits(bits: int) -> list[int]:
    indices = []
    while bits:
        indices.append(bits.bit_length() - 1)
        bits ^= 1 << indices[-1]
    return indices
