import numpy as np

from duologue.training.whitening import fit_wccn


def test_within_speaker_covariance_becomes_isotropic():
    rng = np.random.default_rng(0)
    speakers = np.arange(40).repeat(200)
    mixing = rng.normal(size=(5, 5))
    vectors = 30 * rng.normal(size=(40, 5))[speakers] + rng.normal(size=(8000, 5)) @ mixing
    whitened = mixing @ fit_wccn(vectors, speakers, floor=0)
    covariance = whitened.T @ whitened
    assert np.allclose(covariance / covariance.diagonal().mean(), np.eye(5), atol=0.06)
