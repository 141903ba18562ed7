"""A recording as a page needs it: waveform peaks to draw and an MP3 to play."""

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from duologue.audio import Recording
from duologue.audio.encoder import encode_audio
from duologue.audio.mixing import downmix
from duologue.audio.recording import AudioBlock
from duologue.core.errors import InputError
from duologue.core.types import Seconds

SAMPLE_RATE = 8000
PEAKS_PER_SECOND = 100
# Every browser plays constant-rate MP3 and seeks in it exactly. 5 minutes take 1.2 MB in base64.
MP3_BIT_RATE = 24000
MAX_EMBEDDED_HOURS = 12  # A page of 180 MB.


class Waveform(NamedTuple):
    """`peaks` has one byte per 10 ms; `mp3` is None unless it was requested."""

    duration: Seconds
    peaks: bytes
    mp3: bytes | None


def validate_embedded_duration(recording: Recording) -> None:
    """Raise InputError if `recording` is longer than MAX_EMBEDDED_HOURS.

    The audio is decoded only if its header states no duration.
    """
    duration = recording.stated_duration
    if duration is None:
        duration = sum(map(len, recording.blocks(SAMPLE_RATE))) / SAMPLE_RATE
    _check_duration(recording, duration)


def _check_duration(recording: Recording, duration: Seconds) -> None:
    if duration > MAX_EMBEDDED_HOURS * 3600:
        raise InputError(
            f"is longer than the {MAX_EMBEDDED_HOURS} hours of audio that a page can embed",
            path=recording.name,
            hint="split the recording, or omit the audio (--no-audio; in Python, audio=False)",
        )


def compute_waveform(recording: Recording, *, encode_mp3: bool) -> Waveform:
    """Decode `recording` once for its peaks and, with `encode_mp3`, a mono MP3.

    Raises:
        InputError: The audio cannot be decoded, or is too long for the MP3.
    """
    peak_blocks: list[AudioBlock] = []
    sample_count = 0

    def record_peaks(blocks: Iterable[AudioBlock]) -> Iterator[AudioBlock]:
        nonlocal sample_count
        for samples in map(downmix, blocks):
            sample_count += len(samples)
            if encode_mp3:  # A header may understate the duration.
                _check_duration(recording, sample_count / SAMPLE_RATE)
            peak_blocks.append(compute_frame_peaks(samples, SAMPLE_RATE))
            yield samples[:, None]

    blocks = record_peaks(recording.blocks(SAMPLE_RATE))
    mp3 = io.BytesIO()
    if encode_mp3:
        encode_audio(mp3, ".mp3", blocks, SAMPLE_RATE, 1, bit_rate=MP3_BIT_RATE, effort=7)
    else:
        for _ in blocks:
            pass
    return Waveform(sample_count / SAMPLE_RATE, quantize_peaks(peak_blocks), mp3.getvalue() or None)


def compute_frame_peaks(samples: AudioBlock, sample_rate: int) -> AudioBlock:
    """Return the peak magnitude of each 10 ms of mono `samples`."""
    frame_starts = np.arange(0, len(samples), sample_rate // PEAKS_PER_SECOND)
    return np.maximum.reduceat(np.abs(samples), frame_starts)


def quantize_peaks(peak_blocks: list[AudioBlock]) -> bytes:
    """Return the outputs of `compute_frame_peaks` as bar heights from 0 to 255."""
    # Compression keeps a quiet speaker visible; the quantile keeps a click from setting the scale.
    heights = np.concatenate(peak_blocks or [np.zeros(1, np.float32)]) ** 0.6
    heights = (heights * 255 / max(np.quantile(heights, 0.999), 0.05)).clip(0, 255)
    return heights.astype(np.uint8).tobytes()
