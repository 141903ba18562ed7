"""Finding bursts of energy that the VAD did not label, since they may be spoken digits."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from duologue.audio.blocks import AudioBlock
from duologue.core.intervals import Interval
from duologue.core.types import Diarization, Seconds
from duologue.features.masks import Mask, build_mask, find_intervals
from duologue.redaction.config import BurstConfig

FRAME_RATE = 25
_FRAME_LENGTH = 8000 // FRAME_RATE


class PowerMeter:
    """Accumulates the power of each frame of 8 kHz audio, summed over the channels."""

    def __init__(self) -> None:
        self._powers = [np.zeros(0, np.float32)]
        self._remainder: AudioBlock | None = None

    def update(self, block: AudioBlock) -> None:
        """Add the next `block`, of shape (sample_count, channel_count)."""
        samples = block if self._remainder is None else np.concatenate([self._remainder, block])
        length = len(samples) // _FRAME_LENGTH * _FRAME_LENGTH
        frames = samples[:length].reshape(-1, _FRAME_LENGTH * block.shape[1])
        self._powers.append(np.vecdot(frames, frames))
        self._remainder = samples[length:] if length < len(samples) else None

    def get_powers(self) -> NDArray[np.float32]:
        """Return the powers of the observed frames, shape (frame_count,)."""
        return np.concatenate(self._powers)


def find_bursts(
    powers: NDArray[np.float32], diarization: Diarization, config: BurstConfig
) -> list[Interval]:
    """Return the intervals outside turns, music and tones that rise and fall as words do.

    Args:
        powers: From `PowerMeter`.
        diarization: The turns and sounds of the same audio.
        config: The thresholds.
    """

    def build_frame_mask(intervals: Iterable[Sequence[Any]], margin: Seconds) -> Mask:
        bounds = np.reshape([(item[0] - margin, item[1] + margin) for item in intervals], (-1, 2))
        return build_mask(np.rint(bounds * FRAME_RATE).astype(np.intp), len(powers))

    speech_mask = build_frame_mask(diarization.turns, 0.0)
    if not speech_mask.any():
        return []
    # The floor is the higher of the minima on either side, so a step in the noise is no burst.
    width = round(config.floor_seconds * FRAME_RATE)
    minima = sliding_window_view(np.pad(powers, width, "edge"), width + 1).min(axis=1)
    floor = np.maximum(minima[:-width], minima[width:])
    is_loud = powers > np.maximum(
        floor * 10 ** (config.min_rise_db / 10),
        powers[speech_mask].mean() * 10 ** (config.min_level_db / 10),
    )
    is_labeled = build_frame_mask([*diarization.turns, *diarization.sounds], config.margin_seconds)
    intervals = find_intervals(
        is_loud & ~is_labeled, min_frames=round(config.min_seconds * FRAME_RATE)
    )
    margin = config.margin_seconds
    return [
        (max(start / FRAME_RATE - margin, 0.0), end / FRAME_RATE + margin)
        for start, end in intervals.tolist()
    ]
