import numpy as np
import pytest
from audio_formats import synthesize_voice

from duologue.audio import open_audio
from duologue.core.errors import InputError

STEREO = np.c_[synthesize_voice(2), synthesize_voice(2, seed=1)]


@pytest.mark.parametrize(
    "samples",
    [
        STEREO,
        STEREO.T,
        STEREO.astype("float64"),
        STEREO.astype("float16"),
        STEREO.tolist(),
        (STEREO * 2**15).astype("int16"),
        (STEREO * 2**15).astype(">i2"),
        (STEREO * 2**15).astype("int16").tolist(),
        (STEREO * 2**15).astype("float32"),
        (STEREO * 2**23).astype("int32"),
        (STEREO * 2**31).astype("int32"),
        np.rint(STEREO * 128 + 128).astype("uint8"),
    ],
)
def test_layout_and_dtype_do_not_change_samples(samples):
    np.testing.assert_allclose(open_audio((samples, 8000)).read(), STEREO, atol=1 / 256)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (1, -1)])
def test_mono_has_one_channel(shape):
    assert open_audio((synthesize_voice(2).reshape(shape), np.float64(8000))).read().shape == (
        16000,
        1,
    )


@pytest.mark.parametrize("rate", [6000, 11025, 16000, 48000])
def test_resampling_keeps_passband_and_removes_aliases(rate):
    def synthesize_tone(frequency, rate):
        return np.sin(2 * np.pi * frequency * np.arange(40 * rate) / rate) / 2

    out_of_band = synthesize_tone(4500, rate) if rate > 9000 else 0
    samples = open_audio((synthesize_tone(2000.5, rate) + out_of_band, rate)).read()[:, 0]
    np.testing.assert_allclose(
        samples[800:-800], synthesize_tone(2000.5, 8000)[800:-800], atol=1e-3
    )


def test_digest_depends_on_samples_and_rate():
    sources = [(STEREO, 8000), (STEREO.T.copy(), 8000), (STEREO, 16000), (-STEREO, 8000)]
    digests = [open_audio(source).digest() for source in sources]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((8000, STEREO), "rate"),
        ((STEREO, 8000.5), "rate"),
        ((STEREO, 0), "rate"),
        ((STEREO[None], 8000), "shape"),
        ((STEREO.astype(complex), 8000), "complex"),
        (([[0.0], [0.0, 0.0]], 8000), "differ in length"),
        ((STEREO[:0], 8000), "no samples"),
        ((np.zeros((8000, 40)), 8000), "40 channels"),
    ],
)
def test_invalid_array_raises_input_error(source, cause):
    with pytest.raises(InputError, match=cause):
        open_audio(source)
