import numpy as np
import pytest

from duologue.features.fbank import estimate_signal_level
from duologue.features.mel import (
    FRAME_LENGTH_SAMPLES,
    SAMPLE_RATE,
    compute_mel_power,
    compute_mfcc,
    stream_mel_power,
)

NOISE = np.random.default_rng(0).normal(scale=0.1, size=3 * SAMPLE_RATE).astype(np.float32)


@pytest.mark.parametrize(("hop", "bands"), [(80, 24), (160, 64)])
def test_mel_power_and_cepstra_match_librosa(library, hop, bands):
    librosa = library("librosa")
    padded = np.pad(NOISE, (FRAME_LENGTH_SAMPLES - hop) // 2)
    power = (
        np.abs(librosa.stft(padded, n_fft=FRAME_LENGTH_SAMPLES, hop_length=hop, center=False)) ** 2
        / FRAME_LENGTH_SAMPLES
    )
    filters = librosa.filters.mel(
        sr=SAMPLE_RATE,
        n_fft=FRAME_LENGTH_SAMPLES,
        n_mels=bands,
        fmin=60,
        fmax=3900,
        htk=True,
        norm=None,
    )
    mel_power = compute_mel_power(NOISE, hop=hop, bands=bands)
    assert np.allclose(mel_power, (filters @ power).T, rtol=1e-3)
    expected = librosa.feature.mfcc(S=np.log(filters @ power), n_mfcc=13)
    assert np.allclose(compute_mfcc(mel_power, 13), expected.T, atol=2e-3)


def test_mel_power_is_independent_of_chunk_sizes():
    split_indexes = np.sort(np.random.default_rng(1).integers(len(NOISE), size=200))
    chunks = stream_mel_power(np.split(NOISE, split_indexes), hop=80, bands=24)
    assert np.allclose(
        np.concatenate(list(chunks)), compute_mel_power(NOISE, hop=80, bands=24), rtol=1e-5
    )


@pytest.mark.parametrize("length", [0, 1, 79, 80, 255, 256, 1001])
def test_frame_count_is_length_divided_by_hop(length):
    assert compute_mel_power(NOISE[:length], hop=80, bands=24).shape == (length // 80, 24)


def test_level_normalization_ignores_gain_silence_and_clicks():
    power, quiet_power = (compute_mel_power(NOISE / n, hop=160, bands=64) for n in (1, 20))
    normalized = [p / estimate_signal_level(p.sum(axis=1)) for p in (power, quiet_power)]
    assert np.allclose(*normalized, rtol=1e-3)
    energy = power.sum(axis=1)
    energy_with_click = np.concatenate([np.zeros(5000), [1e4 * energy.max()], np.zeros(50), energy])
    assert estimate_signal_level(energy_with_click) == pytest.approx(
        estimate_signal_level(energy), rel=1e-3
    )
