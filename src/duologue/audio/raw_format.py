"""Formats of headerless audio. This module imports neither NumPy nor a decoder."""

import re
from typing import NamedTuple, Self

from duologue.core.errors import Option, UsageError

# The canonical name of each encoding, and its aliases in SoX, FFmpeg and Asterisk.
_ENCODING_ALIASES = {
    "ulaw": ("mulaw", "u-law", "mu-law", "ul", "pcmu"),
    "alaw": ("a-law", "al", "pcma"),
    "s16le": ("s16", "pcm16", "16", "sln", "slin", "linear16"),
    "s16be": (),
    "s24le": ("s24", "24"),
    "s32le": ("s32", "32"),
    "f32le": ("f32", "float"),
    "u8": (),
    "s8": (),
    "gsm": ("gsm610",),
    "vox": ("vox_adpcm",),
    "g722": (),
    "g729": (),
}
_ENCODING_BY_ALIAS = {
    alias: name for name, aliases in _ENCODING_ALIASES.items() for alias in (name, *aliases)
}
_STATEFUL_ENCODINGS = {"gsm", "vox", "g722", "g729"}


class RawFormat(NamedTuple):
    """The encoding, sample rate in Hz and channel count of headerless audio."""

    encoding: str
    rate: int
    channels: int = 1

    @property
    def is_pcm(self) -> bool:
        """Whether each sample is coded independently, so that channels can be interleaved."""
        return self.encoding not in _STATEFUL_ENCODINGS

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `ENCODING:RATE[:CHANNELS]`; the default is one channel.

        Raises:
            UsageError: `text` is malformed or names an unknown encoding.
        """
        option = Option("raw", text)
        match = re.fullmatch(r"(?:pcm_)?([\w-]+):(\d{1,9})(?::(\d{1,9}))?", text.strip().lower())
        alias, rate, channel_count = match.groups("1") if match else ("", "0", "0")
        if alias not in _ENCODING_BY_ALIAS or not int(rate) or not int(channel_count):
            raise UsageError(
                t"{option} is not a valid format",
                hint="write ENCODING:RATE:CHANNELS, as in s16le:8000:2; "
                f"the encodings are {', '.join(_ENCODING_ALIASES)}",
            )
        raw = cls(_ENCODING_BY_ALIAS[alias], int(rate), int(channel_count))
        if not raw.is_pcm and raw.channels > 1:
            raise UsageError(t"{option}: {raw.encoding} has one channel", hint="end it with :1")
        if raw.encoding == "g722" and raw.rate == 8000:  # RFC 3551 labels 16 kHz G.722 as 8000.
            return raw._replace(rate=16000)
        return raw


RAW_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".ulaw", ".ul", ".mulaw", ".mu", ".ulw", ".pcm"), RawFormat("ulaw", 8000)),
    **dict.fromkeys((".alaw", ".al", ".alw"), RawFormat("alaw", 8000)),
    **dict.fromkeys((".sln", ".slin"), RawFormat("s16le", 8000)),
    **{f".sln{khz}": RawFormat("s16le", khz * 1000) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": RawFormat("s16le", 44100),
    ".gsm": RawFormat("gsm", 8000),
    ".vox": RawFormat("vox", 8000),
    ".g722": RawFormat("g722", 16000),
    ".g729": RawFormat("g729", 8000),
}
