"""Incremental decoding of headerless audio that arrives in packets of any size."""

from collections.abc import Buffer, Callable
from functools import partial

import numpy as np

from duologue.audio import decoders
from duologue.audio.blocks import AudioBlock
from duologue.audio.decoders.pcm import BYTES_PER_SAMPLE, decode_pcm
from duologue.audio.raw_format import RawFormat
from duologue.audio.recording import DecodeError, validate_audio_format
from duologue.core.errors import InputError, Option, UsageError

_BYTES_PER_CODEC_FRAME = {"g722": 1, "g729": 10, "gsm": 33}


class PacketDecoder:
    """Decodes a byte stream. The samples do not depend on where packets are split.

    Args:
        raw: The format of the stream.
        name: The name of the stream in messages.

    Raises:
        InputError: The rate or the channel count is outside the limits.
        UsageError: The encoding cannot be decoded incrementally.
    """

    def __init__(self, raw: RawFormat, name: str = "stream") -> None:
        validate_audio_format(raw.rate, raw.channels, name)
        self.raw = raw
        self._name = name
        self._remainder = b""
        self._decode_frames: Callable[[bytes], AudioBlock]
        if raw.is_pcm:
            self._frame_size = BYTES_PER_SAMPLE[raw.encoding] * raw.channels
            self._decode_frames = partial(decode_pcm, encoding=raw.encoding)
        elif raw.encoding in _BYTES_PER_CODEC_FRAME:
            self._frame_size = _BYTES_PER_CODEC_FRAME[raw.encoding]
            self._decode_frames = decoders.create_packet_decoder(raw)
        else:
            raise UsageError(
                t"{Option('raw')} names {raw.encoding}, which cannot be streamed",
                hint="convert it to s16le",
            )

    def decode(self, packet: Buffer) -> AudioBlock:
        """Return the samples that `packet` completes: float32 (sample_count, channel_count).

        Raises:
            InputError: The codec rejects the data.
        """
        data = self._remainder + bytes(packet)
        size = len(data) - len(data) % self._frame_size
        self._remainder = data[size:]
        if not size:
            return np.zeros((0, self.raw.channels), np.float32)
        try:
            return self._decode_frames(data[:size]).reshape(-1, self.raw.channels)
        except DecodeError as error:
            raise InputError(str(error), path=self._name, hint=t"check {Option('raw')}") from None
