"""Detection of unused and duplicate channels, and of crosstalk and echo between channels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from duologue.diarization.neural.channel_features import ChannelFeatures
from duologue.diarization.neural.config import ChannelConfig
from duologue.features.masks import Mask, build_mask, find_intervals
from duologue.features.mel import POWER_FLOOR, Floats


def convert_power_to_db(power: Floats) -> Floats:
    """Return `power` in dB; digital silence gives -100."""
    return 10 * np.log10(power + POWER_FLOOR)


def _apply_max_filter(values: Floats, frames_before: int, frames_after: int) -> Floats:
    padded = values.take(np.arange(-frames_before, len(values) + frames_after), mode="clip")
    shifts = range(frames_before + frames_after + 1)
    return np.maximum.reduce([padded[shift : shift + len(values)] for shift in shifts])


def _compute_percentile(sorted_values: Floats, percentile: float) -> float:
    position = percentile / 100 * (len(sorted_values) - 1)
    lower, upper = sorted_values[int(position)], sorted_values[math.ceil(position)]
    return float(lower + (upper - lower) * (position % 1))


class _Alignment(NamedTuple):
    """A source channel's energy in dB on a target's clock, and the target's level relative to it.

    `level_ratios` are sorted, in dB, and from the frames in which the source is active.
    `source_db` is minus infinity outside the source's speech, if that is known.
    """

    delay_frames: int
    source_db: Floats
    level_ratios: Floats


class ChannelComparison:
    """Compares the frame energies of a recording's channels, pair by pair."""

    def __init__(self, channels: Sequence[ChannelFeatures], config: ChannelConfig) -> None:
        self._channels, self._config = channels, config
        self._energies_db = [convert_power_to_db(channel.energy) for channel in channels]
        self._alignments: dict[tuple[int, int], _Alignment] = {}

    def _align(self, source_index: int, target_index: int) -> _Alignment:
        """Shift the source to maximize the correlation of the two channels' onsets."""
        if alignment := self._alignments.get((source_index, target_index)):
            return alignment
        source, target = self._channels[source_index], self._channels[target_index]
        config = self._config
        # Amplitudes weight the source's near-end speech above its echo of the target.
        source_onsets = np.diff(np.sqrt(source.energy))
        target_floor = target.level * config.onset_relative_floor
        target_onsets = np.diff(convert_power_to_db(target.energy + target_floor))
        correlations = np.correlate(np.pad(target_onsets, config.max_delay_frames), source_onsets)
        delay_frames = int(correlations.argmax()) - config.max_delay_frames
        indexes = np.arange(source.frame_count) - delay_frames
        source_db = self._energies_db[source_index].take(indexes, mode="clip")
        context = config.peak_context_frames
        source_peaks = _apply_max_filter(source_db, context, context)
        target_peaks = _apply_max_filter(self._energies_db[target_index], context, context)
        threshold_db = 10 * np.log10(source.level) - config.active_range_db
        is_active = source_peaks > min(threshold_db, source_peaks.max() - 1)
        ratios = np.sort((target_peaks - source_peaks)[is_active])
        if source.speech_mask is not None:
            # Line noise can pass for crosstalk by its level, but only speech leaks as speech.
            is_speech = source.speech_mask.take(indexes, mode="clip")
            source_db = np.where(is_speech, source_db, -np.inf)
        self._alignments[source_index, target_index] = _Alignment(delay_frames, source_db, ratios)
        return self._alignments[source_index, target_index]

    def _get_ratio_range(self, source: int, target: int, percentile: float) -> tuple[float, float]:
        return (
            _compute_percentile(self._align(source, target).level_ratios, percentile),
            -_compute_percentile(self._align(target, source).level_ratios, percentile),
        )

    def _is_duplicate(self, first: int, second: int) -> bool:
        """Copies of one signal have a constant level ratio, whatever their gain, delay or codec."""
        low, high = self._get_ratio_range(first, second, self._config.duplicate_percentile)
        return high - low < self._config.max_duplicate_spread_db

    def find_distinct_channels(self) -> list[int]:
        """Return the sorted indexes of the used channels, with only the loudest of duplicates."""
        levels = [channel.level for channel in self._channels]
        min_level = max(levels) * 10 ** (-self._config.max_level_difference_db / 10)
        distinct: list[int] = []
        for index in sorted(range(len(levels)), key=lambda index: -levels[index]):
            if levels[index] >= min_level and not any(
                self._is_duplicate(d, index) for d in distinct
            ):
                distinct.append(index)
        return sorted(distinct)

    def estimate_crosstalk(self, source: int, target: int) -> tuple[int, float]:
        """Return the delay in frames and the gain in dB with which `source` reaches `target`."""
        alignment = self._align(source, target)
        low, high = self._get_ratio_range(source, target, self._config.level_ratio_percentile)
        # The lowest third of the range holds far-end speech only.
        ratios = alignment.level_ratios
        far_end_ratios = ratios[ratios <= low + max(high - low, 0) / 3]
        gain_db = _compute_percentile(far_end_ratios, self._config.crosstalk_percentile)
        return alignment.delay_frames, gain_db

    def compute_near_end_mask(self, target: int, indexes: Sequence[int]) -> Mask:
        """Return where `target` exceeds the crosstalk from the other channels of `indexes`."""
        crosstalk_db = [
            self._align(source, target).source_db + self.estimate_crosstalk(source, target)[1]
            for source in indexes
            if source != target
        ]
        return mask_crosstalk(self._energies_db[target], np.max(crosstalk_db, axis=0), self._config)


def mask_crosstalk(energy_db: Floats, crosstalk_db: Floats, config: ChannelConfig) -> Mask:
    """Return the frames of near-end sound, given the expected energy of the crosstalk."""
    crosstalk_db = _apply_max_filter(crosstalk_db, *config.crosstalk_context_frames)
    intervals = find_intervals(
        energy_db > crosstalk_db + config.near_end_margin_db,
        min_gap_frames=config.near_end_min_gap_frames,
        min_frames=config.near_end_min_frames,
    )
    intervals = find_intervals(
        build_mask(intervals, len(energy_db)), min_gap_frames=config.near_end_merge_gap_frames
    )
    frames_before, frames_after = config.near_end_padding_frames
    return build_mask(intervals + np.array([-frames_before, frames_after]), len(energy_db))
