"""Mel spectra and MFCCs of 8 kHz audio.

`hop` is the frame shift in samples and `bands` the number of mel bins. The window of frame `i` is
centered on samples `i * hop` to `(i + 1) * hop`.
"""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]

SAMPLE_RATE = 8000
FRAME_LENGTH_SAMPLES = 256  # 32 ms
MIN_FREQUENCY_HZ = 60.0
MAX_FREQUENCY_HZ = 3900.0
POWER_FLOOR = 1e-10  # Keeps the logarithm of digital silence finite.
_FFT_BATCH_FRAMES = 256  # A batch of this size stays in the CPU cache.
_FILTER_GROUP_BANDS = 16


@cache
def build_mel_filters(
    bands: int,
    min_frequency_hz: float = MIN_FREQUENCY_HZ,
    max_frequency_hz: float = MAX_FREQUENCY_HZ,
    frame_length_samples: int = FRAME_LENGTH_SAMPLES,
) -> Floats:
    """Return triangular filters of height 1 on the HTK mel scale, shape (fft_bin_count, bands)."""
    mels = np.linspace(
        np.log1p(min_frequency_hz / 700), np.log1p(max_frequency_hz / 700), bands + 2
    )
    edges_hz = 700 * np.expm1(mels)
    frequencies_hz = np.fft.rfftfreq(frame_length_samples, 1 / SAMPLE_RATE)
    filters = [np.interp(frequencies_hz, edges_hz[i : i + 3], [0, 1, 0]) for i in range(bands)]
    return np.stack(filters, axis=1).astype(np.float32)


@cache
def _build_filter_blocks(
    bands: int, min_frequency_hz: float, max_frequency_hz: float, frame_length_samples: int
) -> list[tuple[slice, slice, Floats]]:
    """Return the rows, columns and values of blocks that hold the nonzero filter weights."""
    filters = build_mel_filters(bands, min_frequency_hz, max_frequency_hz, frame_length_samples)
    # Each row twice, so that one product also sums the squared real and imaginary parts.
    filters = np.repeat(filters, 2, axis=0)
    blocks = []
    for start in range(0, bands, _FILTER_GROUP_BANDS):
        columns = slice(start, start + _FILTER_GROUP_BANDS)
        is_used = filters[:, columns].any(axis=1)
        rows = slice(is_used.argmax(), len(is_used) - is_used[::-1].argmax())
        blocks.append((rows, columns, filters[rows, columns].copy()))
    return blocks


class MelStream:
    """Computes mel power incrementally; the result does not depend on the chunk sizes."""

    def __init__(
        self,
        hop: int,
        bands: int,
        *,
        frame_length_samples: int = FRAME_LENGTH_SAMPLES,
        min_frequency_hz: float = MIN_FREQUENCY_HZ,
        max_frequency_hz: float = MAX_FREQUENCY_HZ,
    ) -> None:
        self._hop, self._bands = hop, bands
        self._window = np.hanning(frame_length_samples + 1)[:-1].astype(np.float32)
        self._filter_blocks = _build_filter_blocks(
            bands, min_frequency_hz, max_frequency_hz, frame_length_samples
        )
        self._buffer = self._padding = np.zeros((frame_length_samples - hop) // 2, np.float32)

    def feed(self, samples: Floats) -> Floats:
        """Return the frames that mono `samples` complete, shape (frame_count, bands)."""
        buffer = np.concatenate([self._buffer, samples], dtype=np.float32)
        power = self._compute_power(buffer)
        self._buffer = buffer[len(power) * self._hop :]
        return power

    def finish(self) -> Floats:
        """Zero-pad the end of the audio and return the remaining frames."""
        return self.feed(self._padding)

    def _compute_power(self, samples: Floats) -> Floats:
        if len(samples) < len(self._window):
            return np.empty((0, self._bands), np.float32)
        # The view is built directly: `sliding_window_view` costs a stream as much as the FFT does.
        shape = (len(samples) - len(self._window)) // self._hop + 1, len(self._window)
        strides = self._hop * samples.itemsize, samples.itemsize
        frames = np.ndarray(shape, np.float32, samples, strides=strides)
        power = np.empty((len(frames), self._bands), np.float32)
        for start in range(0, len(frames), _FFT_BATCH_FRAMES):
            batch = slice(start, start + _FFT_BATCH_FRAMES)
            spectra = np.fft.rfft(frames[batch] * self._window, norm="ortho").view(np.float32)
            np.square(spectra, out=spectra)
            for rows, columns, filters in self._filter_blocks:
                np.matmul(spectra[:, rows], filters, out=power[batch, columns])
        return power


def stream_mel_power(blocks: Iterable[Floats], *, hop: int, bands: int) -> Iterator[Floats]:
    """Yield the mel power of each mono block, shape (frame_count, bands), then the last frames."""
    stream = MelStream(hop, bands)
    yield from map(stream.feed, blocks)
    yield stream.finish()


def compute_mel_power(samples: Floats, *, hop: int, bands: int) -> Floats:
    """Return the mel power of mono `samples`, shape (len(samples) // hop, bands)."""
    return np.concatenate(list(stream_mel_power([samples], hop=hop, bands=bands)))


def compute_mfcc(power: Floats, count: int) -> Floats:
    """Return the first `count` coefficients of the orthonormal DCT-II of `log(power)`.

    Args:
        power: Mel power, shape (frame_count, bands).
        count: Number of MFCCs per frame, including the zeroth.
    """
    bands = power.shape[1]
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))
    basis /= np.linalg.norm(basis, axis=0)
    return np.log(power + np.float32(POWER_FLOOR)) @ basis.astype(np.float32)
