"""Energy-based VAD and pitch estimation, for labeling clean single-speaker audio."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from duologue.features.masks import Mask, build_mask, find_intervals
from duologue.features.mel import POWER_FLOOR, SAMPLE_RATE, Floats, compute_mel_power

LABEL_FRAME_RATE = 100
LABEL_SHIFT_SAMPLES = SAMPLE_RATE // LABEL_FRAME_RATE

_DIGITAL_SILENCE_DB = -85
_PITCH_WINDOW_SAMPLES = 400
_MIN_PERIOD_SAMPLES, _MAX_PERIOD_SAMPLES = SAMPLE_RATE // 400, SAMPLE_RATE // 65
_MAX_PITCH_FRAMES = 200
_MIN_LABEL_CORRELATION = 0.45  # Right labels give 0.55 to 0.9, and those of another leg about 0.


def compute_speech_mask(samples: Floats) -> Mask:
    """Return a flag per 10 ms of mono 8 kHz `samples`: above the noise floor and near the peaks."""
    # The lowest band is skipped, since it contains hum and rumble.
    energy = compute_mel_power(samples, hop=LABEL_SHIFT_SAMPLES, bands=16)[:, 1:].sum(axis=1)
    energy_db = 10 * np.log10(energy + POWER_FLOOR)
    nonsilent_db = energy_db[energy_db > _DIGITAL_SILENCE_DB]
    if len(nonsilent_db) < 10:
        return np.zeros(len(energy_db), bool)
    floor_db, peak_db = np.percentile(nonsilent_db, [8, 95])
    threshold_db = np.clip(floor_db + 9, peak_db - 33, peak_db - 14)
    intervals = find_intervals(energy_db > threshold_db, min_gap_frames=10)
    # Requiring 70 ms of high energy rejects clicks, which are short, and breaths, which are weak.
    high_energy_counts = np.append(0, np.cumsum(energy_db > max(threshold_db + 4, peak_db - 20)))
    is_speech = high_energy_counts[intervals[:, 1]] - high_energy_counts[intervals[:, 0]] >= 7
    return build_mask(intervals[is_speech], len(energy_db))


def is_aligned(samples: Floats, intervals: Sequence[Sequence[float]]) -> bool:
    """Return whether mono 8 kHz `samples` are loud in `intervals`, which are in seconds."""
    frames = samples[: len(samples) // LABEL_SHIFT_SAMPLES * LABEL_SHIFT_SAMPLES]
    loudness = np.square(frames).reshape(-1, LABEL_SHIFT_SAMPLES).mean(axis=1) ** 0.25
    bounds = (np.reshape(intervals, (-1, 2)) * LABEL_FRAME_RATE).astype(np.intp)
    covariance = np.cov(loudness, build_mask(bounds, len(loudness)))
    return bool(covariance[0, 1] > _MIN_LABEL_CORRELATION * covariance.diagonal().prod() ** 0.5)


def estimate_median_pitch(samples: Floats, speech: Mask) -> float:
    """Return the median pitch in Hz, by autocorrelation; NaN if no frame of `speech` is voiced."""
    frame_count = max(len(speech) - _PITCH_WINDOW_SAMPLES // LABEL_SHIFT_SAMPLES, 0)
    starts = np.flatnonzero(speech[:frame_count]) * LABEL_SHIFT_SAMPLES
    if not len(starts):
        return float("nan")
    stride = len(starts) // _MAX_PITCH_FRAMES + 1
    frames = sliding_window_view(samples, _PITCH_WINDOW_SAMPLES)[starts[::stride]]
    correlation = np.fft.irfft(np.abs(np.fft.rfft(frames, 2 * _PITCH_WINDOW_SAMPLES)) ** 2)
    candidates = correlation[:, _MIN_PERIOD_SAMPLES:_MAX_PERIOD_SAMPLES]
    is_voiced = candidates.max(axis=1) > 0.5 * correlation[:, 0]
    periods = _MIN_PERIOD_SAMPLES + candidates.argmax(axis=1)[is_voiced]
    return SAMPLE_RATE / float(np.median(periods)) if len(periods) else float("nan")
