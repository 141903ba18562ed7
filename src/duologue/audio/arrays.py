"""Recordings of samples in memory."""

import hashlib
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duologue.audio.blocks import AudioBlock, get_block_length
from duologue.audio.recording import MAX_CHANNELS, Decoder, Recording
from duologue.core.errors import InputError


def open_array(samples: ArrayLike, rate: object, name: str) -> Recording:
    """Wrap an array as a recording.

    Args:
        samples: Floats or integers of shape (sample_count,), (sample_count, channel_count) or
            (channel_count, sample_count).
        rate: Sample rate in Hz, a whole number.
        name: The name of the audio in messages.

    Raises:
        InputError: `samples` is empty or has another shape or type, or `rate` is invalid.
    """
    if not isinstance(rate, Real) or not float(rate).is_integer():
        raise InputError(
            "the rate is not a whole number of Hz", path=name, hint="pass (samples, rate)"
        )
    sample_rate = int(float(rate))
    array = _convert_to_time_major(samples, name)
    sample_count, channel_count = array.shape
    offset, scale = _infer_sample_range(array)

    def decode() -> Iterator[AudioBlock]:
        length = get_block_length(sample_rate, channel_count)
        for start in range(0, sample_count, length):
            block = array[start : start + length].astype(np.float32, order="C")
            yield block if scale == 1 else (block - np.float32(offset)) / np.float32(scale)

    def compute_digest() -> str:
        hasher = hashlib.sha256(f"{sample_rate} {array.shape}".encode())
        for block in decode():
            hasher.update(block.data)
        return hasher.hexdigest()

    decoder = Decoder(sample_rate, channel_count, sample_count / (sample_rate or 1), decode)
    return Recording(name, decoder, compute_digest)


def _convert_to_time_major(samples: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(samples)
    except ValueError:
        raise InputError(
            "the channels differ in length", path=name, hint="pad the shorter ones"
        ) from None
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise InputError(
            f"the samples are {array.dtype} of shape {array.shape}",
            path=name,
            hint="pass floats or integers of shape (samples,) or (samples, channels)",
        )
    if not array.size:
        raise InputError("has no samples", path=name, hint="pass the audio of a call")
    if array.ndim == 1:
        return array[:, None]
    return array.T if len(array) <= MAX_CHANNELS < array.shape[1] else array


def _infer_sample_range(array: NDArray[Any]) -> tuple[int, int]:
    """Return the sample value of silence, and the amplitude of full scale."""
    if array.dtype.kind != "f" and array.itemsize <= 2:
        full_scale = 2 ** (8 * array.itemsize - 1)
        return (full_scale if array.dtype.kind == "u" else 0), full_scale
    # Wider types often hold 16-bit values: a list of ints, or `pcm.astype(float)`.
    peak = max(-float(array.min()), float(array.max()))
    if array.dtype.kind == "f" and not peak > 64:
        return 0, 1
    return 0, 2**15 if peak <= 2**17 else 2**23 if peak <= 2**23 else 2**31
