"""Selecting the fastest decoder that reads a file correctly."""

import os
from pathlib import Path
from typing import BinaryIO

from duologue.audio import decoders
from duologue.audio.decoders.pcm import BYTES_PER_SAMPLE, is_mono_ulaw, open_pcm
from duologue.audio.decoders.wav import read_wav_layout
from duologue.audio.legs import stack_channels
from duologue.audio.raw_format import RAW_FORMAT_BY_SUFFIX, RawFormat
from duologue.audio.recording import DecodeError, Decoder, Recording
from duologue.audio.reopening import Opener
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, Message, Option

_SIGNATURES = (
    *(b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"OggS", b"NIST_1A", b".snd", b"FORM", b"caff"),
    *(b"ID3\2", b"ID3\3", b"ID3\4", b"#!AMR", b"\x1aE\xdf\xa3", b"0&\xb2u"),
)
_SNDFILE_FORMAT_TAGS = (0x38, 0x40)  # NMS ADPCM and G.721 in WAV, which FFmpeg misreads.
_RAW_HINT = (
    t"if it is headerless audio, give {Option('raw', 'ENCODING:RATE:CHANNELS')}, as in s16le:8000:1"
)


def select_decoder(opener: Opener, name: str, raw: RawFormat | None) -> Decoder:
    """Return a decoder for a file. Its header takes precedence over `raw`, and `raw` over `name`.

    Raises:
        InputError: The file is empty, is not audio, or is too damaged to open.
    """
    with opener() as file:
        prefix = file.read(1024)
        size = file.seek(0, os.SEEK_END)
        layout = read_wav_layout(file)
        if not size or (layout and not layout.data_size):
            raise InputError(
                "is empty", path=name, hint="check that the recorder or the copy has finished"
            )
        raw = None if _has_signature(prefix) else _infer_raw_format(file, prefix, name, raw)
    offset, defect = 0, None
    if layout:
        raw, offset, size, defect = layout.raw, layout.data_offset, layout.data_size, layout.defect

    def open_with_ffmpeg() -> Decoder:
        tracks = decoders.open_tracks(opener, raw, offset, defect)
        if len(tracks) > 1:
            return stack_channels([Recording(name, track, digest=str) for track in tracks])
        return tracks[0]._replace(stated_duration=layout.duration) if layout else tracks[0]

    try:
        if raw and raw.encoding in BYTES_PER_SAMPLE:
            return open_pcm(opener, raw, offset, size, defect)
        if prefix.startswith(b"fLaC"):
            return decoders.open_flac(opener, open_with_ffmpeg)
        if raw and raw.encoding == "vox":
            return decoders.open_with_sndfile(opener, vox_rate=raw.rate)
        if prefix.startswith(b"RIFX") or (layout and layout.format_tag in _SNDFILE_FORMAT_TAGS):
            return decoders.open_with_sndfile(opener, defect=defect)
        return open_with_ffmpeg()
    except DecodeError as error:
        hint: Message = "copy or export it again" if raw or _has_signature(prefix) else _RAW_HINT
        if b"embedded-shorten" in prefix:
            hint = "unpack it with sph2pipe -f wav"
        raise InputError(str(error), path=name, hint=hint) from None


def _has_signature(prefix: bytes) -> bool:
    return prefix.startswith(_SIGNATURES) or prefix[4:8] == b"ftyp"


def _infer_raw_format(
    file: BinaryIO, prefix: bytes, name: str, explicit_format: RawFormat | None
) -> RawFormat | None:
    """Return the format of a file without a signature, or None if FFmpeg should probe it."""
    if prefix.isascii() and b"\0" not in prefix and (b" " in prefix or b"\n" in prefix):
        raise InputError("holds text, not audio", path=name, hint="give the recording itself")
    suffix = Path(name).suffix.lower()
    if suffix in (".mp3", ".aac"):  # Every frame of these has a header.
        return None
    suffix_format = RAW_FORMAT_BY_SUFFIX.get(suffix)
    if explicit_format:
        encoding = explicit_format.encoding
        if suffix_format and suffix_format.encoding != encoding and suffix != ".pcm":
            warn(
                t"is named as {suffix_format.encoding}, but {Option('raw')} reads it as {encoding}",
                code="encoding_mismatch",
                path=name,
            )
        return explicit_format
    if suffix == ".raw":
        raise InputError("its suffix does not identify its encoding", path=name, hint=_RAW_HINT)
    if suffix == ".pcm":  # Asterisk writes mu-law; most other programs, 16-bit at any rate.
        file.seek(max(0, file.seek(0, os.SEEK_END) // 2 - 2**19))
        if not is_mono_ulaw(file.read(2**20)):
            raise InputError(
                "is not the mu-law that Asterisk calls .pcm",
                path=name,
                hint=t"if it is 16-bit, give its rate and channels, "
                t"as in {Option('raw', 's16le:8000:1')}",
            )
    return suffix_format
