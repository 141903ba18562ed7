"""Speaker posteriors per output frame, from an HMM whose speaker models are fitted to the call."""

from typing import NamedTuple

import numpy as np

from duologue.diarization.neural.clustering import encode_one_hot
from duologue.diarization.neural.config import ResegmentationConfig
from duologue.diarization.neural.embedding import SpeechEmbeddings
from duologue.diarization.neural.forward_backward import compute_state_posteriors
from duologue.features.mel import Floats
from duologue.features.vectors import compute_whitening_matrix

_BATCH_ROW_COUNT = 2048  # Bounds the temporary arrays, which would be as large as the embeddings.


class Resegmentation(NamedTuple):
    """Both arrays have a row per row of `SpeechEmbeddings` and a column per speaker."""

    posteriors: Floats
    log_likelihoods: Floats


def estimate_precision(
    speech: SpeechEmbeddings, expected_sums: Floats, prior_segment_count: float
) -> Floats:
    """Return the inverse within-speaker covariance, given each segment's sum under its speaker."""
    residuals = speech.segment_embeddings - expected_sums
    covariance = residuals.T @ residuals / len(speech.frame_embeddings)
    data_weight = len(residuals) / (len(residuals) + prior_segment_count)
    mean_variance = covariance.trace() / len(covariance) + 1e-3
    covariance *= data_weight
    covariance.flat[:: len(covariance) + 1] += (1 - data_weight) * mean_variance
    whitening = compute_whitening_matrix(covariance)
    return whitening @ whitening.T


def _compute_log_likelihoods(
    speech: SpeechEmbeddings, posteriors: Floats, prior_segment_count: float
) -> Floats:
    """Return Gaussian scores under each speaker's mean and the call's within-speaker covariance.

    The means are leave-one-segment-out, so that a wrong label does not reinforce itself.
    """
    embeddings, segment_sums = speech.frame_embeddings, speech.segment_embeddings
    segment_counts = np.add.reduceat(posteriors, speech.segment_starts)  # (segment, speaker)
    speaker_counts = segment_counts.sum(axis=0) + 1e-3
    speaker_sums = posteriors.T @ embeddings
    means = speaker_sums / speaker_counts[:, None]
    precision = estimate_precision(speech, segment_counts @ means, prior_segment_count)

    fractions = segment_counts / speech.segment_lengths[:, None].astype(np.float32)
    remaining_counts = speaker_counts - segment_counts + 1  # A prior of one frame at the origin.
    segment_terms, speaker_terms = segment_sums @ precision, speaker_sums @ precision
    quadratic_terms = (
        np.vecdot(speaker_terms, speaker_sums)
        - 2 * fractions * (segment_terms @ speaker_sums.T)
        + fractions**2 * np.vecdot(segment_terms, segment_sums)[:, None]
    ) / remaining_counts**2
    segment_indexes = np.repeat(np.arange(len(segment_counts)), speech.segment_lengths)
    scores = embeddings @ speaker_terms.T
    for start in range(0, len(scores), _BATCH_ROW_COUNT):
        rows = slice(start, start + _BATCH_ROW_COUNT)
        indexes = segment_indexes[rows]
        self_terms = np.vecdot(embeddings[rows], segment_terms.take(indexes, axis=0))
        scores[rows] -= fractions.take(indexes, axis=0) * self_terms[:, None]
    scores /= remaining_counts.take(segment_indexes, axis=0)
    return scores - quadratic_terms.take(segment_indexes, axis=0) / 2


def resegment_speech(
    speech: SpeechEmbeddings, labels: np.ndarray, config: ResegmentationConfig
) -> Resegmentation:
    """Refine `labels`, one per segment, stopping before a speaker would lose all speech."""
    posteriors = np.repeat(encode_one_hot(labels), speech.segment_lengths, axis=0)
    scores = np.zeros_like(posteriors)
    switch_probabilities = np.take(config.switch_probabilities, speech.pause_lengths, mode="clip")
    for _ in range(config.iteration_count if labels.any() else 0):
        log_likelihoods = _compute_log_likelihoods(speech, posteriors, config.prior_segment_count)
        scores = config.acoustic_scale * log_likelihoods
        new_posteriors = compute_state_posteriors(scores, switch_probabilities)
        if (new_posteriors > 0.5).sum(axis=0).min() < config.min_speaker_output_frames:
            break
        posteriors = new_posteriors
    return Resegmentation(posteriors, scores)
