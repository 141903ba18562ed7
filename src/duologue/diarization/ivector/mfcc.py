"""Step 1: 13 static MFCCs of 32 ms frames every 10 ms, independent of the recording's gain."""

from collections.abc import Callable, Iterable

import numpy as np

from duologue.core.types import Seconds
from duologue.features.mel import SAMPLE_RATE, Floats, compute_mfcc, stream_mel_power

FRAMES_PER_SECOND = 100
MFCC_COUNT = 13
_MEL_BIN_COUNT = 24
_CHUNK_FRAMES = 4096
_MIN_SPEECH_POWER = 1e-7  # About -78 dBFS.
# Power floors, relative to the speech level.
_VAD_FLOOR = 10**-3.5
_SPEAKER_FLOOR = 1e-6


def convert_to_frames(seconds: Seconds) -> int:
    """Return the number of 10 ms frames in `seconds`, rounded."""
    return round(seconds * FRAMES_PER_SECOND)


def compute_mel_power(blocks: Iterable[Floats]) -> Floats:
    """Return the mel power of mono `blocks` at 8 kHz, shape (frame_count, 24)."""
    frame_shift = SAMPLE_RATE // FRAMES_PER_SECOND
    buffer = bytearray()  # Grows in place; concatenating arrays would need twice the memory.
    for power in stream_mel_power(blocks, hop=frame_shift, bands=_MEL_BIN_COUNT):
        buffer += power.data
    return np.frombuffer(buffer, np.float32).reshape(-1, _MEL_BIN_COUNT)


def compute_speaker_mfcc(power: Floats) -> Floats:
    """Return MFCCs (frame_count, 13) of mel `power`, relative to the speech level.

    There is no cepstral mean normalization: each line's frequency response identifies a party.
    """
    level = _estimate_speech_level(power)
    return _compute_chunked_mfcc(power, lambda chunk: chunk / level + _SPEAKER_FLOOR)


def compute_vad_mfcc(power: Floats) -> Floats:
    """Return MFCCs (frame_count, 13) of mel `power`, relative to the stationary noise spectrum."""
    if not len(power):
        return compute_mfcc(power, MFCC_COUNT)
    # Without a floor, breaths and echo in digitally silent pauses would have a very high SNR.
    floor = _estimate_speech_level(power) * _VAD_FLOOR
    noise = np.percentile(power[::4], 10, axis=0).astype(np.float32)
    return _compute_chunked_mfcc(power, lambda chunk: (chunk + floor) / (noise + floor))


def _compute_chunked_mfcc(power: Floats, normalize: Callable[[Floats], Floats]) -> Floats:
    """Work in chunks: for hours of audio, each temporary array would exceed 100 MB."""
    mfccs = np.empty((len(power), MFCC_COUNT), np.float32)
    for start in range(0, len(power), _CHUNK_FRAMES):
        chunk = slice(start, start + _CHUNK_FRAMES)
        mfccs[chunk] = compute_mfcc(normalize(power[chunk]), MFCC_COUNT)
    return mfccs


def _estimate_speech_level(power: Floats) -> float:
    """Return the median power of the frames above the mean, which is robust to long silence."""
    levels = power @ np.full(_MEL_BIN_COUNT, 1 / _MEL_BIN_COUNT, np.float32)
    high_levels = levels[levels >= levels.sum() / (len(levels) or 1)]
    return max(float(np.median(high_levels)) if len(high_levels) else 0.0, _MIN_SPEECH_POWER)
