"""Blocks of samples: their size, resampling and rechunking."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.typing import NDArray

AudioBlock = NDArray[np.float32]  # Shape (sample_count, channel_count); full scale is 1.


def get_block_length(rate: int, channel_count: int) -> int:
    """Return the samples per block: 30 seconds, or fewer where that would exceed 8 MB."""
    return min(30 * rate, 2**21 // channel_count)


class Resampler:
    """Incremental sample rate conversion; a no-op if the rates are equal."""

    def __init__(self, input_rate: int, output_rate: int, channel_count: int) -> None:
        self._channel_count = channel_count
        # One stream per channel: codecs deliver planar samples, and interleaving them is slow.
        stream_count = 0 if input_rate == output_rate else channel_count
        self._streams = [
            soxr.ResampleStream(input_rate, output_rate, 1) for _ in range(stream_count)
        ]

    def resample(self, block: AudioBlock, *, last: bool = False) -> AudioBlock:
        """Return the output that `block` completes; with `last`, all remaining output."""
        if not self._streams:
            return block
        pairs = zip(self._streams, np.ascontiguousarray(block.T), strict=True)
        return np.stack([stream.resample_chunk(channel, last) for stream, channel in pairs], axis=1)

    def flush(self) -> AudioBlock:
        """Return the samples that the filter still holds."""
        return self.resample(np.zeros((0, self._channel_count), np.float32), last=True)


def resample_blocks(
    blocks: Iterable[AudioBlock], input_rate: int, output_rate: int, channel_count: int
) -> Iterator[AudioBlock]:
    """Yield `blocks` at `output_rate`, in blocks of any length, possibly empty."""
    resampler = Resampler(input_rate, output_rate, channel_count)
    yield from map(resampler.resample, blocks)
    yield resampler.flush()


def rechunk_blocks(blocks: Iterable[AudioBlock], length: int) -> Iterator[AudioBlock]:
    """Yield the samples in contiguous blocks of `length`; the last may be shorter, never empty."""
    pending: list[AudioBlock] = []
    missing_count = length
    for block in blocks:
        while len(block) >= missing_count:
            head, block = block[:missing_count], block[missing_count:]
            yield np.ascontiguousarray(np.concatenate([*pending, head]) if pending else head)
            pending, missing_count = [], length
        if len(block):
            pending.append(block)
            missing_count -= len(block)
    if pending:
        yield np.ascontiguousarray(np.concatenate(pending))
