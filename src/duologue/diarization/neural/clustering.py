"""Divisive clustering of segments, for every plausible speaker count.

Clusters are bisected until they clearly outnumber the speakers. Each clustering is kept, with the
log odds that its two most similar clusters are different speakers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from duologue.diarization.neural.classifier import Classifier
from duologue.diarization.neural.config import ClusteringConfig
from duologue.diarization.neural.embedding import ENVELOPE_LEVEL_UNIT, SpeechEmbeddings
from duologue.features.masks import Mask
from duologue.features.mel import Floats
from duologue.features.vectors import (
    compute_norms,
    compute_whitening_matrix,
    normalize_length,
    sum_row_ranges,
)

_MAX_OUTPUT_FRAMES = 600  # The pair features of size saturate here.


class Clustering(NamedTuple):
    """A label per segment, and the log odds that `closest_pair` are different speakers.

    `pair_features` is the result of `compute_pair_features`, or None for a single cluster.
    """

    labels: np.ndarray
    split_log_odds: float
    closest_pair: tuple[int, int]
    pair_features: np.ndarray | None = None


class WhitenedSegments(NamedTuple):
    """Sums per segment: whitened embeddings and envelopes, and the mean of the envelope's bins."""

    embeddings: Floats
    envelopes: Floats
    levels: np.ndarray


class _Bisection(NamedTuple):
    gain: float
    new_cluster_mask: Mask


def encode_one_hot(labels: np.ndarray) -> Floats:
    """Return shape (len(labels), labels.max() + 1)."""
    return np.eye(labels.max() + 1, dtype=np.float32)[labels]


def _compute_whitened_sums(
    speech: SpeechEmbeddings,
    vectors: Floats,
    sums: Floats,
    prior_count: float,
    config: ClusteringConfig,
) -> Floats:
    """Whiten `sums`, the sums of `vectors` per segment, by the within-speaker covariance.

    The covariance is estimated without labels, from the differences between contiguous segments
    and between the halves of a segment. Its isotropic prior weighs `prior_count` differences.
    """
    lengths = speech.segment_lengths[:, None].astype(np.float32)
    between = np.diff(sums / lengths, axis=0) / np.sqrt(1 / lengths[1:] + 1 / lengths[:-1])

    is_long = speech.segment_lengths >= config.min_halved_output_frames
    first_halves = sum_row_ranges(vectors, speech.segment_starts, speech.segment_lengths // 2)
    lengths, first_halves = lengths[is_long], first_halves[is_long]
    first_means = first_halves / (lengths // 2)
    second_means = (sums[is_long] - first_halves) / (lengths - lengths // 2)
    within = (first_means - second_means) * np.sqrt(lengths) / 2

    differences = np.concatenate([between[speech.is_contiguous], within])
    scatter = differences.T @ differences
    mean_variance = scatter.trace() / len(scatter) / max(len(differences), 1) + 1e-6
    scatter.flat[:: len(scatter) + 1] += prior_count * mean_variance
    return sums @ compute_whitening_matrix(scatter / (len(differences) + prior_count))


def whiten_segments(speech: SpeechEmbeddings, config: ClusteringConfig) -> WhitenedSegments:
    """Whiten by the variation within this call's speakers."""
    embeddings, envelopes = speech.frame_embeddings, speech.spectral_envelopes
    envelope_sums = np.add.reduceat(envelopes, speech.segment_starts)
    return WhitenedSegments(
        _compute_whitened_sums(
            speech, embeddings, speech.segment_embeddings, config.embedding_prior_count, config
        ),
        _compute_whitened_sums(
            speech, envelopes, envelope_sums, config.envelope_prior_count, config
        ),
        envelope_sums.mean(axis=1) / ENVELOPE_LEVEL_UNIT,
    )


def _find_best_bisection(sums: Floats, config: ClusteringConfig) -> _Bisection:
    """Run spherical 2-means from several seeds at once and return the best result."""
    total = sums.sum(axis=0)
    norms, total_norm = compute_norms(sums) + 1e-12, compute_norms(total) + 1e-12
    largest = (-norms).argsort()[: len(sums) // 2 + 1]
    outliers_first = largest[(sums @ total / norms)[largest].argsort()]
    # Seeds are densest among the outliers, where a speaker with little speech would be.
    step = config.max_seed_quantile_root / max(config.restart_count - 1, 1)
    quantiles = (np.arange(config.restart_count) * step) ** 2
    seeds = outliers_first[(quantiles * len(outliers_first)).astype(int)]
    normals = sums[seeds] / norms[seeds, None] - config.initial_centroid_weight / total_norm * total
    centroids = np.empty((2, *normals.shape), np.float32)
    previous_masks = b""
    for _ in range(config.bisection_iteration_count + 1):
        masks = normals @ sums.T > 0
        if masks.tobytes() == previous_masks:
            break
        previous_masks = masks.tobytes()
        np.matmul(masks.astype(np.float32), sums, out=centroids[0])
        np.subtract(total, centroids[0], out=centroids[1])
        centroid_norms = compute_norms(centroids)
        centroids /= centroid_norms[..., None] + 1e-12
        normals = centroids[0] - centroids[1]
    objectives = centroid_norms[0] + centroid_norms[1]
    best_index = objectives.argmax()
    best_mask = masks[best_index]
    if np.count_nonzero(best_mask) in (0, len(sums)):
        best_mask = np.arange(len(sums)) == outliers_first[0]
    return _Bisection(float(objectives[best_index] - total_norm), best_mask)


def _refine_kmeans(sums: Floats, labels: np.ndarray, iteration_count: int) -> np.ndarray:
    """Run spherical k-means from `labels`, stopping before a cluster would become empty."""
    for _ in range(iteration_count):
        centroids = normalize_length(encode_one_hot(labels).T @ sums)
        new_labels = (sums @ centroids.T).argmax(axis=1)
        is_converged = (new_labels == labels).all()
        if is_converged or not np.bincount(new_labels, minlength=len(centroids)).all():
            break
        labels = new_labels
    return labels


def _bisect_clusters(sums: Floats, config: ClusteringConfig) -> Iterator[np.ndarray]:
    """Yield labels for 2, 3, ... clusters, each time bisecting the one with the largest gain."""
    labels = np.zeros(len(sums), np.intp)
    bisections: dict[int, _Bisection] = {}
    for new_label in range(1, len(sums)):
        for label in np.flatnonzero(np.bincount(labels) > 1).tolist():
            if label not in bisections:
                bisections[label] = _find_best_bisection(sums[labels == label], config)
        best_label = max(bisections, key=lambda label: bisections[label].gain)
        members = np.flatnonzero(labels == best_label)
        labels[members[bisections.pop(best_label).new_cluster_mask]] = new_label
        yield labels.copy()


def _compare_centroids(
    sums: Floats, membership: Floats, frame_counts: np.ndarray, config: ClusteringConfig
) -> list[np.ndarray]:
    """Return each pair's noise-corrected cosine similarity, and its smaller centroid norm."""
    totals = membership.T @ sums
    products = totals @ totals.T
    energies = np.maximum(products.diagonal(), 1e-9)
    # The fraction of a centroid's energy that its segments share; the rest is their noise.
    noise_energies = membership.T @ np.vecdot(sums, sums)
    signal_fractions = np.maximum(1 - noise_energies / energies, config.min_signal_fraction)
    signal_norms = np.sqrt(energies * signal_fractions)
    centroid_norms = np.sqrt(energies) / frame_counts
    return [
        products / (signal_norms[:, None] * signal_norms),
        np.minimum.outer(centroid_norms, centroid_norms),
    ]


def _compute_distances(means: np.ndarray) -> np.ndarray:
    return compute_norms(means[:, None] - means)


def _describe_separation(
    speech: SpeechEmbeddings,
    whitened: WhitenedSegments,
    membership: Floats,
    frame_counts: np.ndarray,
) -> list[np.ndarray]:
    """Return each pair's separation in voice, channel, level and time, and its amount of speech."""
    lengths = speech.segment_lengths.astype(np.float32)
    weights = membership.T / frame_counts[:, None].astype(np.float32)
    means, envelope_means = weights @ whitened.embeddings, weights @ whitened.envelopes
    # The two clusters' squared distance over their segments' variance along that direction.
    projections = whitened.embeddings @ means.T / lengths[:, None] - membership @ (means @ means.T)
    differences = projections - np.vecdot(projections, membership)[:, None]
    scatter = membership.T @ (differences**2 * lengths[:, None])
    distances = _compute_distances(means) + 1e-3
    variances = (scatter + scatter.T) / np.add.outer(frame_counts, frame_counts) / distances**2
    centroids = normalize_length(means)
    times = speech.frame_indexes[speech.segment_starts].astype(np.float32)
    mean_times = weights @ (times * lengths)
    time_spreads = np.sqrt(weights @ ((times - membership @ mean_times) ** 2 * lengths)) + 25
    levels = weights @ whitened.levels
    segment_counts = membership.sum(axis=0)
    mean_lengths = frame_counts / segment_counts
    similarities, log_distances = centroids @ centroids.T, np.log(distances)
    return [
        similarities,
        log_distances,
        np.log(distances / np.sqrt(variances + 1e-2)),
        np.log(_compute_distances(envelope_means) + 0.1),
        np.tanh(np.abs(np.subtract.outer(levels, levels))),
        np.tanh(
            np.abs(np.subtract.outer(mean_times, mean_times))
            / np.add.outer(time_spreads, time_spreads)
            / 2
        ),
        1 / np.minimum.outer(segment_counts, segment_counts),
        np.log(np.minimum.outer(mean_lengths, mean_lengths)),
        np.log(np.minimum(np.maximum.outer(frame_counts, frame_counts), _MAX_OUTPUT_FRAMES)),
        np.log(np.minimum(np.minimum.outer(frame_counts, frame_counts), _MAX_OUTPUT_FRAMES)),
        # The call's most distant pair shows how much its channel lets voices differ.
        log_distances.max() - log_distances,
        np.full_like(distances, similarities.min()),
        np.full_like(distances, np.log(len(distances))),
    ]


def compute_pair_features(
    speech: SpeechEmbeddings,
    whitened: WhitenedSegments,
    labels: np.ndarray,
    config: ClusteringConfig,
) -> np.ndarray:
    """Return the pair classifier's input, shape (cluster_count, cluster_count, feature_count)."""
    membership = encode_one_hot(labels)
    frame_counts = speech.segment_lengths @ membership
    # Different speakers alternate, mostly at pauses. Two clusters of one speaker alternate within
    # contiguous speech at chance rate, or almost never, as after a change of room.
    previous, following = membership[:-1], membership[1:]
    transitions = previous.T @ following
    contiguous_transitions = previous[speech.is_contiguous].T @ following[speech.is_contiguous]
    changes = contiguous_transitions + contiguous_transitions.T
    self_transitions = contiguous_transitions.diagonal()
    endpoint_counts = 2 * self_transitions[:, None] + changes
    transition_counts = changes + np.add.outer(self_transitions, self_transitions)
    expected_changes = endpoint_counts * endpoint_counts.T / np.maximum(2 * transition_counts, 1)
    min_frame_counts = np.minimum.outer(frame_counts, frame_counts)
    features = [
        *_compare_centroids(speech.segment_embeddings, membership, frame_counts, config),
        *_compare_centroids(speech.projected_embeddings, membership, frame_counts, config),
        np.minimum(min_frame_counts, config.max_cluster_output_frames) ** -0.5,
        (changes + 1) / (expected_changes + 2),
        np.log1p(np.minimum(transitions + transitions.T, config.max_speaker_changes)),
        min_frame_counts / np.add.outer(frame_counts, frame_counts),
        np.ones_like(changes),
        *_describe_separation(speech, whitened, membership, frame_counts),
    ]
    return np.array(features).transpose(1, 2, 0)


def compute_clusterings(
    speech: SpeechEmbeddings,
    pair_classifier: Classifier,
    config: ClusteringConfig,
    min_speakers: int = 1,
) -> list[Clustering]:
    """Return the candidate clusterings; the one at index `k` has `k + 1` clusters.

    There are more than `min_speakers` candidates if there are enough segments.
    """
    whitened = whiten_segments(speech, config)
    # The embedder is trained to ignore the channel, but within a call the channel is evidence too.
    sums = np.hstack([whitened.embeddings, config.envelope_weight * whitened.envelopes])

    def score_clustering(labels: np.ndarray) -> Clustering:
        features = compute_pair_features(speech, whitened, labels, config)
        log_odds = pair_classifier.compute_log_odds(features)
        log_odds[np.tri(len(log_odds), dtype=bool)] = np.inf
        closest_pair = divmod(int(log_odds.argmin()), len(log_odds))
        return Clustering(labels, float(log_odds.min()), closest_pair, features)

    candidates = [Clustering(np.zeros(len(sums), np.intp), np.inf, (0, 0))]
    for labels in _bisect_clusters(sums, config):
        candidates.append(
            score_clustering(_refine_kmeans(sums, labels, config.kmeans_iteration_count))
        )
        is_oversplit = len(candidates) > config.max_search_cluster_count or all(
            candidate.split_log_odds <= 0 for candidate in candidates[-2:]
        )
        is_complete = is_oversplit and len(candidates) > config.min_search_cluster_count
        if config.conclusive_log_odds is not None:
            is_complete |= candidates[-1].split_log_odds < config.conclusive_log_odds
        if is_complete and len(candidates) > min_speakers:
            break
    # An early bisection may have isolated a cough or split one speaker; merging can undo that.
    for index in range(len(candidates) - 2, 0, -1):
        finer = candidates[index + 1]
        kept_label, removed_label = finer.closest_pair
        renumbered = finer.labels - (finer.labels > removed_label)
        labels = np.where(finer.labels == removed_label, kept_label, renumbered)
        labels = _refine_kmeans(sums, labels, config.kmeans_iteration_count)
        label_pairs = set(zip(labels.tolist(), candidates[index].labels.tolist(), strict=True))
        if len(label_pairs) == index + 1:
            continue  # The same partition has the same log odds.
        merged = score_clustering(labels)
        min_log_odds = candidates[index].split_log_odds + config.min_merge_log_odds_gain
        if merged.split_log_odds > min_log_odds:
            candidates[index] = merged
    return candidates
