"""Combining the recordings of one call into one multichannel recording."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from duologue.audio.blocks import AudioBlock, get_block_length, rechunk_blocks
from duologue.audio.mixing import downmix
from duologue.audio.recording import Decoder, Recording


def stack_channels(recordings: Sequence[Recording]) -> Decoder:
    """Return a decoder with one channel per recording, at the highest of their sample rates.

    All recordings start at time 0, and the shorter ones are padded with silence.
    """
    rate = max(recording.rate for recording in recordings)

    def decode() -> Iterator[AudioBlock]:
        length = get_block_length(rate, len(recordings))
        channels = [
            rechunk_blocks(map(downmix, recording.blocks(rate)), length) for recording in recordings
        ]
        for chunks in zip_longest(*channels, fillvalue=np.zeros(0, np.float32)):
            block = np.zeros((max(map(len, chunks)), len(recordings)), np.float32)
            for channel_index, chunk in enumerate(chunks):
                block[: len(chunk), channel_index] = chunk
            yield block

    stated_duration = max(recording.stated_duration or 0 for recording in recordings) or None
    return Decoder(rate, len(recordings), stated_duration, decode)


def join_legs(first: Recording, second: Recording, name: str) -> Recording:
    """Return a two-channel recording called `name`, with `first` on the left channel."""

    def compute_digest() -> str:
        return hashlib.sha256(f"{first.digest()} {second.digest()}".encode()).hexdigest()

    decoder = stack_channels([first, second])
    paths = first.paths + second.paths
    return Recording(name, decoder, compute_digest, paths, first.raw or second.raw, (first, second))
