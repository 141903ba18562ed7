"""Within-class covariance normalization (WCCN) of speaker embeddings."""

import numpy as np

from duologue.features.mel import Floats


def fit_wccn(embeddings: Floats, labels: np.ndarray, floor: float) -> Floats:
    """Return the matrix, shape (dim, dim), that whitens the variation within a speaker.

    Args:
        embeddings: Shape (count, dim); rows are multiplied by the result.
        labels: Each row's speaker.
        floor: Added to each variance, as a fraction of their mean.
    """
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), embeddings.shape[1]))
    np.add.at(sums, classes, embeddings)
    residuals = embeddings - (sums / counts[:, None])[classes]
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    return (axes / np.sqrt(variances / variances.mean() + floor)).astype(np.float32)
