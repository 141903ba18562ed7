"""Checking that two recordings behave like the two legs of one call."""

from collections.abc import Callable
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from duologue.audio.blocks import rechunk_blocks
from duologue.audio.mixing import downmix
from duologue.audio.recording import Recording
from duologue.core.diagnostics import collect_warnings
from duologue.core.types import Seconds

_RATE = 8000
_FRAMES_PER_SECOND = 50
_BLOCK_SECONDS, _MAX_BLOCK_COUNT = 30, 10  # Five minutes are enough evidence.
_MIN_POWER = 1e-6  # -60 dBFS.
_MAX_ECHO_DELAY_FRAMES = 40
# Overlap is measured against what two independent recordings would have by chance.
_MAX_OVERLAP_RATIO = 0.7
_MIN_DURATION_SECONDS = 5.0
# Background noise and back-channels explain less overlap than either of these.
_MIN_OVERLAP_FRACTION, _MIN_OVERLAP_SECONDS = 0.2, 30.0
_MIN_ECHO_Z_SCORE = 6.0

type Envelope = NDArray[np.float64]


def describe_leg_mismatch(
    first: Recording, second: Recording, count_speakers: Callable[[Recording], int] | None = None
) -> str | None:
    """Return why the recordings are not two legs of one call, or None if they may be.

    Legs have similar durations, and either their parties take turns or one holds an echo or a copy
    of the other. Doubtful pairs are accepted.

    Args:
        first: One recording.
        second: The other recording.
        count_speakers: Called only for a doubtful pair, which is rejected if each recording has two
            speakers or more.

    Raises:
        InputError: A recording cannot be decoded.
    """
    shorter, longer = sorted(map(_measure_duration, (first, second)))
    if longer - shorter > max(5.0, longer / 10):
        return f"their durations differ ({shorter:.0f} s and {longer:.0f} s)"
    first_power, second_power = _compute_frame_power(first), _compute_frame_power(second)
    frame_count = min(len(first_power), len(second_power))
    if frame_count < _MIN_DURATION_SECONDS * _FRAMES_PER_SECOND:
        return None
    first_power, second_power = first_power[:frame_count], second_power[:frame_count]
    first_mask, second_mask = _detect_activity(first_power), _detect_activity(second_power)
    overlap = (first_mask & second_mask).sum() / _FRAMES_PER_SECOND
    chance_overlap = first_mask.mean() * second_mask.sum() / _FRAMES_PER_SECOND
    takes_turns = overlap <= _MAX_OVERLAP_RATIO * chance_overlap
    if takes_turns or _score_echo(first_power, second_power) > _MIN_ECHO_Z_SCORE:
        return None
    duration = frame_count / _FRAMES_PER_SECOND
    if overlap >= min(_MIN_OVERLAP_FRACTION * duration, _MIN_OVERLAP_SECONDS):
        return f"they do not take turns (both have speech at once for {overlap:.0f} s)"
    with collect_warnings():
        if count_speakers and count_speakers(first) > 1 and count_speakers(second) > 1:
            return "they do not take turns, and each has several speakers"
    return None


def _measure_duration(recording: Recording) -> Seconds:
    return recording.stated_duration or sum(map(len, recording.blocks(_RATE))) / _RATE


def _compute_frame_power(recording: Recording) -> Envelope:
    """Return the power of each 20 ms frame in the first five minutes."""
    frame_length = _RATE // _FRAMES_PER_SECOND
    blocks = rechunk_blocks(map(downmix, recording.blocks(_RATE)), _BLOCK_SECONDS * _RATE)
    powers = [
        block[: len(block) - len(block) % frame_length].reshape(-1, frame_length).var(axis=1)
        for block in islice(blocks, _MAX_BLOCK_COUNT)
    ]
    return np.concatenate([np.zeros(0), *powers])


def _detect_activity(power: Envelope) -> NDArray[np.bool_]:
    """Mark frames near one that is within 20 dB of the peaks and 12 dB above the noise floor."""
    noise_power, peak_power = np.percentile(power, [10, 98])
    is_loud = power > max(peak_power / 100, noise_power * 16, _MIN_POWER)
    return sliding_window_view(np.pad(is_loud, 5), 11).any(axis=1)


def _score_echo(first_power: Envelope, second_power: Envelope) -> float:
    """Return the z-score of the highest correlation of level changes, at delays up to 0.8 s."""
    first_changes, second_changes = (
        np.diff(np.log(power + power.mean() / 1000 + 1e-12)).clip(-1, 1)
        for power in (first_power, second_power)
    )
    padded_changes = np.pad(first_changes, _MAX_ECHO_DELAY_FRAMES)
    correlations = np.correlate(padded_changes, second_changes)
    variances = np.correlate(padded_changes**2, second_changes**2)
    return float(np.max(correlations / np.sqrt(variances + 1e-9)))
