"""The mel power of a recording's channels, stored as bfloat16 so that hours fit in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from duologue.diarization.neural.config import FeatureConfig
from duologue.features.fbank import (
    compute_log_fbank,
    compute_sustained_energy,
    estimate_signal_level,
)
from duologue.features.masks import Mask
from duologue.features.mel import SAMPLE_RATE, Floats, MelStream


@dataclass(frozen=True, eq=False)
class ChannelFeatures:
    """The summed mel power of one or more channels; opposite phases cannot cancel in it.

    Attributes:
        encoded_powers: Per channel, bfloat16 bits as uint16, shape (frame_count, mel_bin_count).
        energy: Total power per frame, shape (frame_count,).
        peak_energy: The highest sustained energy in any channel of the recording.
        speech_mask: If given, the frames from which `level` is estimated.
    """

    encoded_powers: tuple[np.ndarray, ...]
    energy: Floats
    config: FeatureConfig
    peak_energy: float
    speech_mask: Mask | None = None

    @classmethod
    def mix(cls, channels: Sequence[Self]) -> Self:
        """Return the sum of `channels`, sharing their storage."""
        powers = tuple(power for channel in channels for power in channel.encoded_powers)
        energy = np.sum([channel.energy for channel in channels], axis=0)
        return cls(powers, energy, channels[0].config, channels[0].peak_energy)

    @property
    def frame_count(self) -> int:
        return len(self.energy)

    @cached_property
    def level(self) -> float:
        """The signal level, as a power."""
        energy = self.energy if self.speech_mask is None else self.energy[self.speech_mask]
        return estimate_signal_level(energy, min_signal_power=self.config.min_signal_power)

    def select_speech(self, speech_mask: Mask) -> Self:
        """Return features relative to the level of the speech, which no tone or noise affects.

        A format 1 model, and a mask without speech, keep the level of the whole recording.
        """
        if self.config.reference_level is None or not speech_mask.any():
            return self
        return replace(self, speech_mask=speech_mask[: self.frame_count])

    def compute_log_fbank(self, frames: slice | np.ndarray) -> Floats:
        """Return the network input for `frames`, shape (selected_count, mel_bin_count)."""
        first_power, *other_powers = (
            np.left_shift(encoded[frames], 16, dtype=np.uint32).view(np.float32)
            for encoded in self.encoded_powers
        )
        power = sum(other_powers, first_power)
        if self.config.reference_level is None or self.speech_mask is not None:
            return normalize_power(power, self.level, self.config)
        return normalize_power(
            power, get_reference_level(self.peak_energy, self.config), self.config
        )


def get_reference_level(peak_energy: float, config: FeatureConfig) -> float:
    """Return the level by which a model with a `reference_level` divides the mel power."""
    return max(min(2 * peak_energy, config.reference_level or 0), config.min_signal_power)


def normalize_power(power: Floats, level: float, config: FeatureConfig) -> Floats:
    """Return the network input for mel `power`, which is overwritten."""
    return compute_log_fbank(
        power,
        level=level,
        floor=config.relative_power_floor,
        scale=config.log_scale,
        offset=config.log_offset,
        out=power,
    )


def build_mel_stream(config: FeatureConfig) -> MelStream:
    """Return a `MelStream` with the settings of `config`."""
    return MelStream(
        config.frame_shift_samples,
        config.mel_bin_count,
        frame_length_samples=config.frame_length_samples,
        min_frequency_hz=config.min_frequency_hz,
        max_frequency_hz=config.max_frequency_hz,
    )


class FeatureAccumulator:
    """Builds the `ChannelFeatures` of one channel from consecutive chunks of samples."""

    def __init__(self, config: FeatureConfig) -> None:
        self._config = config
        self._stream = build_mel_stream(config)
        # A bytearray grows in place; concatenating a list of arrays would double the peak memory.
        self._encoded_power = bytearray()
        self._energies: list[Floats] = []

    def feed(self, samples: Floats) -> None:
        """Append mono `samples` at 8 kHz."""
        self._append_power(self._stream.feed(samples))

    def finish(self) -> ChannelFeatures:
        """Flush the last frames and return all features."""
        self._append_power(self._stream.finish())
        power = np.frombuffer(self._encoded_power, np.uint16).reshape(
            -1, self._config.mel_bin_count
        )
        energy = np.concatenate(self._energies)
        peak_energy = float(compute_sustained_energy(energy).max(initial=0))
        return ChannelFeatures((power,), energy, self._config, peak_energy)

    def _append_power(self, power: Floats) -> None:
        self._encoded_power += (power.view(np.uint32) >> 16).astype(np.uint16).data
        self._energies.append(power @ np.ones(power.shape[1], np.float32))


def extract_features(
    blocks: Iterable[Floats], config: FeatureConfig
) -> tuple[list[ChannelFeatures], float]:
    """Return the features of each channel, and the duration in seconds.

    Args:
        blocks: Consecutive blocks of 8 kHz audio, each of shape (sample_count, channel_count).
        config: The model's feature settings.
    """
    accumulators: list[FeatureAccumulator] = []
    sample_count = 0
    for block in blocks:
        sample_count += len(block)
        accumulators = accumulators or [FeatureAccumulator(config) for _ in block.T]
        for accumulator, samples in zip(accumulators, block.T, strict=True):
            accumulator.feed(samples)
    channels = [accumulator.finish() for accumulator in accumulators]
    peak_energy = max((channel.peak_energy for channel in channels), default=0.0)
    return [
        replace(channel, peak_energy=peak_energy) for channel in channels
    ], sample_count / SAMPLE_RATE
