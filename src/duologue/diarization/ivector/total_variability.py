"""The total variability model, which extracts i-vectors.

A segment's GMM means are the UBM's plus `t_matrix @ w`, in units of the UBM's standard deviations,
with w ~ N(0, I). The i-vector is the posterior mean of w.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import batched
from typing import Self

import numpy as np

from duologue.diarization.ivector.gmm import Gmm
from duologue.features.mel import Floats

_BATCH_SIZE = 64  # Segments or components per batch; it bounds every temporary array.


@dataclass(frozen=True, eq=False)
class TotalVariability:
    """A universal background model and a T matrix of shape (component_count, dim, rank)."""

    ubm: Gmm
    t_matrix: Floats

    @classmethod
    def initialize_randomly(cls, ubm: Gmm, rank: int, rng: np.random.Generator) -> Self:
        """Return an initial model for `refit`."""
        shape = (*ubm.means.shape, rank)
        return cls(ubm, rng.standard_normal(shape, np.float32) * (0.1 / rank**0.5))

    @property
    def rank(self) -> int:
        """The dimension of an i-vector."""
        return self.t_matrix.shape[2]

    def extract_ivectors(self, segments: Iterable[Floats]) -> Floats:
        """Return the i-vectors (segment_count, rank) of `segments`, each (frame_count, dim)."""
        ivectors = [np.empty((0, self.rank), np.float32)]
        for counts, centered_sums in self._accumulate_statistics(segments):
            precisions, linear_terms = self._compute_posteriors(counts, centered_sums)
            ivectors.append(np.linalg.solve(precisions, linear_terms[..., None])[..., 0])
        return np.concatenate(ivectors)

    def refit(self, segments: Iterable[Floats]) -> Self:
        """Run one EM iteration on `segments`, each (frame_count, dim), in constant memory."""
        component_count, dim, rank = self.t_matrix.shape
        weighted_moments = np.zeros_like(self._gram_matrices)
        correlations = np.zeros((component_count * dim, rank))
        total_moment, segment_count = np.zeros(weighted_moments.shape[1]), 0
        for counts, centered_sums in self._accumulate_statistics(segments):
            precisions, linear_terms = self._compute_posteriors(counts, centered_sums)
            covariances = np.linalg.inv(precisions)
            ivectors = covariances @ linear_terms[..., None]
            moments = _pack_symmetric(covariances + ivectors * ivectors.mT)
            for batch in _slice_batches(component_count):
                weighted_moments[batch] += counts[:, batch].T @ moments
            correlations += centered_sums.T @ ivectors[..., 0]
            total_moment += moments.sum(axis=0)
            segment_count += len(counts)
        # Minimum divergence: rescale so that the i-vectors' second moment is the prior's.
        rescaling = np.linalg.cholesky(_unpack_symmetric(total_moment / segment_count, rank))
        t_matrix = np.empty_like(self.t_matrix)
        for batch in _slice_batches(component_count):
            # The ridge sets the rows of a component without frames to zero.
            normal_matrices = _unpack_symmetric(weighted_moments[batch], rank) + 1e-3 * np.eye(rank)
            targets = correlations.reshape(t_matrix.shape)[batch]
            t_matrix[batch] = np.linalg.solve(normal_matrices, targets.mT).mT @ rescaling
        return type(self)(self.ubm, t_matrix)

    def _accumulate_statistics(self, segments: Iterable[Floats]) -> Iterator[tuple[Floats, Floats]]:
        """Yield counts (batch, component_count) and whitened sums (batch, supervector_dim)."""
        all_statistics = map(self.ubm.accumulate_statistics, segments)
        for batch in batched(all_statistics, _BATCH_SIZE, strict=False):
            counts = np.array([statistics.counts for statistics in batch], np.float32)
            sums = np.array([statistics.sums for statistics in batch])
            centered = (sums - counts[..., None] * self.ubm.means) / np.sqrt(self.ubm.variances)
            yield counts, centered.reshape(len(batch), -1).astype(np.float32)

    def _compute_posteriors(self, counts: Floats, centered_sums: Floats) -> tuple[Floats, Floats]:
        """Return each segment's posterior precision of w, and that precision times the mean."""
        precisions = _unpack_symmetric(counts @ self._gram_matrices, self.rank)
        precisions += np.eye(self.rank, dtype=np.float32)
        return precisions, centered_sums @ self.t_matrix.reshape(-1, self.rank)

    @cached_property
    def _gram_matrices(self) -> Floats:
        """Each component's packed TᵀT: the precision that one of its frames contributes."""
        packed = np.empty((len(self.t_matrix), self.rank * (self.rank + 1) // 2), np.float32)
        for batch in _slice_batches(len(packed)):
            packed[batch] = _pack_symmetric(self.t_matrix[batch].mT @ self.t_matrix[batch])
        return packed


def _slice_batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE)]


@cache
def _build_triangle_indices(rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices that pack a flattened matrix, and those that unpack it."""
    rows, columns = np.triu_indices(rank)
    unpack_indices = np.empty((rank, rank), np.intp)
    unpack_indices[rows, columns] = unpack_indices[columns, rows] = np.arange(len(rows))
    return rows * rank + columns, unpack_indices


def _pack_symmetric(matrices: np.ndarray) -> np.ndarray:
    """Keep the upper triangles, which halves both memory and arithmetic."""
    pack_indices, _ = _build_triangle_indices(matrices.shape[1])
    return matrices.reshape(len(matrices), -1).take(pack_indices, axis=1)


def _unpack_symmetric(triangles: np.ndarray, rank: int) -> np.ndarray:
    _, unpack_indices = _build_triangle_indices(rank)
    return triangles.take(unpack_indices, axis=-1)
