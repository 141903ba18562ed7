import numpy as np
import pytest
import soxr

from duologue.pipeline.hop_buffer import HopBuffer

HOP_SAMPLES = 2560


def collect_hops(samples, rate, packet_size):
    buffer, hops = HopBuffer(rate, samples.shape[1], HOP_SAMPLES), []
    for start in range(0, len(samples), packet_size):
        if buffer.append(samples[start : start + packet_size]):
            hops += buffer.pop_hops()
    output = np.concatenate([*(hop.samples for hop in hops), buffer.get_remainder()])
    return output, [hop.audio_time for hop in hops]


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 11025, 6000, 8001])
def test_hops_match_one_shot_resampling_for_any_packet_size(rate):
    times = np.arange(round(2.5 * rate))[:, None] / rate
    samples = np.sin(2 * np.pi * times * [310, 2290]).astype(np.float32)
    output, audio_times = collect_hops(samples, rate, 97)
    np.testing.assert_allclose(output, soxr.resample(samples, rate, 8000), atol=2e-3)
    delays = np.array(audio_times) - np.arange(1, 8) * HOP_SAMPLES / 8000
    assert np.all((delays > -1e-9) & (delays < 0.02))

    other_output, other_audio_times = collect_hops(samples, rate, len(samples))
    assert np.array_equal(other_output, output)
    assert other_audio_times == audio_times
