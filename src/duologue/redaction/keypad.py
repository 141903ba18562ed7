"""Detecting DTMF keypad tones (ITU-T Q.23), also under speech.

A key is two sinusoids, one from each group. Speech has harmonics at the same frequencies, but they
drift, and other harmonics lie beside them. The detector therefore requires stable frequencies and
isolated spectral peaks, not a large share of the energy as a telephone exchange does.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from duologue.audio.blocks import AudioBlock
from duologue.core.intervals import Interval
from duologue.core.types import Seconds

SAMPLE_RATE = 8000
FREQUENCIES_HZ = np.array([697, 770, 852, 941, 1209, 1336, 1477, 1633], np.float32)

_FRAME_LENGTH, _FRAME_SHIFT = 256, 64
_BLOCK_OVERLAP = 64 * _FRAME_SHIFT
_WINDOW = np.hanning(_FRAME_LENGTH + 2)[1:-1].astype(np.float32)
_RADIANS_PER_SAMPLE = 2 * np.pi * FREQUENCIES_HZ.astype(float) / SAMPLE_RATE
_PHASORS = np.exp(-1j * np.outer(np.arange(_FRAME_LENGTH), _RADIANS_PER_SAMPLE))
# Interleaved real and imaginary parts, scaled so that a sinusoid gives its amplitude.
_BASIS = (_PHASORS * _WINDOW[:, None] * 2 / _WINDOW.sum()).astype(np.complex64).view(np.float32)
_PHASE_STEPS = np.exp(-1j * _RADIANS_PER_SAMPLE * _FRAME_SHIFT).astype(np.complex64)
_HZ_PER_RADIAN = np.float32(SAMPLE_RATE / (2 * np.pi * _FRAME_SHIFT))
_BIN_COUNT = 72  # Up to 2250 Hz.
_BIN_DISTANCES = np.abs(
    np.arange(_BIN_COUNT) - FREQUENCIES_HZ[:, None] * _FRAME_LENGTH / SAMPLE_RATE
)
_IS_MAIN_LOBE = _BIN_DISTANCES <= 2.5
_IS_NEIGHBOR = _BIN_DISTANCES <= 12.8  # 400 Hz.


@dataclass(frozen=True)
class KeypadConfig:
    """Thresholds of the DTMF detector.

    A key's score is its prominence, by how many dB both tones exceed their neighborhoods, plus the
    bonuses.

    Attributes:
        min_amplitude: Of either tone, relative to full scale.
        max_twist_db: The level difference of the two tones.
        max_frequency_error: The relative deviation of a tone from its nominal frequency.
        max_drift_hz: The change of a tone's frequency between consecutive frames.
        exact_frequency_error: A key within this and `stable_drift_hz` gains `exact_bonus_db`.
        stable_drift_hz: A key within this for two frames gains `stable_bonus_db`.
        long_frame_count: A key of this many frames with half that error gains `long_bonus_db`.
        min_certain_score: A key with this score always counts.
        min_probable_score: Keys with this score count if a sequence has `min_probable_count`.
        min_possible_score: A key with this score counts within `max_gap_seconds` of one that does.
        max_gap_seconds: Keys this close form one interval, which hides their number and rhythm.
        padding_seconds: Added at both ends of an interval, for echo.
        masked_padding_seconds: The same if the key at that end has a prominence below
            `min_clear_prominence_db`, since speech may mask the next keys entirely.
    """

    min_amplitude: float = 2e-4
    max_twist_db: float = 12.0
    max_frequency_error: float = 0.025
    max_drift_hz: float = 10.0
    exact_frequency_error: float = 0.006
    stable_drift_hz: float = 3.0
    long_frame_count: int = 6
    stable_bonus_db: float = 5.0
    exact_bonus_db: float = 7.0
    long_bonus_db: float = 10.0
    min_certain_score: float = 19.0
    min_probable_score: float = 14.0
    min_possible_score: float = 9.0
    min_probable_count: int = 3
    max_gap_seconds: Seconds = 2.0
    padding_seconds: Seconds = 0.3
    masked_padding_seconds: Seconds = 1.0
    min_clear_prominence_db: float = 15.0


DEFAULT_CONFIG = KeypadConfig()


class _Key(NamedTuple):
    start: Seconds
    end: Seconds
    prominence_db: float
    score: float


class KeypadDetector:
    """Finds key presses on any channel of one recording."""

    def __init__(self, config: KeypadConfig = DEFAULT_CONFIG) -> None:
        self._config = config
        self._keys: list[_Key] = []
        self._tail: AudioBlock | None = None
        self._offset = 0

    def update(self, block: AudioBlock) -> None:
        """Add the next `block` at `SAMPLE_RATE`, of shape (sample_count, channel_count)."""
        channels = [block.T] if self._tail is None else [self._tail, block.T]
        samples = np.empty((block.shape[1], sum(item.shape[1] for item in channels)), np.float32)
        for channel in np.concatenate(channels, axis=1, out=samples):
            self._keys += _find_keys(channel, self._offset / SAMPLE_RATE, self._config)
        self._tail = samples[:, -_BLOCK_OVERLAP:]
        self._offset += samples.shape[1] - self._tail.shape[1]

    def list_intervals(self) -> list[Interval]:
        """Return the padded intervals in which keys are pressed."""
        return _group_keys(self._keys, self._config)


def detect_keypad_tones(
    blocks: Iterable[AudioBlock], config: KeypadConfig = DEFAULT_CONFIG
) -> list[Interval]:
    """Return the intervals that a `KeypadDetector` finds in consecutive `blocks`."""
    detector = KeypadDetector(config)
    for block in blocks:
        detector.update(block)
    return detector.list_intervals()


def _group_keys(keys: Iterable[_Key], config: KeypadConfig) -> list[Interval]:
    sequences: list[list[_Key]] = []
    end = -np.inf
    for key in sorted(keys):
        if key.start - end > config.max_gap_seconds:
            sequences.append([])
        sequences[-1].append(key)
        end = max(end, key.end)

    def get_padding(key: _Key) -> Seconds:
        is_clear = key.prominence_db >= config.min_clear_prominence_db
        return config.padding_seconds if is_clear else config.masked_padding_seconds

    return [
        (
            min(key.start - get_padding(key) for key in sequence),
            max(key.end + get_padding(key) for key in sequence),
        )
        for sequence in sequences
        if any(key.score >= config.min_certain_score for key in sequence)
        or sum(k.score >= config.min_probable_score for k in sequence) >= config.min_probable_count
    ]


def _find_keys(
    samples: NDArray[np.float32], offset: Seconds, config: KeypadConfig
) -> Iterator[_Key]:
    """Yield the possible keys of one channel, whose first sample is at `offset`."""
    if len(samples) < _FRAME_LENGTH + 2 * _FRAME_SHIFT:
        return
    frames = sliding_window_view(samples, _FRAME_LENGTH)[::_FRAME_SHIFT]
    coefficients = _compute_coefficients(samples, len(frames))
    is_audible = np.abs(coefficients[1:-1]) >= config.min_amplitude
    # Viewed as one integer, the four flags of a group are nonzero if any is set.
    frame_indices = 1 + np.flatnonzero(np.minimum(*is_audible.view(np.uint32).T))
    previous, current, following = (coefficients.take(frame_indices + i, 0) for i in (-1, 0, 1))
    # The phase advance between frames measures each tone's deviation from its nominal frequency.
    first_deviations_hz, second_deviations_hz = (
        np.angle(later * earlier.conj() * _PHASE_STEPS) * _HZ_PER_RADIAN
        for earlier, later in ((previous, current), (current, following))
    )
    errors = np.abs(first_deviations_hz + second_deviations_hz) / (2 * FREQUENCIES_HZ)
    drifts = np.abs(second_deviations_hz - first_deviations_hz)
    amplitudes = np.abs(current)
    amplitudes *= (errors <= config.max_frequency_error) & (drifts <= config.max_drift_hz)

    tones = amplitudes.reshape(-1, 2, 4).argmax(axis=2) + np.array([0, 4])
    levels = np.take_along_axis(amplitudes, tones, axis=1)
    weaker, stronger = np.minimum(*levels.T), np.maximum(*levels.T)
    is_balanced = stronger <= weaker * 10 ** (config.max_twist_db / 20)
    rows = np.flatnonzero(is_balanced & (weaker >= config.min_amplitude))
    prominences = _compute_prominences(frames[frame_indices[rows]], tones[rows], levels[rows])
    # Most frames of speech end here: no bonus could make them a possible key.
    max_bonus = config.stable_bonus_db + config.exact_bonus_db
    is_plausible = prominences >= config.min_possible_score - max_bonus
    rows, prominences = rows[is_plausible], prominences[is_plausible]
    tones = tones[rows]
    errors, drifts = (np.maximum(*values[rows[:, None], tones].T) for values in (errors, drifts))
    rows = frame_indices[rows] - 1

    is_first = (np.diff(rows, prepend=-2) > 1) | np.diff(tones, axis=0, prepend=-1).any(axis=1)
    for first, stop in pairwise([*np.flatnonzero(is_first).tolist(), len(rows)]):
        prominence = score = float(prominences[first:stop].max())
        if stop - first >= 2 and median(drifts[first:stop].tolist()) <= config.stable_drift_hz:
            error = median(errors[first:stop].tolist())
            is_long = stop - first >= config.long_frame_count
            score += config.stable_bonus_db
            score += config.exact_bonus_db * (error <= config.exact_frequency_error)
            score += config.long_bonus_db * (is_long and error <= config.exact_frequency_error / 2)
        if score >= config.min_possible_score:
            start = int(rows[first]) * _FRAME_SHIFT
            end = (int(rows[stop - 1]) + 2) * _FRAME_SHIFT + _FRAME_LENGTH
            yield _Key(offset + start / SAMPLE_RATE, offset + end / SAMPLE_RATE, prominence, score)


def _compute_coefficients(samples: NDArray[np.float32], frame_count: int) -> NDArray[np.complex64]:
    """Return each frame's DFT at `FREQUENCIES_HZ`, without copying the overlapping frames."""
    hops = samples[: len(samples) // _FRAME_SHIFT * _FRAME_SHIFT].reshape(-1, _FRAME_SHIFT)
    coefficients = np.zeros((frame_count, _BASIS.shape[1]), np.float32)
    for index, basis in enumerate(np.split(_BASIS, _FRAME_LENGTH // _FRAME_SHIFT)):
        coefficients += hops[index : index + frame_count] @ basis
    return coefficients.view(np.complex64)


def _compute_prominences(
    frames: NDArray[np.float32], tones: NDArray[np.intp], levels: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return by how many dB both `tones` (frame_count, 2) of each frame exceed their neighbors."""
    # Without `norm`, NumPy computes the FFT in double precision.
    spectra = np.abs(np.fft.rfft(frames * _WINDOW, norm="forward")[:, :_BIN_COUNT])
    spectra *= 2 / _WINDOW.mean()
    is_outside = ~(_IS_MAIN_LOBE[tones[:, 0]] | _IS_MAIN_LOBE[tones[:, 1]])
    neighbors = (spectra * is_outside)[:, None] * _IS_NEIGHBOR[tones]
    ratios = levels / neighbors.max(axis=2, initial=1e-9)
    return 20 * np.log10(np.minimum(*ratios.T))
