"""Operations on embedding vectors."""

import numpy as np

_MAX_UNBLOCKED_DIM = 32
_BATCH_RANGE_COUNT = 256  # Bounds the temporary copy of the rows.


def normalize_length(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors` to unit L2 norm along the last axis; a zero vector stays zero."""
    return vectors / np.maximum(compute_norms(vectors), 1e-12)[..., None]


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the L2 norms along the last axis, with less overhead than `np.linalg.norm`."""
    return np.sqrt(np.vecdot(vectors, vectors))


def sum_row_ranges(vectors: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the sum of `vectors[start : start + length]` for each of some short ranges.

    For wide rows this is several times as fast as `np.add.reduceat`.
    """
    offsets = np.arange(lengths.max())
    weights = (offsets < lengths[:, None]).astype(vectors.dtype)
    sums = np.empty((len(starts), vectors.shape[1]), vectors.dtype)
    for first in range(0, len(starts), _BATCH_RANGE_COUNT):
        batch = slice(first, first + _BATCH_RANGE_COUNT)
        rows = vectors.take(starts[batch, None] + offsets, axis=0, mode="clip")
        np.vecmat(weights[batch], rows, out=sums[batch])
    return sums


def compute_whitening_matrix(covariance: np.ndarray) -> np.ndarray:
    """Return the upper triangular `W` for which `W.T @ covariance @ W` is the identity.

    `W` is the inverse of the Cholesky factor. NumPy has no triangular inverse, and its general one
    is slow, so a large matrix is split into blocks.
    """
    if len(covariance) <= _MAX_UNBLOCKED_DIM:
        return np.linalg.inv(np.linalg.cholesky(covariance)).T
    head, tail = slice(len(covariance) // 2), slice(len(covariance) // 2, None)
    result = np.zeros_like(covariance)
    result[head, head] = compute_whitening_matrix(covariance[head, head])
    cross = covariance[tail, head] @ result[head, head]
    result[tail, tail] = compute_whitening_matrix(covariance[tail, tail] - cross @ cross.T)
    result[head, tail] = -result[head, head] @ (cross.T @ result[tail, tail])
    return result
