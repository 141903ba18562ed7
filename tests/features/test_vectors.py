import numpy as np
import pytest

from duologue.features.vectors import compute_whitening_matrix, sum_row_ranges


@pytest.mark.parametrize("dim", [1, 16, 33, 128])
def test_whitening_matrix_is_the_inverse_cholesky_factor(dim):
    vectors = np.random.default_rng(dim).normal(size=(3 * dim, dim)).astype(np.float32)
    covariance = vectors.T @ vectors / len(vectors)
    expected = np.linalg.inv(np.linalg.cholesky(covariance.astype(np.float64))).T
    assert np.allclose(compute_whitening_matrix(covariance), expected, atol=1e-4)


@pytest.mark.parametrize("max_length", [0, 1, 17])
def test_row_range_sums_match_slices(max_length):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 5)).astype(np.float32)
    starts = rng.integers(100, size=600)
    lengths = np.minimum(rng.integers(max_length + 1, size=600), 100 - starts)
    expected = [vectors[start:][:n].sum(axis=0) for start, n in zip(starts, lengths, strict=True)]
    assert np.allclose(sum_row_ranges(vectors, starts, lengths), expected, atol=1e-5)
