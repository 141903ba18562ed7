"""Non-speech sounds of a call: signaling tones, music and noise."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator

from duologue.audio import AUDIO_SUFFIXES, open_audio
from duologue.audio.mixing import downmix
from duologue.core.errors import InputError
from duologue.core.files import StrPath, find_files
from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.simulation.channel import generate_colored_noise
from duologue.simulation.music import synthesize_music

# Frequencies in Hz, and alternating on and off durations in seconds (ITU-T E.180).
RINGBACKS = [
    ((440, 480), (2, 4)),
    ((400, 450), (0.4, 0.2, 0.4, 2)),
    ((425,), (1, 4)),
    ((450,), (1, 4)),
    ((440,), (1.5, 3.5)),
    ((384, 400, 416), (1, 2)),
    ((375, 400, 425), (0.4, 0.2, 0.4, 2)),
]
_BUSY_TONES = [((480, 620), (0.5, 0.5)), ((425,), (0.25, 0.25)), ((450,), (0.35, 0.35))]
_DIAL_TONES = [((350, 440), (9, 0)), ((425,), (9, 0))]
_DTMF_ROWS_HZ, _DTMF_COLUMNS_HZ = (697, 770, 852, 941), (1209, 1336, 1477)
_MAX_CLIP_SECONDS = 100


def _synthesize_tone(pattern: tuple[tuple[float, ...], tuple[float, ...]], length: int) -> Floats:
    frequencies_hz, durations = pattern
    time = np.arange(length) / SAMPLE_RATE
    is_on = np.searchsorted(np.cumsum(durations), time % sum(durations), "right") % 2 == 0
    return (np.sin(2 * np.pi * np.outer(frequencies_hz, time)).sum(axis=0) * is_on).astype(
        np.float32
    )


def synthesize_ringback(length: int, rng: Generator) -> Floats:
    """Return `length` samples of a random one of `RINGBACKS`."""
    return _synthesize_tone(RINGBACKS[rng.integers(len(RINGBACKS))], length)


def synthesize_signaling(rng: Generator) -> Floats:
    """Return a few seconds at most of busy tone, dial tone, DTMF or a beep."""
    kind = rng.random()
    if kind < 0.25:
        patterns = _BUSY_TONES + _DIAL_TONES
        return _synthesize_tone(
            patterns[rng.integers(len(patterns))], int(rng.uniform(1, 4) * SAMPLE_RATE)
        )
    if kind < 0.6:
        timing = (rng.uniform(0.06, 0.3), rng.uniform(0.05, 0.4))
        keys = rng.integers([4, 3], size=(rng.integers(1, 9), 2))
        pairs = [(_DTMF_ROWS_HZ[row], _DTMF_COLUMNS_HZ[column]) for row, column in keys]
        return np.concatenate(
            [_synthesize_tone((p, timing), int(sum(timing) * SAMPLE_RATE)) for p in pairs]
        )
    return _synthesize_tone(
        ((rng.uniform(400, 2200),), (9, 0)), int(rng.uniform(0.15, 1.2) * SAMPLE_RATE)
    )


def sample_excerpt(samples: np.ndarray, length: int, rng: Generator) -> Floats:
    """Return `length` samples from a random offset, wrapping around at the end."""
    start = rng.integers(max(len(samples) - length, 0) or len(samples))
    head = samples[start : start + length]
    return np.concatenate([head, np.resize(samples, length - len(head))]).astype(np.float32)


def read_clips(
    paths: Iterable[StrPath], max_seconds: float = _MAX_CLIP_SECONDS
) -> list[np.ndarray]:
    """Return about `max_seconds` of each file or directory entry, as `SoundLibrary` stores them.

    Raises:
        InputError: A file is unreadable or silent, or a directory has no audio.
    """
    clips = []
    for path in map(Path, paths):
        files = find_files(path, tuple(AUDIO_SUFFIXES)) if path.is_dir() else [path]
        if not files:
            raise InputError("contains no audio", path=path, hint="name a directory of recordings")
        for file in files:
            samples = np.empty(0, np.float32)
            for block in open_audio(file).blocks(SAMPLE_RATE):
                samples = np.concatenate([samples, downmix(block)])
                if len(samples) >= max_seconds * SAMPLE_RATE:
                    break
            if not samples.any():
                raise InputError("is silent", path=file, hint="leave it out")
            clips.append((samples / np.abs(samples).max()).astype(np.float16))
    return clips


@dataclass(frozen=True, eq=False)
class SoundLibrary:
    """Recorded noises and music tracks at 8 kHz, peak-normalized, as float16."""

    noises: list[np.ndarray] = field(default_factory=list)
    tracks: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def read(cls, noise: Iterable[StrPath] = (), music: Iterable[StrPath] = ()) -> Self:
        """Read audio files, or directories of them; raise `InputError` for a silent file."""
        return cls(read_clips(noise), read_clips(music))

    def sample_noise(self, length: int, rng: Generator) -> Floats:
        """Return `length` samples of recorded or, half of the time, stationary synthetic noise."""
        if self.noises and rng.random() < 0.5:
            return sample_excerpt(self.noises[rng.integers(len(self.noises))], length, rng)
        return generate_colored_noise(length, rng)

    def sample_music(self, length: int, rng: Generator) -> Floats:
        """Return `length` samples of a recorded track, or synthetic music if there is none."""
        if not self.tracks:
            return synthesize_music(length, rng)
        return sample_excerpt(self.tracks[rng.integers(len(self.tracks))], length, rng)
