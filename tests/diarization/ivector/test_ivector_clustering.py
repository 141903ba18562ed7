import numpy as np
import pytest

from duologue.diarization.ivector.clustering import (
    Clusters,
    assign_frames,
    build_windows,
    cluster_k_medoids,
)
from duologue.diarization.ivector.plda import Plda


@pytest.mark.parametrize(
    ("frame_count", "expected"),
    [
        (200, [[0, 200]]),
        (500, [[0, 500]]),
        (950, [[0, 500], [450, 950]]),
        (1000, [[0, 500], [450, 950], [500, 1000]]),
    ],
)
def test_windows_are_equal_and_cover_the_stream(frame_count, expected):
    assert build_windows(frame_count, 500, 50).tolist() == expected


@pytest.mark.parametrize("cluster_count", [1, 2, 3])
def test_k_medoids_finds_the_classes_and_stops_at_the_papers_fixed_point(cluster_count):
    rng = np.random.default_rng(cluster_count)
    true_labels = np.arange(40) % cluster_count
    vectors = rng.normal(0, 4, (cluster_count, 10))[true_labels] + rng.normal(size=(40, 10))
    scores = Plda(np.zeros(10), np.eye(10), np.full(10, 16.0)).score_pairs(vectors)
    clusters, matrix = cluster_k_medoids(scores, cluster_count, restart_count=20), scores.matrix()

    assert len(set(zip(true_labels, clusters.labels, strict=True))) == cluster_count
    assert np.array_equal(clusters.labels, matrix[:, clusters.medoids].argmax(axis=1))
    for label, medoid in enumerate(clusters.medoids):
        members = np.flatnonzero(clusters.labels == label)
        assert medoid == max(members, key=lambda i: sum(matrix[i, j] for j in members if j != i))


def test_cluster_count_is_at_most_window_count():
    scores = Plda(np.zeros(2), np.eye(2), np.ones(2)).score_pairs(np.ones((2, 2)))
    assert sorted(cluster_k_medoids(scores, 5, restart_count=3).labels) == [0, 1]


def test_overlap_is_assigned_to_the_higher_medoid_score():
    windows = np.array([[0, 10], [8, 18], [16, 26]])
    clusters = Clusters(np.array([0, 1]), np.array([0, 1, 0]), medoid_scores=np.array([3, 2, 1]))
    regions = assign_frames(windows, clusters)
    assert (regions.boundaries.tolist(), regions.states.tolist()) == ([0, 10, 18, 26], [0, 1, 0])
