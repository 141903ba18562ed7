import numpy as np
import pytest

from duologue.diarization.ivector.gmm import Gmm, compute_log_likelihoods

TRUE_GMM = Gmm(
    np.array([0.2, 0.3, 0.5]),
    np.array([[-6.0, 1.0], [0.0, -4.0], [5.0, 3.0]]),
    np.array([[1.0, 0.5], [2.0, 1.0], [0.3, 1.5]]),
)
INITIAL_GMM = Gmm(np.full(3, 1 / 3), TRUE_GMM.means / 3, 4 * TRUE_GMM.variances)


def sample_frames(count):
    rng = np.random.default_rng(0)
    components = rng.choice(3, count, p=TRUE_GMM.weights)
    return rng.normal(TRUE_GMM.means[components], np.sqrt(TRUE_GMM.variances[components])).astype(
        np.float32
    )


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_em_iterations_and_likelihoods_match_scikit_learn(library):
    frames = sample_frames(50_000)  # More than one chunk.
    oracle = library("sklearn.mixture").GaussianMixture(
        3,
        covariance_type="diag",
        max_iter=3,
        tol=0,
        reg_covar=0,
        init_params="random",
        weights_init=INITIAL_GMM.weights,
        means_init=INITIAL_GMM.means,
        precisions_init=1 / INITIAL_GMM.variances,
    )
    oracle.fit(frames.astype(float))
    gmm = INITIAL_GMM.refit(frames, iteration_count=3)
    assert gmm.weights == pytest.approx(oracle.weights_, abs=1e-4)
    assert gmm.means == pytest.approx(oracle.means_, abs=1e-3)
    assert gmm.variances == pytest.approx(oracle.covariances_, abs=1e-3)
    log_likelihoods = compute_log_likelihoods([INITIAL_GMM, gmm], frames)[:, 1]
    assert np.allclose(log_likelihoods, oracle.score_samples(frames), atol=5e-3)


def test_fit_recovers_the_generating_model():
    gmm = Gmm.fit(sample_frames(20_000), 3, np.random.default_rng(0), iteration_count=30)
    order = gmm.means[:, 0].argsort()
    assert gmm.weights[order] == pytest.approx(TRUE_GMM.weights, abs=0.02)
    assert gmm.means[order] == pytest.approx(TRUE_GMM.means, abs=0.06)
    assert gmm.variances[order] == pytest.approx(TRUE_GMM.variances, rel=0.08)


def test_relevance_counts_as_frames_of_the_prior():
    prior = Gmm(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))
    adapted = prior.refit(np.full((6, 1), 4, np.float32), relevance=2)
    pooled = np.array([4] * 6 + [-1, 1])
    assert (adapted.means[0, 0], adapted.variances[0, 0]) == (pooled.mean(), pooled.var())


def test_likelihoods_are_finite_for_constant_frames_and_outliers():
    gmm = Gmm.fit(np.zeros((50, 2), np.float32), 4, np.random.default_rng(0))
    assert np.isfinite(compute_log_likelihoods([gmm], np.array([[0, 0], [1e3, -1e3]], "f4"))).all()


def test_fit_rejects_fewer_frames_than_components():
    with pytest.raises(ValueError, match="frame_count >= 8"):
        Gmm.fit(sample_frames(5), 8, np.random.default_rng(0))
