"""Linear PCM and G.711, the encodings of most calls, decoded with NumPy alone."""

from collections.abc import Buffer, Iterator
from functools import cache

import numpy as np

from duologue.audio.blocks import AudioBlock, get_block_length
from duologue.audio.raw_format import RawFormat
from duologue.audio.recording import DecodeError, Decoder
from duologue.audio.reopening import Opener

BYTES_PER_SAMPLE = {
    **dict.fromkeys(("ulaw", "alaw", "u8", "s8"), 1),
    **dict.fromkeys(("s16le", "s16be"), 2),
    "s24le": 3,
    **dict.fromkeys(("s32le", "f32le"), 4),
}
_INTEGER_DTYPES = {"s8": "i1", "s16le": "<i2", "s16be": ">i2", "s32le": "<i4"}


def open_pcm(
    opener: Opener, raw: RawFormat, offset: int, size: int, defect: str | None = None
) -> Decoder:
    """Return a decoder for `size` bytes of interleaved samples at byte `offset`.

    `defect` describes a known fault of the file; it is raised after the last block.
    """
    frame_size = BYTES_PER_SAMPLE[raw.encoding] * raw.channels

    def decode() -> Iterator[AudioBlock]:
        block_size = get_block_length(raw.rate, raw.channels) * frame_size
        with opener() as file:
            file.seek(offset)
            for position in range(0, size, block_size):
                expected_size = min(block_size, size - position)
                data = file.read(expected_size)
                whole_frames = data[: len(data) - len(data) % frame_size]
                yield decode_pcm(whole_frames, raw.encoding).reshape(-1, raw.channels)
                if len(data) < expected_size:
                    raise DecodeError("was truncated while it was being read")
        if defect:
            raise DecodeError(defect)

    return Decoder(raw.rate, raw.channels, size / (frame_size * raw.rate or 1), decode)


def decode_pcm(data: Buffer, encoding: str) -> AudioBlock:
    """Return the samples in `data`, shape (sample_count,); `encoding` is in `BYTES_PER_SAMPLE`."""
    if dtype := _INTEGER_DTYPES.get(encoding):
        scale = 2.0 ** (1 - 8 * BYTES_PER_SAMPLE[encoding])
        return np.multiply(np.frombuffer(data, dtype), scale, dtype=np.float32)
    if encoding == "f32le":
        return np.frombuffer(data, "<f4").astype(np.float32)
    codes = np.frombuffer(data, np.uint8)
    if encoding == "s24le":
        return decode_pcm(np.pad(codes.reshape(-1, 3), ((0, 0), (1, 0))).tobytes(), "s32le")
    if encoding == "u8":
        return codes * np.float32(2**-7) - np.float32(1)
    return _build_g711_table(encoding).take(codes)


@cache
def _build_g711_table(encoding: str) -> AudioBlock:
    """Return each byte's value: a sign bit, 3 exponent bits and 4 mantissa bits, some inverted."""
    byte = np.arange(256)
    code = byte ^ (0xFF if encoding == "ulaw" else 0x55)
    exponent, mantissa = code >> 4 & 7, code & 15
    if encoding == "ulaw":
        magnitude = ((8 * mantissa + 132) << exponent) - 132
    else:
        magnitude = np.where(exponent, (8 * mantissa + 132) << exponent, 16 * mantissa + 8)
    return (np.where(byte >= 128, magnitude, -magnitude) / 2**15).astype(np.float32)


def is_mono_ulaw(data: bytes) -> bool:
    """Return whether even and odd bytes have one distribution, which 16-bit samples never do."""
    codes = np.frombuffer(data, np.uint8)
    even, odd = (np.bincount(codes[parity::2] >> 4, minlength=16) for parity in (0, 1))
    histograms_differ = np.abs(even - odd).sum() > len(codes) / 20 + 8 * np.sqrt(len(codes))
    # A zero byte is silence in 16-bit PCM, but negative full scale in mu-law.
    return not histograms_differ and data.count(0) < len(data) / 4
