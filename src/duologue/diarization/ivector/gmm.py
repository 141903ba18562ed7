"""Gaussian mixture models with diagonal covariances."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from duologue.features.mel import Floats

VARIANCE_FLOOR = 1e-3  # Digital silence has no variance; the floor keeps likelihoods finite.
_CHUNK_ELEMENT_COUNT = 1 << 17  # Fits in the CPU cache.
_ITERATIONS_PER_SPLIT = 4


class Statistics(NamedTuple):
    """Baum-Welch statistics of order 0, 1 and 2."""

    counts: np.ndarray  # (component_count,)
    sums: np.ndarray  # (component_count, dim)
    squares: np.ndarray  # (component_count, dim)


@dataclass(frozen=True, eq=False)
class Gmm:
    """`weights` has shape (component_count,); `means` and `variances`, (component_count, dim)."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(
        cls,
        frames: Floats,
        component_count: int,
        rng: np.random.Generator,
        *,
        iteration_count: int = 10,
    ) -> Self:
        """Split one Gaussian until there are `component_count`, then run EM.

        Args:
            frames: Shape (frame_count, dim).
            component_count: The size of the mixture.
            rng: Draws the direction of each split.
            iteration_count: EM iterations after the last split.

        Raises:
            ValueError: `frames` is not 2-D or has fewer than `component_count` rows.
        """
        if frames.ndim != 2 or len(frames) < component_count:
            raise ValueError(
                f"frames is {frames.shape}; need (frame_count >= {component_count}, dim)"
            )
        variance = np.maximum(frames.var(axis=0, dtype=float), VARIANCE_FLOOR)
        gmm = cls(np.ones(1), frames.mean(axis=0, dtype=float)[None], variance[None])
        while missing_count := component_count - len(gmm.weights):
            gmm = gmm._split_components(missing_count, rng)
            gmm = gmm.refit(frames, iteration_count=_ITERATIONS_PER_SPLIT)
        return gmm.refit(frames, iteration_count=iteration_count)

    def refit(self, frames: Floats, *, iteration_count: int = 1, relevance: float = 1e-3) -> Self:
        """Run MAP EM on `frames` (frame_count, dim), with this model as the start and the prior.

        `relevance` is the prior's weight in frames per component. The default gives the maximum
        likelihood estimate, except that a component without frames keeps its parameters.
        """
        gmm = self
        for _ in range(iteration_count):
            gmm = self._update_parameters(gmm.accumulate_statistics(frames), relevance)
        return gmm

    def accumulate_statistics(self, frames: Floats) -> Statistics:
        """Run the E step on `frames` of shape (frame_count, dim)."""
        totals = np.zeros(self._coefficients.shape)
        for monomials in _compute_monomials(frames, len(self.weights)):
            joint = self._coefficients @ monomials
            _exponentiate_in_place(joint)
            totals += joint @ (monomials / joint.sum(axis=0)).T
        dim = self.means.shape[1]
        return Statistics(totals[:, 0], totals[:, 1 : 1 + dim], totals[:, 1 + dim :])

    def _update_parameters(self, statistics: Statistics, relevance: float) -> Self:
        """Run the M step, adding `relevance` frames from each of this model's components."""
        counts = (statistics.counts + relevance)[:, None]
        means = (statistics.sums + relevance * self.means) / counts
        squares = (statistics.squares + relevance * (self.variances + self.means**2)) / counts
        variances = np.maximum(squares - means**2, VARIANCE_FLOOR)
        return type(self)(counts[:, 0] / counts.sum(), means, variances)

    def _split_components(self, max_count: int, rng: np.random.Generator) -> Self:
        """Split the `max_count` components of largest weight in two."""
        indices = np.argsort(-self.weights)[:max_count]
        offsets = 0.3 * np.sqrt(self.variances[indices])
        offsets *= rng.choice([-1, 1], offsets.shape)
        weights, means = self.weights.copy(), self.means.copy()
        weights[indices] /= 2
        means[indices] -= offsets
        return type(self)(
            np.concatenate([weights, weights[indices]]),
            np.concatenate([means, self.means[indices] + offsets]),
            np.concatenate([self.variances, self.variances[indices]]),
        )

    @cached_property
    def _coefficients(self) -> Floats:
        """Each component's log weight plus log density, as a linear function of (1, x, x²)."""
        normalizers = np.log(2 * np.pi * self.variances) + self.means**2 / self.variances
        constants = np.log(self.weights) - normalizers.sum(axis=1) / 2
        columns = constants, self.means / self.variances, -0.5 / self.variances
        return np.column_stack(columns).astype(np.float32)


def compute_log_likelihoods(gmms: Sequence[Gmm], frames: Floats) -> Floats:
    """Score `frames` (frame_count, dim) under `gmms` of equal size: (frame_count, gmm_count)."""
    coefficients = np.stack([gmm._coefficients for gmm in gmms])
    chunks = [np.empty((0, len(gmms)), np.float32)]
    for monomials in _compute_monomials(frames, len(gmms) * len(gmms[0].weights)):
        joint = coefficients @ monomials
        maxima = _exponentiate_in_place(joint)
        chunks.append((maxima + np.log(joint.sum(axis=1))).T)
    return np.concatenate(chunks)


def _compute_monomials(frames: Floats, component_count: int) -> Iterator[Floats]:
    """Yield (1, x, x²) in chunks. Time is the last axis, which makes sums over components fast."""
    chunk_length, dim = max(_CHUNK_ELEMENT_COUNT // component_count, 256), frames.shape[1]
    for start in range(0, len(frames), chunk_length):
        chunk = frames[start : start + chunk_length]
        monomials = np.empty((1 + 2 * dim, len(chunk)), np.float32)
        monomials[0] = 1
        monomials[1 : 1 + dim] = chunk.T
        np.square(monomials[1 : 1 + dim], out=monomials[1 + dim :])
        yield monomials


def _exponentiate_in_place(joint: Floats) -> Floats:
    """Set `joint` (..., component_count, frame_count) to exp(joint - max); return the maxima."""
    maxima = joint.max(axis=-2)
    joint -= maxima[..., None, :]
    np.exp(np.maximum(joint, np.float32(-40), out=joint), out=joint)  # Denormals are slow.
    return maxima
