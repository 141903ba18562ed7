"""Encoding samples in the format that a file suffix names."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from numpy.typing import ArrayLike

from duologue.audio.blocks import AudioBlock, get_block_length, resample_blocks
from duologue.core.errors import UsageError
from duologue.core.files import StrPath, write_atomically

# FFmpeg's muxer and encoder for each suffix.
FORMATS = {
    ".wav": ("wav", "pcm_s16le"),
    ".flac": ("flac", "flac"),
    ".opus": ("ogg", "libopus"),
    ".ogg": ("ogg", "libopus"),
    ".mp3": ("mp3", "libmp3lame"),
    ".m4a": ("ipod", "aac"),
}


def get_audio_suffix(path: StrPath) -> str:
    """Return the suffix of `path` in lower case; raise UsageError if it is not in `FORMATS`."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise UsageError(
            "not a known audio format", path=path, hint=f"end it in {', '.join(FORMATS)}"
        )
    return suffix


def write_audio(
    path: StrPath, samples: ArrayLike, rate: int, *, bit_rate: int | None = None
) -> None:
    """Write an audio file atomically. WAV and FLAC are 16-bit.

    Args:
        path: The output file; its suffix selects the format.
        samples: Floats of shape (sample_count,) or (sample_count, channel_count); full scale is 1.
        rate: Sample rate in Hz.
        bit_rate: Bits per second of a lossy codec; by default the codec's own.

    Raises:
        UsageError: The suffix is not in `FORMATS`.
        DuologueError: The file cannot be written.
    """
    suffix = get_audio_suffix(path)
    array = np.asarray(samples, np.float32)
    array = array[:, None] if array.ndim == 1 else array
    length = get_block_length(rate, array.shape[1])
    blocks = (array[start : start + length] for start in range(0, len(array), length))
    with write_atomically(path) as file:
        encode_audio(file, suffix, blocks, rate, array.shape[1], bit_rate=bit_rate)


def encode_audio(
    file: BinaryIO,
    suffix: str,
    blocks: Iterable[AudioBlock],
    rate: int,
    channels: int,
    *,
    bit_rate: int | None = None,
    effort: int | None = None,
    comment: str | None = None,
) -> None:
    """Encode audio block by block. The same samples always give the same bytes.

    Args:
        file: The binary output.
        suffix: A key of `FORMATS`.
        blocks: Arrays of shape (sample_count, channels).
        rate: Sample rate of `blocks` in Hz. If the codec lacks it, the next higher rate is used.
        channels: Channel count.
        bit_rate: Bits per second of a lossy codec.
        effort: FFmpeg's `compression_level` for the codec.
        comment: A metadata tag, which `read_comment` returns.
    """
    muxer, codec = FORMATS[suffix]
    codec_rates = sorted(av.Codec(codec, "w").audio_rates or [rate])
    output_rate = next((value for value in codec_rates if value >= rate), codec_rates[-1])
    layout = f"{channels}c"
    options = {} if effort is None else {"compression_level": str(effort)}
    if muxer == "mp3" and output_rate % 11025 == 0:
        options["abr"] = "1"  # At these rates LAME's CBR delay overflows FFmpeg's buffer.
    # bitexact disables the random stream serial number.
    with av.open(file, "w", muxer, container_options={"fflags": "+bitexact"}) as container:
        track = container.add_stream(codec, output_rate, options, layout=layout)
        assert isinstance(track, av.AudioStream)
        if bit_rate:
            track.cctx.bit_rate = bit_rate
        if comment:
            container.metadata["comment"] = comment
        container.start_encoding()

        def encode_packets() -> Iterator[av.Packet]:
            sample_count = 0
            for block in filter(len, resample_blocks(blocks, rate, output_rate, channels)):
                interleaved = convert_to_int16(block).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(interleaved, "s16", layout)
                frame.sample_rate, frame.pts = output_rate, sample_count
                sample_count += len(block)
                yield from track.encode(frame)
            yield from track.encode(None)

        for index, packet in enumerate(encode_packets()):
            # At telephone rates the MP3 encoder delay spans two packets, but the muxer records only
            # the first packet's part. Without the full delay, decoded audio would be 66 ms late.
            if muxer == "mp3" and index == 0 and packet.has_sidedata("skip_samples"):
                skip = packet.get_sidedata("skip_samples")
                skip.update((-(packet.pts or 0)).to_bytes(4, "little") + bytes(skip)[4:])
                packet.set_sidedata(skip)
            container.mux(packet)


def read_comment(path: StrPath) -> str | None:
    """Return the comment tag of a file in one of `FORMATS`; None if it is absent or unreadable."""
    options = {"protocol_whitelist": "none", "format_whitelist": "wav,flac,ogg,mp3,mov"}
    try:
        with (
            Path(path).open("rb") as file,
            av.open(file, "r", container_options=options) as container,
        ):
            # Ogg stores tags by track.
            all_tags = [container.metadata, *(track.metadata for track in container.streams)]
            return next((tags["comment"] for tags in all_tags if "comment" in tags), None)
    except av.FFmpegError, OSError:
        return None


def convert_to_int16(block: AudioBlock) -> np.ndarray:
    """Return `block` as C-contiguous 16-bit samples, rounded and clipped."""
    return np.rint(block * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16, order="C")
