"""Fits the classifiers and thresholds of a model to trials of held-out speakers."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from duologue.core.errors import InputError, Option
from duologue.diarization.neural.classifier import Classifier
from duologue.diarization.neural.clustering import Clustering, compute_clusterings, encode_one_hot
from duologue.diarization.neural.config import NeuralConfig
from duologue.diarization.neural.embedding import SpeechEmbeddings, extract_embeddings
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.offline import ChannelActivity, detect_activity
from duologue.diarization.neural.resegmentation import Resegmentation, resegment_speech
from duologue.diarization.neural.speaker_count import (
    CHANNEL_COUNT_PRIORS,
    MONO_COUNT_PRIORS,
    count_speakers,
)
from duologue.diarization.neural.turns import compute_turn_features, find_turn_intervals
from duologue.diarization.neural.vad import compute_speech_mask, sigmoid
from duologue.features.masks import FrameIntervals, Mask, build_mask, find_intervals
from duologue.training.trials import Trial

type SettingGrid = Mapping[tuple[str, str], Sequence[object]]

VAD_GRID: SettingGrid = {
    ("vad", "speech_threshold"): (0.3, 0.4, 0.5, 0.6, 0.7),
    ("vad", "neighborhood_threshold"): (0.7, 0.8, 0.9, 0.95, 0.98),
    ("vad", "min_speech_frames"): (3, 5),
}
COUNT_GRID: SettingGrid = {
    ("speaker_count", f"{name}_threshold"): np.arange(-2.5, 4.1, 0.5).tolist()
    for name in ("alternating", "second_speaker", "additional_speaker", "channel")
}
ASSIGNMENT_GRID: SettingGrid = {
    ("resegmentation", "acoustic_scale"): (0.6, 0.9),
    ("resegmentation", "switch_probabilities"): ((0.001, 0.05, 0.5), (0.0002, 0.03, 0.5)),
    ("turns", "overlap_threshold"): (0.5, 0.8, 0.9),
    ("turns", "min_breath_pause_frames"): (25, 30),
}
_HIDDEN_UNIT_COUNT = 12
_ENSEMBLE_SIZES = (1, 1, 5)  # The clusters depend on the classifier, so it is fitted three times.
_CONCLUSIVE_LOG_ODDS = -4.0
_COLLAR_FRAMES = 12
_COLLAR_WEIGHT = 0.2  # Of an error near a reference boundary.
_MAX_ASSIGNMENT_TRIALS = 400
# The count error is averaged over these shifts; without them, a few trials decide each threshold.
_LOG_ODDS_SHIFTS = (-0.8, -0.4, 0.0, 0.4, 0.8)

logger = logging.getLogger(__name__)


class EmbeddedTrial(NamedTuple):
    """A trial after the networks. `reference` is padded to whole output frames."""

    reference: Mask
    activity: ChannelActivity
    speech: SpeechEmbeddings
    weight: float = 1.0


def fit_classifier(
    features: np.ndarray,
    labels: np.ndarray,
    sample_weights: np.ndarray,
    hidden_count: int = 0,
    ridge: float = 1.0,
    seed: int = 0,
) -> Classifier:
    """Minimize the weighted cross-entropy plus `ridge / 2` times the squared weights.

    The penalty applies to standardized features. One column of `features` must be constant 1.
    """
    deviations, means = features.std(axis=0), features.mean(axis=0)
    is_constant = deviations < 1e-9
    standardization = np.diag(1 / np.where(is_constant, 1, deviations))
    bias_index = np.flatnonzero(is_constant & (means == 1))[0]
    standardization[bias_index] -= np.where(is_constant, 0, means * standardization.diagonal())
    inputs, count = features @ standardization, features.shape[1]

    def split_parameters(parameters: np.ndarray) -> list[np.ndarray]:
        linear, output, hidden = np.split(parameters, [count, count + hidden_count])
        return [linear, output, hidden.reshape(count, hidden_count)]

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        linear, output, hidden_weights = split_parameters(parameters)
        hidden = np.tanh(inputs @ hidden_weights)
        log_odds = inputs @ linear + hidden @ output
        loss = sample_weights @ (np.logaddexp(0, log_odds) - labels * log_odds)
        errors = sample_weights * (sigmoid(log_odds) - labels)
        hidden_gradient = inputs.T @ (np.outer(errors, output) * (1 - hidden**2))
        gradient = np.concatenate([errors @ inputs, errors @ hidden, hidden_gradient.ravel()])
        return loss + ridge / 2 * parameters @ parameters, gradient + ridge * parameters

    initial = np.random.default_rng(seed).normal(0, 0.1, count + (count + 1) * hidden_count)
    result = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", options={"maxiter": 300})
    linear, output, hidden_weights = split_parameters(result.x)
    return Classifier(standardization @ hidden_weights, np.append(standardization @ linear, output))


def search_settings(
    config: NeuralConfig, grid: SettingGrid, compute_error: Callable[[NeuralConfig], float]
) -> NeuralConfig:
    """Return `config` after one pass of coordinate descent; a tie keeps the current value."""
    best_error = compute_error(config)
    for (stage, name), values in grid.items():
        for value in values:
            candidate = replace(config, **{stage: replace(getattr(config, stage), **{name: value})})
            if candidate != config and (error := compute_error(candidate)) < best_error:
                config, best_error = candidate, error
        value = getattr(getattr(config, stage), name)
        logger.info("%s.%s = %s: error %.4f", stage, name, value, best_error)
    return config


def _compute_frame_weights(reference: Mask) -> np.ndarray:
    boundaries = np.concatenate([find_intervals(mask).ravel() for mask in reference])
    collars = boundaries[:, None] + np.array([-_COLLAR_FRAMES, _COLLAR_FRAMES])
    return np.where(build_mask(collars, reference.shape[1]), _COLLAR_WEIGHT, 1)


def _fit_vad(
    references: Sequence[Mask], activities: Sequence[ChannelActivity], config: NeuralConfig
) -> NeuralConfig:
    weights = list(map(_compute_frame_weights, references))
    labels = [reference.any(axis=0) for reference in references]

    def compute_error(candidate: NeuralConfig) -> float:
        errors = 0.0
        for activity, label, frame_weights in zip(activities, labels, weights, strict=True):
            mask = compute_speech_mask(activity.class_probabilities, candidate.vad)
            intervals = find_intervals(mask, min_gap_frames=candidate.turns.min_silent_pause_frames)
            errors += frame_weights @ (build_mask(intervals, len(mask)) != label)
        return errors / sum(label.sum() for label in labels)

    return search_settings(config, VAD_GRID, compute_error)


def get_row_reference(trial: EmbeddedTrial) -> np.ndarray:
    """Return each speaker's activity in the embedded frames, shape (row_count, speaker_count)."""
    factor = trial.activity.features.config.subsampling_factor
    activity = trial.reference.reshape(len(trial.reference), -1, factor).mean(axis=2)
    return activity.T[trial.speech.frame_indexes].astype(np.float32)


def cluster_trials(trials: Sequence[EmbeddedTrial], model: NeuralModel) -> list[list[Clustering]]:
    """Return the candidate clusterings of each trial."""
    config = model.config.clustering
    return [compute_clusterings(trial.speech, model.pair_classifier, config) for trial in trials]


def fit_pair_classifier(
    trials: Sequence[EmbeddedTrial], model: NeuralModel, ensemble_size: int = 1
) -> Classifier:
    """Fit the mean of `ensemble_size` classifiers to the cluster pairs that `model` produces."""
    features, labels, weights = [], [], []
    for trial, candidates in zip(trials, cluster_trials(trials, model), strict=True):
        reference = np.add.reduceat(get_row_reference(trial), trial.speech.segment_starts)
        for candidate in candidates:
            if candidate.pair_features is None:
                continue
            membership = encode_one_hot(candidate.labels)
            frame_counts = membership.T @ reference
            speakers = frame_counts.argmax(axis=1)
            # A cluster of noise or of distant talk is no speaker.
            is_speech = frame_counts.sum(axis=1) > 0.4 * (trial.speech.segment_lengths @ membership)
            first, second = np.triu_indices(len(speakers), 1)
            features.append(candidate.pair_features[first, second])
            labels.append(
                (speakers[first] != speakers[second]) & is_speech[first] & is_speech[second]
            )
            is_closest = (first == candidate.closest_pair[0]) & (
                second == candidate.closest_pair[1]
            )
            weights.append(trial.weight * (is_closest + 1 / len(first)))
    inputs, targets, sample_weights = map(np.concatenate, (features, labels, weights))
    members = [
        fit_classifier(inputs, targets, sample_weights, _HIDDEN_UNIT_COUNT, ridge=8.0, seed=seed)
        for seed in range(ensemble_size)
    ]
    count = inputs.shape[1]
    linear_weights = np.sum([member.weights[:count] for member in members], axis=0)
    return Classifier(
        np.hstack([member.hidden_weights for member in members]),
        np.concatenate([linear_weights, *(member.weights[count:] for member in members)])
        / ensemble_size,
    )


def compute_prior_weights(trials: Sequence[EmbeddedTrial], priors: Sequence[float]) -> np.ndarray:
    """Scale the trials' weights to sum to `priors` for 1, 2, ... speakers; the last is for more."""
    classes = np.array([min(len(trial.reference), len(priors)) - 1 for trial in trials])
    weights = np.array([trial.weight for trial in trials])
    return weights * np.take(priors, classes) / np.bincount(classes, weights)[classes]


def _fit_count_thresholds(
    trials: Sequence[EmbeddedTrial], clusterings: Sequence[list[Clustering]], config: NeuralConfig
) -> NeuralConfig:
    weights = {
        is_mono: compute_prior_weights(trials, priors) / len(_LOG_ODDS_SHIFTS)
        for is_mono, priors in ((True, MONO_COUNT_PRIORS), (False, CHANNEL_COUNT_PRIORS))
    }
    shifted = [
        [
            [c._replace(split_log_odds=c.split_log_odds + shift) for c in candidates]
            for shift in _LOG_ODDS_SHIFTS
        ]
        for candidates in clusterings
    ]

    def compute_error(candidate: NeuralConfig) -> float:
        error = 0.0
        for is_mono, trial_weights in weights.items():
            count = partial(count_speakers, config=candidate.speaker_count, is_mono=is_mono)
            error_counts = [
                sum(count([candidates]) != [len(trial.reference)] for candidates in variants)
                for trial, variants in zip(trials, shifted, strict=True)
            ]
            error += trial_weights @ error_counts
        return error

    return search_settings(config, COUNT_GRID, compute_error)


def _find_turns(
    trial: EmbeddedTrial, candidates: list[Clustering], config: NeuralConfig
) -> tuple[Resegmentation, list[FrameIntervals]]:
    (count,) = count_speakers([candidates], config.speaker_count, is_mono=True)
    result = resegment_speech(trial.speech, candidates[count - 1].labels, config.resegmentation)
    _, _, probabilities, speech_mask = trial.activity
    turns = find_turn_intervals(trial.speech, result.posteriors, probabilities, speech_mask, config)
    return result, list(turns)


def _fit_assignment(
    trials: Sequence[EmbeddedTrial], clusterings: Sequence[list[Clustering]], config: NeuralConfig
) -> NeuralConfig:
    pairs = [pair for pair in zip(trials, clusterings, strict=True) if len(pair[0].reference) > 1]
    pairs = pairs[:: len(pairs) // _MAX_ASSIGNMENT_TRIALS + 1]

    def compute_error(candidate: NeuralConfig) -> float:
        errors, total = 0.0, 1.0
        for trial, candidates in pairs:
            reference = trial.reference
            weights = trial.weight * _compute_frame_weights(reference)
            turns = _find_turns(trial, candidates, candidate)[1]
            hypothesis = np.array([build_mask(intervals, len(weights)) for intervals in turns])
            overlaps = (reference * weights) @ hypothesis.T
            errors += weights @ np.maximum(reference.sum(axis=0), hypothesis.sum(axis=0))
            errors -= overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
            total += weights @ reference.sum(axis=0)
        return errors / total

    return search_settings(config, ASSIGNMENT_GRID, compute_error)


def _fit_turn_classifier(
    trials: Sequence[EmbeddedTrial], clusterings: Sequence[list[Clustering]], config: NeuralConfig
) -> Classifier:
    """A turn is correct if its speaker talks in it at least as much as anyone else."""
    features, labels = [], []
    for trial, candidates in zip(trials, clusterings, strict=True):
        result, turns = _find_turns(trial, candidates, config)
        overlaps = result.posteriors.T @ get_row_reference(trial)
        mapping = dict(zip(*linear_sum_assignment(overlaps, maximize=True), strict=True))
        for index, intervals in enumerate(turns):
            features.append(
                compute_turn_features(trial.speech, result, candidates, index, intervals, config)
            )
            for start, end in intervals.tolist():
                counts = trial.reference[:, start:end].sum(axis=1)
                labels.append(index in mapping and counts[mapping[index]] >= counts.max())
    return fit_classifier(np.concatenate(features), np.array(labels), np.ones(len(labels)))


def embed_trials(
    trials: Sequence[Trial], model: NeuralModel
) -> tuple[list[EmbeddedTrial], NeuralModel]:
    """Fit the VAD's thresholds; return the trials that then have speech, and the fitted model."""
    trials = [trial for trial in trials if len(trial.reference)]
    activities = [detect_activity(trial.features, model) for trial in trials]
    references = [
        np.pad(trial.reference, [(0, 0), (0, len(activity.speech_mask) - trial.reference.shape[1])])
        for trial, activity in zip(trials, activities, strict=True)
    ]
    model = replace(model, config=_fit_vad(references, activities, model.config))
    embedded = []
    for trial, reference, activity in zip(trials, references, activities, strict=True):
        mask = compute_speech_mask(activity.class_probabilities, model.config.vad)
        if mask.sum() >= model.config.features.frame_rate * 2:
            speech = extract_embeddings(activity.features, mask, model)
            embedded.append(
                EmbeddedTrial(reference, activity._replace(speech_mask=mask), speech, trial.weight)
            )
    if not embedded:
        raise InputError("the trained VAD detects no speech", hint=t"raise {Option('steps')}")
    return embedded, model


def calibrate(trials: Sequence[EmbeddedTrial], model: NeuralModel) -> NeuralModel:
    """Return `model` with its classifiers, count thresholds and HMM settings fitted to `trials`."""
    for ensemble_size in _ENSEMBLE_SIZES:
        model = replace(model, pair_classifier=fit_pair_classifier(trials, model, ensemble_size))
    # The pair classifier is fitted without early stopping, and the later stages with it.
    clustering = replace(model.config.clustering, conclusive_log_odds=_CONCLUSIVE_LOG_ODDS)
    model = replace(model, config=replace(model.config, clustering=clustering))
    clusterings = cluster_trials(trials, model)
    config = _fit_count_thresholds(trials, clusterings, model.config)
    config = _fit_assignment(trials, clusterings, config)
    turn_classifier = _fit_turn_classifier(trials, clusterings, config)
    return replace(model, config=config, turn_classifier=turn_classifier)
