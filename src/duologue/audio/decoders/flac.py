"""FLAC, with the fastest decoder that is correct for the file."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

import soundfile

from duologue.audio.blocks import AudioBlock, get_block_length
from duologue.audio.decoders.pcm import decode_pcm
from duologue.audio.decoders.sndfile import read_blocks
from duologue.audio.recording import Decoder
from duologue.audio.reopening import Opener

_MAX_IN_MEMORY_BYTES = 2**25  # 35 minutes of one channel at 8 kHz.


def open_flac(opener: Opener, open_fallback: Callable[[], Decoder]) -> Decoder:
    """Return a FLAC decoder.

    miniaudio is twice as fast as libsndfile, but omits a damaged frame without an error. It is
    used for files that fit in memory, whose length can be verified before a block is yielded.
    libsndfile stops at the first error, and the fallback resumes there.
    """
    try:
        with opener() as file, _open_descriptor(file) as sound:
            rate, channel_count, stated_count = sound.samplerate, sound.channels, sound.frames
            size = max(os.fstat(file.fileno()).st_size, 2 * stated_count * channel_count)
            uses_miniaudio = sound.subtype == "PCM_16" and size <= _MAX_IN_MEMORY_BYTES
    except soundfile.SoundFileError, OSError:  # OSError: a file in memory has no descriptor.
        return open_fallback()
    if not 0 < stated_count < 2**36:  # A file that was written to a pipe states no length.
        return open_fallback()

    def decode() -> Iterator[AudioBlock]:
        samples = _decode_in_memory(opener) if uses_miniaudio else memoryview(b"")
        if len(samples) == stated_count * channel_count:
            length = get_block_length(rate, channel_count) * channel_count
            for start in range(0, len(samples), length):
                block = decode_pcm(samples[start : start + length], "s16le")
                yield block.reshape(-1, channel_count)
        else:
            yield from decode_incrementally()

    def decode_incrementally() -> Iterator[AudioBlock]:
        sample_count = 0
        with suppress(soundfile.SoundFileError), opener() as file, _open_descriptor(file) as sound:
            for block in read_blocks(sound):
                sample_count += len(block)
                yield block
        if sample_count < stated_count:
            skip_count = sample_count
            for block in open_fallback().decode():
                yield block[skip_count:]
                skip_count = max(0, skip_count - len(block))

    return Decoder(rate, channel_count, stated_count / rate, decode)


def _decode_in_memory(opener: Opener) -> memoryview:
    """Return the interleaved 16-bit samples of the intact frames."""
    import miniaudio  # It imports urllib.request, which takes as long as decoding five minutes.

    with opener() as file, suppress(miniaudio.DecodeError):
        return memoryview(miniaudio.flac_read_s16(file.read()).samples)
    return memoryview(b"")


def _open_descriptor(file: BinaryIO) -> soundfile.SoundFile:
    return soundfile.SoundFile(file.fileno(), closefd=False)
