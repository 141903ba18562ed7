"""Finding known recordings, such as hold music and prompts, in a call."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from duologue.features.fbank import FRAME_SHIFT_SAMPLES, estimate_signal_level
from duologue.features.masks import Mask, build_mask, compute_active_fraction
from duologue.features.mel import Floats, MelStream
from duologue.features.vectors import normalize_length

_BIN_COUNT = 32
_RELATIVE_POWER_FLOOR = 1e-4  # Line noise is mostly below it.
_WINDOW_FRAMES = 80
_FRAME_STRIDE = 4  # Within a window; each frame is the mean of this many.
_TRACK_HOP_FRAMES, _CALL_HOP_FRAMES = 2, 20
_MEAN_FRAMES = 50
_MIN_CORRELATION = 0.65
_BLOCK_WINDOW_COUNT = 128


def _compute_windows(samples: np.ndarray, hop_frames: int) -> Floats:
    """Return a unit vector per window, which a gain or a fixed filter does not change."""
    stream = MelStream(FRAME_SHIFT_SAMPLES, _BIN_COUNT)
    power = np.concatenate([stream.feed(samples.astype(np.float32)), stream.finish()])
    if len(power) < _WINDOW_FRAMES:
        return np.empty((0, _BIN_COUNT * _WINDOW_FRAMES // _FRAME_STRIDE), np.float32)
    floor = _RELATIVE_POWER_FLOOR * estimate_signal_level(power.sum(axis=1))
    features = uniform_filter1d(np.log(power + np.float32(floor)), _FRAME_STRIDE, axis=0)
    features -= uniform_filter1d(features, _MEAN_FRAMES, axis=0)
    # Onsets of the whole spectrum are alike in all speech, so they count for half.
    features -= features.mean(axis=1, keepdims=True) / 2
    windows = sliding_window_view(features, _WINDOW_FRAMES, axis=0)[
        ::hop_frames, :, ::_FRAME_STRIDE
    ]
    return normalize_length(windows.reshape(len(windows), -1))


class MusicMatcher:
    """Correlates the spectrogram of a call with those of `tracks`, which are mono at 8 kHz."""

    def __init__(self, tracks: Sequence[np.ndarray]) -> None:
        self._windows = np.concatenate([_compute_windows(t, _TRACK_HOP_FRAMES) for t in tracks])

    def find_matches(self, samples: Floats, search_mask: Mask) -> Mask:
        """Return the frames of `search_mask` (frame_count,) in which `samples` hold a track."""
        windows = _compute_windows(samples, _CALL_HOP_FRAMES)
        starts = _CALL_HOP_FRAMES * np.arange(len(windows))
        intervals = np.column_stack([starts, starts + _WINDOW_FRAMES])
        indexes = np.flatnonzero(compute_active_fraction(search_mask, intervals))
        is_match = np.zeros(len(windows), bool)
        for start in range(0, len(indexes), _BLOCK_WINDOW_COUNT):
            block = indexes[start : start + _BLOCK_WINDOW_COUNT]
            correlations = windows[block] @ self._windows.T
            is_match[block] = correlations.max(axis=1, initial=0) > _MIN_CORRELATION
        return build_mask(intervals[is_match], len(search_mask)) & search_mask
