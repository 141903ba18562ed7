"""Converting packets of any size and rate to fixed hops at 8 kHz, with a bounded delay."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr

from duologue.audio.blocks import AudioBlock
from duologue.core.types import Seconds
from duologue.features.mel import SAMPLE_RATE

# soxr's own streaming interface delays its output by up to 160 ms. Resampling each hop with this
# much context on both sides bounds the delay, and cannot depend on the packet size.
RESAMPLING_CONTEXT_SECONDS: Seconds = 0.015


class Hop(NamedTuple):
    """8 kHz samples, and the duration of the input that was needed to compute them."""

    samples: AudioBlock
    audio_time: Seconds


class HopBuffer:
    """Buffers blocks of shape (sample_count, channel_count) at `sample_rate` Hz.

    Attributes:
        sample_count: The number of input samples so far.
    """

    def __init__(self, sample_rate: int, channel_count: int, hop_samples: int) -> None:
        self.sample_count = 0
        self._sample_rate = sample_rate
        self._hop_samples = hop_samples
        # Input and output samples coincide at multiples of this many input samples.
        self._period = sample_rate // math.gcd(sample_rate, SAMPLE_RATE)
        is_resampled = sample_rate != SAMPLE_RATE
        self._context_samples = is_resampled * math.ceil(RESAMPLING_CONTEXT_SECONDS * sample_rate)
        self._blocks = [np.zeros((0, channel_count), np.float32)]
        self._input_offset = 0  # The index of the first buffered sample.
        self._output_count = 0
        self._required_count = self._compute_required_count()

    def append(self, block: AudioBlock) -> bool:
        """Add `block`, which must not be modified afterwards; return whether a hop is ready."""
        if len(block):
            self._blocks.append(block)
            self.sample_count += len(block)
        return self.sample_count >= self._required_count

    def pop_hops(self) -> Iterator[Hop]:
        """Yield and remove every complete hop."""
        self._blocks = [np.concatenate(self._blocks)]
        while self.sample_count >= self._required_count:
            samples = self._resample(self._required_count)[: self._hop_samples]
            hop = Hop(samples, self._required_count / self._sample_rate)
            self._output_count += self._hop_samples
            self._required_count = self._compute_required_count()
            start = self._output_count * self._sample_rate // SAMPLE_RATE - self._context_samples
            start = max(start - start % self._period, 0)
            self._blocks = [self._blocks[0][start - self._input_offset :]]
            self._input_offset = start
            yield hop
        self._blocks = [self._blocks[0].copy()]  # A view would retain a large packet.

    def get_remainder(self) -> AudioBlock:
        """Return the 8 kHz samples after the last hop. With resampling, they may exceed a hop."""
        self._blocks = [np.concatenate(self._blocks)]
        return self._resample(self.sample_count)

    def _compute_required_count(self) -> int:
        output_end = self._output_count + self._hop_samples
        return -(-output_end * self._sample_rate // SAMPLE_RATE) + self._context_samples

    def _resample(self, input_end: int) -> AudioBlock:
        """Return the output from `_output_count` on, given the input before index `input_end`."""
        samples = self._blocks[0][: input_end - self._input_offset]
        if self._sample_rate != SAMPLE_RATE and len(samples):
            samples = soxr.resample(samples, self._sample_rate, SAMPLE_RATE)
        return samples[self._output_count - self._input_offset * SAMPLE_RATE // self._sample_rate :]
