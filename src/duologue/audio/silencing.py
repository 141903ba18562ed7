"""Replacing intervals of a recording by digital silence."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duologue.audio.recording import Decoder, Recording
from duologue.core.intervals import IntervalSet


def silence_blocks[Sample: np.generic](
    blocks: Iterable[NDArray[Sample]], intervals: Iterable[Sequence[Any]], rate: int
) -> Iterator[NDArray[Sample]]:
    """Yield `blocks` with every sample that touches one of `intervals` set to zero.

    Args:
        blocks: Consecutive arrays whose first axis is time. They are not modified.
        intervals: Records that begin with a start and an end in seconds.
        rate: The sample rate in Hz.
    """
    merged = IntervalSet(intervals)
    starts = [math.floor(start * rate) for start in merged.starts]
    # Times are rounded to milliseconds, so the last interval may end just before the audio does.
    ends = [math.ceil((end + 0.001) * rate) for end in merged.ends]
    offset = 0
    for block in blocks:
        first, stop = bisect_right(ends, offset), bisect_right(starts, offset + len(block) - 1)
        output = block.copy() if first < stop else block
        for index in range(first, stop):
            output[max(starts[index] - offset, 0) : ends[index] - offset] = 0
        offset += len(block)
        yield output


def silence_recording(recording: Recording, intervals: Sequence[Sequence[Any]]) -> Recording:
    """Return `recording` with `intervals` silenced on all channels, decoded on demand."""
    if not intervals:
        return recording
    rate = recording.rate
    decoder = Decoder(
        rate,
        recording.channels,
        recording.stated_duration,
        lambda: silence_blocks(recording.blocks(rate), intervals, rate),
    )
    return Recording(recording.name, decoder, recording.digest, recording.paths, recording.raw)
