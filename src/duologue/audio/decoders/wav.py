"""Locating the samples of a WAV file, even if the sizes in its header are wrong."""

import os
import struct
from typing import BinaryIO, NamedTuple

from duologue.audio.raw_format import RawFormat
from duologue.core.types import Seconds

_G722_TAG = 0x65  # FFmpeg recognizes G.722 only under another tag.
_EXTENSIBLE_TAG = 0xFFFE
_ENCODING_BY_TAG_AND_BITS = {(1, 16): "s16le", (6, 8): "alaw", (7, 8): "ulaw"}
_MIN_PLACEHOLDER_SIZE = 0x7FFF_0000  # Programs that write to a pipe state about 2 or 4 GB.
_MAX_CHUNK_COUNT = 256


class WavLayout(NamedTuple):
    """The format and true extent of the data chunk. Offsets and sizes are in bytes."""

    format_tag: int  # The codec's number in Microsoft's registry.
    raw: RawFormat | None  # The format of the data chunk, if it is decodable without the header.
    data_offset: int
    data_size: int
    duration: Seconds
    defect: str | None  # Why the stated size is wrong, worded to follow the file name.


def read_wav_layout(file: BinaryIO) -> WavLayout | None:
    """Return the layout of `file`, or None unless it is a RIFF WAV with format and data chunks."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(12)
    if header[:4] != b"RIFF" or header[8:] != b"WAVE":
        return None
    format_chunk = b""
    offset = 12
    for _ in range(_MAX_CHUNK_COUNT):
        chunk_id, size = _read_chunk_header(file, offset)
        offset += 8
        if chunk_id == b"fmt ":
            format_chunk = file.read(min(size, 26))
        if chunk_id in (b"data", b""):
            break
        offset += size + size % 2
    if chunk_id != b"data" or len(format_chunk) < 16:
        return None
    tag, channel_count, rate, byte_rate, _, bit_depth = struct.unpack_from("<HHIIHH", format_chunk)
    if tag == _EXTENSIBLE_TAG:
        tag = int.from_bytes(format_chunk[24:], "little")
    raw = None
    if encoding := _ENCODING_BY_TAG_AND_BITS.get((tag, bit_depth)):
        raw = RawFormat(encoding, rate, channel_count)
        byte_rate = rate * channel_count * bit_depth // 8
    elif tag == _G722_TAG and channel_count == 1:
        raw, byte_rate = RawFormat("g722", 16000), 8000

    defect = None
    if offset + size > file_size:
        defect = "is cut short" if size < _MIN_PLACEHOLDER_SIZE else None
        size = file_size - offset
    elif not _is_metadata(file, offset + size, file_size):
        defect = "has a header that its recorder never finished"
        size = file_size - offset
    return WavLayout(tag, raw, offset, size, size / byte_rate if byte_rate else 0, defect)


def _read_chunk_header(file: BinaryIO, offset: int) -> tuple[bytes, int]:
    file.seek(offset)
    header = file.read(8)
    return struct.unpack("<4sI", header) if len(header) == 8 else (b"", 0)


def _is_metadata(file: BinaryIO, offset: int, file_size: int) -> bool:
    """Return whether the bytes from `offset` to the end of `file` are metadata, not samples."""
    if file_size - offset < 8:
        return True
    for start in {offset, offset + offset % 2}:  # Not every writer pads chunks to an even size.
        chunk_id, size = _read_chunk_header(file, start)
        is_id3v1 = chunk_id[:3] == b"TAG" and file_size - start == 128
        if chunk_id[:3] == b"ID3" or chunk_id == b"LIST" or is_id3v1:
            return True
        if chunk_id.strip(b" _").isalnum() and start + 8 + size <= file_size:
            return True
    return False
