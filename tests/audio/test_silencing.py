import numpy as np

from duologue.audio import open_audio
from duologue.audio.silencing import silence_recording


def test_intervals_are_zero_on_all_channels_across_blocks():
    samples = np.random.default_rng(0).uniform(0.1, 0.5, (8000 * 70, 2)).astype(np.float32)
    original = samples.copy()
    intervals = [(-1, 0.5), (29.5, 61), (60, 62), (69.9, 80)]
    output = silence_recording(open_audio((samples, 8000)), intervals).read()
    times = np.arange(len(samples)) / 8000
    is_inside = np.any([(start <= times) & (times < end) for start, end in intervals], axis=0)
    is_near = np.any([(a - 0.002 <= times) & (times < b + 0.002) for a, b in intervals], axis=0)
    assert not output[is_inside].any()
    assert np.array_equal(output[~is_near], original[~is_near])
    assert np.array_equal(samples, original)
