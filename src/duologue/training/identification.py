"""Fits the back end of speaker identification: a PLDA, and the upper tail of impostors' scores."""

from collections.abc import Iterator
from itertools import batched, combinations, compress
from statistics import NormalDist

import numpy as np
from scipy.linalg import eigh

from duologue.core.errors import InputError
from duologue.enrollment.scoring import (
    MAX_DURATION_SECONDS,
    ImpostorTail,
    VoiceprintPlda,
    encode_back_end,
)
from duologue.features.vectors import normalize_length
from duologue.training.voiceprints import CALL_GROUP, LabeledVoiceprints

# Real calls have few speakers but are the target domain. These are their shares of the weight.
_CALL_MEAN_WEIGHT, _CALL_COVARIANCE_WEIGHT, _CALL_TAIL_WEIGHT = 0.5, 0.75, 0.5
_SHRINKAGE = 0.5  # The weight of an isotropic prior in each covariance.
_FOLD_COUNT = 5
_MIN_FOLD_SPEAKERS = 4
_ENROLLED_ROW_COUNT = 3
# The tail is extrapolated from these quantiles. Higher ones mostly reflect duplicate speaker ids.
_TAIL_QUANTILES = (0.9, 0.999)
_MIN_SCORE_DEVIATION = 0.1  # Few speakers underestimate it.


def fit_identification(voiceprints: LabeledVoiceprints) -> dict[str, np.ndarray]:
    """Return the model's `identification_` arrays, which contain no individual voiceprint.

    Raises:
        InputError: There are fewer than two held-out speakers.
    """
    if len(set(compress(voiceprints.speaker_ids, voiceprints.is_held_out))) < 2:
        cause = "fewer than two held-out speakers have two sessions, or 4 s of speech"
        raise InputError(cause, hint="hold out more speakers, or more of their speech")
    return encode_back_end(fit_plda(voiceprints), _fit_tail(voiceprints))


def _compute_weights(group_ids: np.ndarray, call_weight: float) -> np.ndarray:
    """Return weights that sum to 1, of which those of `CALL_GROUP` sum to `call_weight`."""
    is_call = group_ids == CALL_GROUP
    counts = np.where(is_call, is_call.sum(), (~is_call).sum())
    weights = np.where(is_call, call_weight, 1 - call_weight) / counts
    return weights / weights.sum()


def _estimate_covariance(deviations: np.ndarray, weights: np.ndarray) -> np.ndarray:
    covariance = weights * deviations.T @ deviations
    prior = (covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance))
    return (1 - _SHRINKAGE) * covariance + _SHRINKAGE * prior


def fit_plda(voiceprints: LabeledVoiceprints) -> VoiceprintPlda:
    """Estimate the covariances within and between speakers, and diagonalize both."""
    vectors, speaker_ids, group_ids, *_ = voiceprints
    mean = _compute_weights(group_ids, _CALL_MEAN_WEIGHT) @ vectors
    centered = normalize_length(vectors - mean)
    _, first_rows, classes = np.unique(speaker_ids, return_index=True, return_inverse=True)
    centroids = np.array([centered[classes == i].mean(axis=0) for i in range(len(first_rows))])
    weights = _compute_weights(group_ids, _CALL_COVARIANCE_WEIGHT)
    speaker_weights = _compute_weights(group_ids[first_rows], _CALL_COVARIANCE_WEIGHT)
    variances, axes = eigh(
        _estimate_covariance(centroids, speaker_weights),
        _estimate_covariance(centered - centroids[classes], weights),
    )
    projection = axes * np.sqrt(variances / (1 + 2 * variances))
    mean_squares = weights @ np.square(centered @ projection)
    bias_weights = variances / (1 + variances) / 2
    mean_bias = mean_squares @ bias_weights / mean_squares.sum()
    return VoiceprintPlda(mean, projection / np.sqrt(mean_squares.sum()), bias_weights, mean_bias)


def _score_impostors(voiceprints: LabeledVoiceprints) -> np.ndarray:
    """Return the score of each row with each enrollment of a held-out speaker.

    A pair is scored by a PLDA that was fitted without the fold of either speaker. The score is NaN
    unless they are different speakers, and of one group if there are any such pairs.
    """
    vectors, speaker_ids, group_ids, *_ = voiceprints
    enrollments, folds = list(_generate_enrollments(voiceprints)), _assign_folds(voiceprints)
    first_rows = np.array([rows[0] for rows in enrollments])
    scores = np.full((len(vectors), len(enrollments)), np.nan)
    for pair in combinations(range(_FOLD_COUNT), 2) if folds.any() else [(0, 0)]:
        is_scored = np.isin(folds, pair)
        plda = fit_plda(voiceprints.select_rows(~is_scored | is_scored.all()))
        centered, columns = plda.center(vectors), np.flatnonzero(is_scored[first_rows])
        centroids = normalize_length(np.array([centered[r].sum(axis=0) for r in enrollments]))
        scores[np.flatnonzero(is_scored)[:, None], columns] = plda.compute_scores(
            centered[is_scored], centroids[columns]
        )
    is_impostor = speaker_ids[:, None] != speaker_ids[first_rows]
    is_matched = is_impostor & (group_ids[:, None] == group_ids[first_rows])
    return np.where(is_matched if is_matched.any() else is_impostor, scores, np.nan)


def _generate_enrollments(voiceprints: LabeledVoiceprints) -> Iterator[list[int]]:
    """Yield the rows of each held-out speaker, `_ENROLLED_ROW_COUNT` at a time."""
    for speaker_id in np.unique(voiceprints.speaker_ids[voiceprints.is_held_out]):
        rows = np.flatnonzero(voiceprints.speaker_ids == speaker_id)
        yield from map(list, batched(rows, _ENROLLED_ROW_COUNT, strict=False))


def _assign_folds(voiceprints: LabeledVoiceprints) -> np.ndarray:
    """Return each row's fold, dividing each group's speakers evenly; one fold if they are few."""
    keys = np.rec.fromarrays(
        [voiceprints.group_ids, voiceprints.is_held_out, voiceprints.speaker_ids]
    )
    speakers, indexes = np.unique(keys, return_inverse=True)
    return indexes % (_FOLD_COUNT if len(speakers) >= _FOLD_COUNT * _MIN_FOLD_SPEAKERS else 1)


def _fit_tail(voiceprints: LabeledVoiceprints) -> ImpostorTail:
    scores = np.arctanh(np.clip(_score_impostors(voiceprints), -0.999, 0.999))
    rows, columns = np.nonzero(np.isfinite(scores))
    noise_levels = np.minimum(voiceprints.speech_seconds, MAX_DURATION_SECONDS) ** -0.5
    duration_weight = _fit_duration_weight(scores, noise_levels, voiceprints.group_ids)
    low, high = np.quantile(
        scores[rows, columns] - duration_weight * noise_levels[rows],
        _TAIL_QUANTILES,
        weights=_compute_weights(voiceprints.group_ids[rows], _CALL_TAIL_WEIGHT),
        method="inverted_cdf",
    )
    low_z, high_z = map(NormalDist().inv_cdf, _TAIL_QUANTILES)
    deviation = max((high - low) / (high_z - low_z), _MIN_SCORE_DEVIATION)
    return ImpostorTail(low - deviation * low_z, deviation, duration_weight)


def _fit_duration_weight(
    scores: np.ndarray, noise_levels: np.ndarray, group_ids: np.ndarray
) -> float:
    """Regress each row's highest score on `noise_levels`, within its group."""
    max_scores = np.fmax.reduce(scores, axis=1)
    has_score = np.isfinite(max_scores)
    covariance, variance = 0.0, 1.0  # The initial variance shrinks the estimate from few rows.
    for group in np.unique(group_ids[has_score]):
        rows = (group_ids == group) & has_score
        deviations = noise_levels[rows] - noise_levels[rows].mean()
        covariance += deviations @ max_scores[rows]
        variance += deviations @ deviations
    return covariance / variance
