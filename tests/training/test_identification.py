from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from duologue import InputError
from duologue.enrollment.identification import SpeakerGallery
from duologue.enrollment.scoring import FALSE_ACCEPT_RATE
from duologue.enrollment.voices_file import EnrollmentSample
from duologue.features.vectors import normalize_length
from duologue.training.identification import fit_identification, fit_plda
from duologue.training.voiceprints import CALL_GROUP, LabeledVoiceprints

DIM = 32
# A large common offset, and a few directions of channel variation that the back end must suppress.
OFFSET = np.full(DIM, 1.5)
NOISE_DEVIATIONS = np.where(np.arange(DIM) < 3, 2.0, 0.3)


def sample_voiceprints(voices, rng):
    noise = NOISE_DEVIATIONS * rng.normal(size=voices.shape)
    return normalize_length(OFFSET + voices + noise).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    speaker_ids = np.arange(400).repeat(4)
    voiceprints = sample_voiceprints(rng.normal(size=(400, DIM))[speaker_ids], rng)
    group_ids = np.where(speaker_ids < 100, CALL_GROUP, "read/en")
    seconds = rng.uniform(2, 30, len(speaker_ids))
    is_held_out = speaker_ids >= 50
    arrays = fit_identification(
        LabeledVoiceprints(voiceprints, speaker_ids, group_ids, seconds, is_held_out)
    )
    assert all(name.startswith("identification_") for name in arrays)
    return SimpleNamespace(identification=arrays)


def build_gallery(voices, model, rng):
    samples = [
        EnrollmentSample(str(index), "agent", 20.0, b"", voiceprint)
        for _ in range(3)
        for index, voiceprint in enumerate(sample_voiceprints(voices, rng))
    ]
    return SpeakerGallery(samples, model)


def build_speaker(voiceprint, seconds=15.0):
    return SimpleNamespace(voiceprint=voiceprint, speech_seconds=seconds)


@pytest.mark.parametrize("gallery_size", [1, 10, 300])
def test_false_accept_rate_holds_for_new_speakers_at_any_gallery_size(model, gallery_size):
    rng = np.random.default_rng(gallery_size)
    voices = rng.normal(size=(gallery_size, DIM))
    gallery = build_gallery(voices, model, rng)
    impostors = sample_voiceprints(rng.normal(size=(5000, DIM)), rng)
    false_accepts = [bool(gallery.identify([build_speaker(v)])) for v in impostors]
    assert np.mean(false_accepts) < 3 * FALSE_ACCEPT_RATE
    indexes = rng.integers(gallery_size, size=200)
    results = [
        gallery.identify([build_speaker(v)]) for v in sample_voiceprints(voices[indexes], rng)
    ]
    assert (
        np.mean([r == {0: (str(i), "agent")} for r, i in zip(results, indexes, strict=True)]) > 0.8
    )


def test_name_goes_only_to_the_best_match_with_enough_speech(model):
    rng = np.random.default_rng(1)
    voice = rng.normal(size=(1, DIM))
    gallery = build_gallery(voice, model, rng)
    noisy, exact = sample_voiceprints(voice, rng)[0], normalize_length(OFFSET + voice[0])
    assert gallery.identify([build_speaker(noisy)]) == {0: ("0", "agent")}
    assert gallery.identify([build_speaker(noisy), build_speaker(exact)]).keys() == {1}
    assert gallery.identify([build_speaker(noisy), build_speaker(exact, 1.5)]).keys() == {0}


def test_two_speakers_suffice_and_one_is_rejected():
    voiceprints = sample_voiceprints(np.eye(2, DIM).repeat(3, axis=0), np.random.default_rng(0))
    speaker_ids = np.array([*"aaabbb"])
    labeled = LabeledVoiceprints(
        voiceprints, speaker_ids, speaker_ids, np.full(6, 4.0), np.ones(6, bool)
    )
    arrays = fit_identification(labeled)
    assert all(np.isfinite(array).all() for array in arrays.values())
    with pytest.raises(InputError, match="fewer than two"):
        fit_identification(labeled._replace(is_held_out=speaker_ids == "a"))


def test_score_is_affine_in_the_two_covariance_log_likelihood_ratio():
    rng = np.random.default_rng(2)
    speaker_ids = np.arange(50).repeat(4)
    vectors = sample_voiceprints(rng.normal(size=(50, DIM))[speaker_ids], rng).astype(float)
    plda = fit_plda(LabeledVoiceprints(vectors, speaker_ids, speaker_ids, None, None))
    centered = plda.center(vectors)
    centroids = centered.reshape(50, 4, DIM).mean(axis=1)
    between, within = (
        (x.T @ x / len(x) + np.square(x).mean() * np.eye(DIM)) / 2
        for x in (centroids, centered - centroids[speaker_ids])
    )
    total, left, right = between + within, centered[:20], centered[1:21]
    joint = multivariate_normal(cov=np.block([[total, between], [between, total]]))
    marginal = multivariate_normal(cov=total)
    expected = (
        joint.logpdf(np.hstack([left, right])) - marginal.logpdf(left) - marginal.logpdf(right)
    )
    scores = plda.compute_scores(left, right).diagonal()
    assert np.corrcoef(scores, expected)[0, 1] == pytest.approx(1, abs=1e-9)
    all_scores = plda.compute_scores(centered, centered)
    assert (all_scores.mean(), all_scores.diagonal().mean()) == pytest.approx((0, 1), abs=0.01)
