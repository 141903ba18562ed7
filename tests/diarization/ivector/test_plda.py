import numpy as np
import pytest
from scipy.stats import multivariate_normal

from duologue.diarization.ivector.plda import Plda

MEAN = np.array([1.0, -2.0, 0.5])
WITHIN = np.array([[2.0, 0.6, 0.0], [0.6, 1.0, -0.3], [0.0, -0.3, 1.5]])
BETWEEN = np.array([[3.0, -1.0, 0.4], [-1.0, 1.5, 0.0], [0.4, 0.0, 0.8]])


@pytest.fixture(scope="module")
def plda():
    """Fit to classes of 1 to 4 vectors, whose sample means overestimate `BETWEEN`."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(20_000), rng.integers(1, 5, 20_000))
    class_means = rng.multivariate_normal(MEAN, BETWEEN, 20_000)
    vectors = class_means[labels] + rng.multivariate_normal(np.zeros(3), WITHIN, len(labels))
    return Plda.fit(vectors, labels.astype(str), iteration_count=20)


def compute_covariances(plda):
    inverse = np.linalg.inv(plda.transform)
    return inverse.T @ inverse, inverse.T @ np.diag(plda.between) @ inverse


def test_fit_recovers_the_generating_model(plda):
    within, between = compute_covariances(plda)
    assert plda.mean == pytest.approx(MEAN, abs=0.04)
    assert within == pytest.approx(WITHIN, abs=0.05)
    assert between == pytest.approx(BETWEEN, abs=0.1)


def test_scores_are_ratios_of_joint_gaussian_densities(plda):
    within, between = compute_covariances(plda)
    total, mean = within + between, np.tile(plda.mean, 2)
    same_class = multivariate_normal(mean, np.block([[total, between], [between, total]]))
    different_class = multivariate_normal(mean, np.kron(np.eye(2), total))
    vectors = np.random.default_rng(1).normal(0, 2, (5, 3))
    pairs = np.array([[np.append(a, b) for b in vectors] for a in vectors])
    assert plda.score_pairs(vectors).matrix() == pytest.approx(
        same_class.logpdf(pairs) - different_class.logpdf(pairs)
    )


def test_fewer_vectors_than_dimensions_still_give_finite_scores():
    vectors = np.random.default_rng(2).normal(size=(6, 20))
    assert np.isfinite(Plda.fit(vectors, [0, 0, 0, 1, 1, 1]).score_pairs(vectors).matrix()).all()


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2], [0, 1]])
def test_fit_rejects_degenerate_labels(labels):
    with pytest.raises(ValueError, match="two classes or more"):
        Plda.fit(np.eye(3), labels)
