import numpy as np
import pytest
import soundfile
from audio_formats import synthesize_voice

from duologue.audio import open_audio
from duologue.audio.encoder import FORMATS, write_audio
from duologue.core.errors import UsageError


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 2), (6000, 1), (44100, 2)])
def test_round_trip_is_aligned_and_deterministic(suffix, rate, channels, tmp_path):
    samples = np.c_[synthesize_voice(4), synthesize_voice(4, seed=1)][:, :channels]
    first, second = tmp_path / f"a{suffix}", tmp_path / f"b{suffix.upper()}"
    write_audio(first, samples, rate)
    write_audio(second, samples, rate)
    decoded = open_audio(first).read(rate)[: len(samples)]
    assert np.linalg.norm(decoded - samples) < 0.25 * np.linalg.norm(samples)
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_lossless_formats_keep_16_bits_and_clip(suffix, tmp_path):
    pcm = np.arange(-40000, 40000)
    write_audio(tmp_path / f"a{suffix}", pcm / 32768, 8000)
    decoded, rate = soundfile.read(tmp_path / f"a{suffix}", dtype="int16")
    assert rate == 8000
    assert np.array_equal(decoded, pcm.clip(-32768, 32767))


def test_unknown_suffix_raises_usage_error(tmp_path):
    with pytest.raises(UsageError, match=r"\.wav"):
        write_audio(tmp_path / "a.txt", synthesize_voice(1), 8000)
    assert not list(tmp_path.iterdir())
