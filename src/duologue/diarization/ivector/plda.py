"""Two-covariance PLDA: a vector is its class's Gaussian mean plus Gaussian noise."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike


class PairScores(NamedTuple):
    """A score matrix in factored form: pair (i, j) scores `left[i] @ right[j]`."""

    left: np.ndarray
    right: np.ndarray

    def matrix(self) -> np.ndarray:
        """Return the full matrix, of shape (vector_count, vector_count)."""
        return self.left @ self.right.T


@dataclass(frozen=True, eq=False)
class Plda:
    """A PLDA model. In the space of `project`, the within-class covariance is the identity.

    Attributes:
        mean: Shape (dim,).
        transform: Shape (dim, dim).
        between: The diagonal of the projected between-class covariance, (dim,), largest first.
    """

    mean: np.ndarray
    transform: np.ndarray
    between: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, labels: ArrayLike, *, iteration_count: int = 10) -> Self:
        """Estimate by EM from `vectors` (vector_count, dim) and their class `labels`.

        Raises:
            ValueError: The shapes disagree, there is one class, or no class has two vectors.
        """
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if vectors.ndim != 2 or len(classes) != len(vectors) or not 2 <= len(sizes) < len(vectors):
            raise ValueError(
                f"vectors is {vectors.shape}, with {len(classes)} labels of {len(sizes)} classes; "
                "need (n, dim), n labels, two classes or more, and a class with two vectors"
            )
        counts = sizes[:, None]
        centroids = np.zeros((len(sizes), vectors.shape[1]))
        np.add.at(centroids, classes, vectors)
        centroids /= counts
        residuals = vectors - centroids[classes]
        scatter = residuals.T @ residuals
        # The ridge keeps `within` invertible when there are fewer vectors than dimensions.
        ridge = (1e-6 * vectors.var(axis=0).mean() + 1e-12) * np.eye(vectors.shape[1])

        mean = centroids.mean(axis=0)
        within = scatter / (len(vectors) - len(sizes))
        between = (centroids - mean).T @ (centroids - mean) / len(sizes)
        for _ in range(iteration_count):
            # E step: the posterior of each class mean, whose covariance is diagonal when projected.
            plda = cls._diagonalize(mean, within + ridge, between)
            inverse = np.linalg.inv(plda.transform)
            variances = plda.between / (1 + counts * plda.between)
            class_means = mean + (counts * variances * plda.project(centroids)) @ inverse
            # M step.
            mean = class_means.mean(axis=0)
            offsets, errors = class_means - mean, centroids - class_means
            between = offsets.T @ offsets + inverse.T * variances.sum(axis=0) @ inverse
            between /= len(sizes)
            within = scatter + errors.T @ (counts * errors)
            within += inverse.T * (sizes @ variances) @ inverse
            within /= len(vectors)
        return cls._diagonalize(mean, within + ridge, between)

    @classmethod
    def _diagonalize(cls, mean: np.ndarray, within: np.ndarray, between: np.ndarray) -> Self:
        whitening = np.linalg.inv(np.linalg.cholesky(within)).T
        variances, rotation = np.linalg.eigh(whitening.T @ between @ whitening)
        return cls(mean, whitening @ rotation[:, ::-1], np.maximum(variances[::-1], 0))

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """Map `vectors` (vector_count, dim) to the space where both covariances are diagonal."""
        return (vectors - self.mean) @ self.transform

    def score_pairs(self, vectors: np.ndarray) -> PairScores:
        """Return the same-class log likelihood ratio of each pair of unprojected `vectors`."""
        projected, between = self.project(vectors), self.between
        cross_weights = between / (1 + 2 * between)
        constant = np.sum(np.log1p(between) - np.log1p(2 * between) / 2)
        biases = (constant - projected**2 @ (cross_weights * between / (1 + between))) / 2
        ones = np.ones(len(projected))
        return PairScores(
            np.column_stack([projected * cross_weights, biases, ones]),
            np.column_stack([projected, ones, biases]),
        )
