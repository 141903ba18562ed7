import numpy as np
import pytest
import soundfile

from duologue.audio import open_audio
from duologue.audio.decoders import flac


@pytest.mark.parametrize("max_in_memory_bytes", [0, 2**25])
@pytest.mark.parametrize("channel_count", [1, 2, 3])
def test_both_decoders_are_lossless(channel_count, max_in_memory_bytes, monkeypatch, tmp_path):
    monkeypatch.setattr(flac, "_MAX_IN_MEMORY_BYTES", max_in_memory_bytes)
    shape = (31 * 8000 + 1, channel_count)
    samples = np.random.default_rng(0).integers(-(2**15), 2**15, shape, np.int16)
    samples[8000:] >>= 6
    soundfile.write(path := tmp_path / "call.flac", samples, 8000)
    assert np.array_equal(open_audio(path).read(), samples / 2**15)
