import numpy as np
import pytest
from audio_formats import synthesize_voice

from duologue.audio.mixing import downmix

FIRST, SECOND = synthesize_voice(5), synthesize_voice(5, seed=1)


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ([FIRST], FIRST),
        ([FIRST, FIRST], FIRST),
        ([FIRST, -FIRST], FIRST),
        ([0 * FIRST, FIRST], FIRST),
        ([FIRST, SECOND], FIRST + SECOND),
        ([FIRST, FIRST, 0 * FIRST, SECOND / 2], FIRST + SECOND / 2),
        ([0 * FIRST, 0 * FIRST], 0 * FIRST),
    ],
)
def test_downmix_keeps_each_speaker_level(channels, expected):
    mono = downmix(np.stack(channels, axis=1))
    assert mono.dtype == np.float32
    np.testing.assert_allclose(mono, expected, atol=1e-6)
