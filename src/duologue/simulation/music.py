"""Synthesis of random electronic music, which recorded collections underrepresent."""

import numpy as np
from numpy.random import Generator
from scipy.signal import butter, lfilter

from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.simulation.channel import scale_to_level

_SCALE_SEMITONES = np.array([0, 2, 3, 5, 7, 8, 10, 12, 14, 15])
_TICKS_PER_BAR = 16


def _sample_onsets(
    ticks: np.ndarray, spacing: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each sample, the tick of the latest note onset and the seconds since it."""
    is_onset = (np.arange(_TICKS_PER_BAR) % spacing == 0) & (
        rng.random(_TICKS_PER_BAR) < rng.uniform(0.5, 1.2)
    )
    is_onset[0] = True
    is_onset = np.resize(is_onset, ticks[-1] + 1)
    onset_ticks = np.maximum.accumulate(np.arange(len(is_onset)) * is_onset)[ticks]
    return onset_ticks, (np.arange(len(ticks)) - np.searchsorted(ticks, onset_ticks)) / SAMPLE_RATE


def _synthesize_drum(ticks: np.ndarray, rng: Generator) -> np.ndarray:
    _, note_time = _sample_onsets(ticks, int(rng.choice([1, 2, 4, 8])), rng)
    low_cutoff_hz = np.exp(rng.uniform(np.log(80), np.log(2500)))
    coefficients = butter(
        1, [low_cutoff_hz, min(low_cutoff_hz * rng.uniform(1.3, 6), 3950)], "band", fs=SAMPLE_RATE
    )
    noise = lfilter(*coefficients, rng.standard_normal(len(note_time)))
    sweep = np.sin(
        2
        * np.pi
        * rng.uniform(60, 350)
        * (note_time - rng.uniform(0, 0.08) * np.exp(-30 * note_time))
    )
    noise_weight = rng.random()
    return (noise_weight * noise / noise.std() + (1 - noise_weight) * sweep) * np.exp(
        -note_time / rng.uniform(0.02, 0.15)
    )


def _synthesize_instrument(ticks: np.ndarray, root_hz: float, rng: Generator) -> np.ndarray:
    onset_ticks, note_time = _sample_onsets(ticks, int(rng.choice([1, 1, 2, 2, 4, 8, 16])), rng)
    semitones = rng.choice(_SCALE_SEMITONES, 2 * _TICKS_PER_BAR)[
        onset_ticks % (2 * _TICKS_PER_BAR)
    ] + 12 * rng.integers(-1, 3)
    glide = rng.choice([1, 1, 0.005])
    semitones = lfilter([glide], [1, glide - 1], semitones.astype(float))
    semitones += rng.choice([0, 0, 0.3]) * np.sin(2 * np.pi * rng.uniform(4, 7) * note_time)
    harmonics = np.arange(
        1, max(int(SAMPLE_RATE / 2 / root_hz / 2 ** (semitones.max() / 12)), 1) + 1
    )
    waves = np.sin(2 * np.pi * np.outer(harmonics, np.arange(512) / 512))
    # Each note crossfades between two wavetables, which imitates a filter sweep.
    wavetables = (
        rng.random((2, len(harmonics))) ** 2 / harmonics ** rng.uniform(0, 2, (2, 1)) @ waves
    )
    phase = np.cumsum(root_hz * 2 ** (semitones / 12) / SAMPLE_RATE)
    chord = [1.0] if rng.random() < 0.6 else [1.0, 1.19, 1.5]
    initial, final = np.sum(
        [wavetables[:, (phase * ratio * 512).astype(int) % 512] for ratio in chord], 0
    )
    crossfade = np.exp(-note_time / rng.uniform(0.03, 0.4))
    attack = np.minimum(note_time / rng.choice([0.003, 0.03, 0.2]), 1)
    return (
        (final + crossfade * (initial - final))
        * attack
        * np.exp(-note_time / (0.06 * 30 ** rng.random()))
    )


def synthesize_music(length: int, rng: Generator) -> Floats:
    """Return `length` samples of random drum loops and melodies at 8 kHz."""
    ticks = (np.arange(length) * rng.uniform(4.5, 11) / SAMPLE_RATE).astype(int)
    root_hz = 110 * 2 ** rng.random()
    drum_count = rng.integers(4)
    stems = [_synthesize_drum(ticks, rng) for _ in range(drum_count)]
    stems += [
        _synthesize_instrument(ticks, root_hz, rng) for _ in range(rng.integers(drum_count < 2, 4))
    ]
    music = sum(scale_to_level(stem, rng.uniform(-34, -24)) for stem in stems)
    echo = np.roll(music, rng.integers(SAMPLE_RATE // 10, SAMPLE_RATE // 2))
    return np.asarray(music + rng.choice([0, 0.4]) * echo, np.float32)
