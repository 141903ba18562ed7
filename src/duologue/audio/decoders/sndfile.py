"""Decoding with libsndfile: encodings that FFmpeg lacks or misreads."""

from collections.abc import Iterator
from contextlib import contextmanager

import soundfile

from duologue.audio.blocks import AudioBlock, get_block_length
from duologue.audio.recording import DecodeError, Decoder
from duologue.audio.reopening import Opener


def open_with_sndfile(
    opener: Opener, *, vox_rate: int | None = None, defect: str | None = None
) -> Decoder:
    """Return a decoder for a WAV file or, given `vox_rate` in Hz, headerless Dialogic ADPCM.

    `defect` describes a known fault of the file; it is raised after the last block.
    """
    vox_format = {"samplerate": vox_rate, "channels": 1, "subtype": "VOX_ADPCM", "format": "RAW"}
    options = vox_format if vox_rate else {}

    @contextmanager
    def open_sound_file() -> Iterator[soundfile.SoundFile]:
        try:
            with opener() as file, soundfile.SoundFile(file, **options) as sound:
                yield sound
        except soundfile.SoundFileError:
            raise DecodeError("is damaged") from None

    def decode() -> Iterator[AudioBlock]:
        with open_sound_file() as sound:
            yield from read_blocks(sound)
        if defect:
            raise DecodeError(defect)

    with open_sound_file() as sound:
        return Decoder(sound.samplerate, sound.channels, sound.frames / sound.samplerate, decode)


def read_blocks(sound: soundfile.SoundFile) -> Iterator[AudioBlock]:
    """Yield the samples of `sound`, up to its stated length."""
    length = get_block_length(sound.samplerate, sound.channels)
    for remaining_count in range(sound.frames, 0, -length):
        if not len(block := sound.read(min(remaining_count, length), "float32", always_2d=True)):
            return
        yield block
