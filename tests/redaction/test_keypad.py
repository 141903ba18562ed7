import numpy as np
import pytest

from duologue import demo
from duologue.audio import open_audio
from duologue.core.intervals import IntervalSet
from duologue.redaction.keypad import detect_keypad_tones

RATE = 8000
KEYS = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477, 1633)]


def add_tones(samples, start, duration, frequencies, amplitude):
    times = np.arange(round(duration * RATE)) / RATE
    first = round(start * RATE)
    samples[first : first + len(times)] += amplitude * sum(
        np.sin(2 * np.pi * frequency * times + frequency) for frequency in frequencies
    )


def detect_intervals(samples):
    return detect_keypad_tones(open_audio((samples.astype(np.float32), RATE)).blocks(RATE))


@pytest.mark.parametrize(("frequency_scale", "press_count"), [(1, 1), (0.985, 3), (1.015, 3)])
def test_every_key_is_found_at_40_ms_and_10_db_above_noise(frequency_scale, press_count):
    samples = np.random.default_rng(0).normal(0, 0.01, (RATE * 175, 2))
    starts = [9.985 + 10 * index for index in range(len(KEYS))]  # Some span a block boundary.
    for index, (start, key) in enumerate(zip(starts, KEYS, strict=True)):
        frequencies = np.multiply(key, frequency_scale)
        for time in start + 0.2 * np.arange(press_count):
            add_tones(samples[:, index % 2], time, 0.04, frequencies, 0.01 * 10**0.5)
    intervals = detect_intervals(samples)
    assert len(intervals) == len(KEYS)
    for start, (first, last) in zip(starts, intervals, strict=True):
        assert start - 4 < first < start < start + 0.2 * press_count < last < start + 4


def test_keys_under_speech_are_found():
    samples = open_audio(demo.AUDIO).read()[:, 0]
    starts = 1 + 0.25 * np.arange(len(KEYS))
    for start, key in zip(starts, KEYS, strict=True):
        add_tones(samples, start, 0.08, key, samples[: 5 * RATE].std() / 2)
    silenced = IntervalSet(detect_intervals(samples))
    assert all(silenced.get_overlap_seconds(t, t + 0.08) == pytest.approx(0.08) for t in starts)


def test_speech_noise_silence_and_call_progress_tones_are_not_keys():
    assert detect_intervals(open_audio(demo.AUDIO).read()) == []
    assert detect_intervals(np.zeros(100)) == []
    samples = np.random.default_rng(1).normal(0, 0.003, RATE * 30)
    samples[-RATE:] = 0
    for index, frequencies in enumerate([(350, 440), (440, 480), (480, 620), (941,), (1400,)]):
        add_tones(samples, 4 * index, 2, frequencies, 0.1)
    assert detect_intervals(samples) == []
