"""Steps 3 and 5: windows over the speech stream, and k-medoids on their PLDA scores."""

from typing import NamedTuple

import numpy as np

from duologue.diarization.ivector.plda import PairScores
from duologue.diarization.ivector.viterbi import Regions

_MAX_ITERATIONS = 50  # PLDA scores are not a metric, so the medoids may cycle.


class Clusters(NamedTuple):
    """A clustering of windows."""

    medoids: np.ndarray  # The index of each cluster's medoid window.
    labels: np.ndarray  # Each window's cluster.
    medoid_scores: np.ndarray  # Each window's score with its cluster's medoid.


def build_windows(frame_count: int, length: int, overlap: int) -> np.ndarray:
    """Return (start, end) rows of equal length that cover the frames; the last overlaps more."""
    length = min(length, frame_count)
    last_start = frame_count - length
    starts = np.append(np.arange(0, last_start, max(length - overlap, 1)), last_start)
    return np.column_stack([starts, starts + length])


def cluster_k_medoids(scores: PairScores, cluster_count: int, *, restart_count: int) -> Clusters:
    """Return the best of `restart_count` runs from random medoids, drawn with a fixed seed."""
    rng, window_count = np.random.default_rng(0), len(scores.left)
    cluster_count = min(cluster_count, window_count)
    candidates = (
        _refine_medoids(scores, rng.choice(window_count, cluster_count, replace=False))
        for _ in range(restart_count)
    )
    return max(candidates, key=lambda clusters: _score_clustering(scores, clusters))


def _score_clustering(scores: PairScores, clusters: Clusters) -> float:
    """Sum each window's mean score within its cluster. Sums of sums would favor equal sizes."""
    neighbor_counts = np.bincount(clusters.labels)[clusters.labels] - 1
    return np.sum(_sum_cluster_scores(scores, clusters) / np.maximum(neighbor_counts, 1))


def _refine_medoids(scores: PairScores, medoids: np.ndarray) -> Clusters:
    for _ in range(_MAX_ITERATIONS):
        medoid_scores = scores.left @ scores.right[medoids].T
        labels = medoid_scores.argmax(axis=1)
        labels[medoids] = np.arange(len(medoids))  # No cluster may become empty.
        clusters = Clusters(medoids, labels, medoid_scores[np.arange(len(labels)), labels])
        is_member = labels == np.arange(len(medoids))[:, None]
        medoids = np.where(is_member, _sum_cluster_scores(scores, clusters), -np.inf).argmax(axis=1)
        if np.array_equal(medoids, clusters.medoids):
            break
    return clusters


def _sum_cluster_scores(scores: PairScores, clusters: Clusters) -> np.ndarray:
    """Return each window's summed score with the other members of its cluster."""
    sums = (clusters.labels == np.arange(len(clusters.medoids))[:, None]) @ scores.right
    return np.vecdot(scores.left, sums[clusters.labels] - scores.right)


def assign_frames(windows: np.ndarray, clusters: Clusters) -> Regions:
    """Give each frame its window's cluster; in an overlap, the higher medoid score wins."""
    labels = np.empty(windows[-1, 1], np.intp)
    for index in np.argsort(clusters.medoid_scores, kind="stable"):
        labels[slice(*windows[index])] = clusters.labels[index]
    return Regions.from_labels(labels)
