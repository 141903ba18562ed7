"""Fits the speaker tracking of streams to trials of held-out speakers.

The beam search runs on excerpts of the trials, and after each segment the loss moves probability
to its hypotheses with few errors. The network therefore learns from the search's own mistakes,
such as a speaker that is a mixture of two.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.linalg import eigh
from torch import Tensor, nn

from duologue.diarization.neural.assignment import (
    AssignmentModel,
    find_segment_starts,
    select_candidates,
)
from duologue.diarization.neural.assignment_features import (
    FEATURE_COUNT,
    Beam,
    Segment,
    compute_assignment_features,
)
from duologue.diarization.neural.classifier import Classifier
from duologue.diarization.neural.clustering import encode_one_hot
from duologue.diarization.neural.embedding import SpeechEmbeddings
from duologue.diarization.neural.model import NeuralModel
from duologue.features.mel import Floats
from duologue.training.calibration import EmbeddedTrial, compute_prior_weights, get_row_reference

_HIDDEN_UNIT_COUNT = 48
_BATCH_SIZE = 32
_MAX_STEP_COUNT = 600
_LEARNING_RATE = 2e-2
_WEIGHT_DECAY = 0.05
_EXCERPT_SEGMENT_COUNTS = (16, 32, 80)
_SEGMENT_OUTPUT_FRAMES = (6, 8, 8, 10)
_SLOT_COUNT = 4
_BEAM_SIZE = 8
_IMPOSSIBLE_SCORE = -1e4
_ORACLE_COUNT = 2  # Further hypotheses, selected with the help of the reference.
_ERROR_WEIGHT = 0.3  # Log probability per wrong output frame.
_ERROR_DECAY = 0.9  # Per segment: an old error matters only through its effect on new ones.
_EMBEDDING_SHRINKAGE, _ENVELOPE_SHRINKAGE = 0.4, 1e-4
_EMBEDDING_EXPONENT, _ENVELOPE_EXPONENT = 0.4, 0.5
_MIN_SPEAKER_OUTPUT_FRAMES = 50
_TYPICAL_OUTPUT_FRAMES = 12
_MONO_FRACTION = 0.85
# The share of the excerpts from trials of 1, 2, and 3 or more speakers.
_MONO_SHARES, _CHANNEL_SHARES = (0.1, 0.75, 0.15), (0.9, 0.08, 0.02)


class _LabeledSegments(NamedTuple):
    """A trial's segments, and each reference speaker's output frames in them."""

    segments: Segment
    reference: Floats


class _Excerpts(NamedTuple):
    """A batch. Each field is indexed by segment and then by excerpt; padding is not valid."""

    segments: list[Segment]
    reference: Floats
    is_valid: np.ndarray


class _ScoreNetwork(nn.Module):
    """A `Classifier` over features that are standardized like `sample`, whose first is 1."""

    def __init__(self, sample: Floats, rng: Generator) -> None:
        super().__init__()
        deviations = np.maximum(sample.std(axis=0), 0.05)
        standardization = np.diag(1 / deviations)
        standardization[0] = -sample.mean(axis=0) / deviations
        standardization[0, 0] = 1
        self.standardization = torch.tensor(standardization)
        initial = rng.normal(0, 0.1, (FEATURE_COUNT, _HIDDEN_UNIT_COUNT))
        self.hidden = nn.Parameter(torch.tensor(initial, dtype=torch.float32))
        self.linear = nn.Parameter(torch.zeros(FEATURE_COUNT))
        self.output = nn.Parameter(torch.zeros(_HIDDEN_UNIT_COUNT))

    def forward(self, features: Tensor) -> Tensor:
        inputs = features @ self.standardization
        return inputs @ self.linear + (inputs @ self.hidden).tanh() @ self.output

    @torch.no_grad()
    def export_classifier(self) -> Classifier:
        weights = torch.cat([self.standardization @ self.linear, self.output])
        return Classifier((self.standardization @ self.hidden).numpy(), weights.numpy())


def _shrink_covariance(rows: np.ndarray, shrinkage: float) -> np.ndarray:
    covariance = rows.T @ rows / len(rows)
    mean_variance = covariance.trace() / len(covariance)
    return (1 - shrinkage) * covariance + (shrinkage * mean_variance + 1e-6) * np.eye(rows.shape[1])


def _fit_whitening(
    trials: Sequence[EmbeddedTrial], vectors: Sequence[Floats], shrinkage: float, exponent: float
) -> Floats:
    """Whiten the variation of `vectors` within a speaker of a trial, as a PLDA does.

    Each axis is then scaled by the fraction of a segment's variance that lies between the speakers
    of a trial, to the power of `exponent`.
    """
    residuals, offsets = [], []
    for trial, rows in zip(trials, vectors, strict=True):
        starts, lengths = trial.speech.segment_starts, trial.speech.segment_lengths[:, None]
        reference = np.add.reduceat(get_row_reference(trial), starts)
        speakers = np.unique_inverse(reference.argmax(axis=1)).inverse_indices
        membership, sums = encode_one_hot(speakers), np.add.reduceat(rows, starts)
        speaker_lengths = membership.T @ lengths
        means = membership.T @ sums / speaker_lengths
        residuals.append((sums - lengths * means[speakers]) / np.sqrt(lengths))
        means = means[speaker_lengths[:, 0] >= _MIN_SPEAKER_OUTPUT_FRAMES]
        offsets += [(first - second) / np.sqrt(2) for first, second in pairwise(means)]
    within = _shrink_covariance(np.concatenate(residuals), shrinkage) / _TYPICAL_OUTPUT_FRAMES
    between = _shrink_covariance(np.array(offsets), shrinkage) if offsets else within
    ratios, axes = eigh(between, within)
    weights = (ratios / (ratios + 1)) ** exponent / np.sqrt(_TYPICAL_OUTPUT_FRAMES)
    return (axes * weights).astype(np.float32)


def _divide_speech(
    speech: SpeechEmbeddings,
    reference: Floats,
    assignment: AssignmentModel,
    max_length: int,
    max_pause: int,
) -> _LabeledSegments:
    frames = speech.frame_indexes
    starts = find_segment_starts(frames, max_length, max_pause)
    statistics = assignment.compute_statistics(
        speech.frame_embeddings, speech.spectral_envelopes, np.append(starts, len(frames))
    )
    segments = Segment(statistics, frames[starts], np.maximum.reduceat(frames, starts) + 1)
    return _LabeledSegments(segments, np.add.reduceat(reference, starts))


def _compute_sampling_probabilities(
    trials: Sequence[EmbeddedTrial], shares: Sequence[float]
) -> np.ndarray:
    weights = compute_prior_weights(trials, shares)
    return weights / weights.sum()


def _sample_excerpts(trials: Sequence[_LabeledSegments], length: int, rng: Generator) -> _Excerpts:
    """Return `length` consecutive segments of each of `trials`; a short one is repeated."""
    excerpts, reference = [], np.zeros((length, len(trials), _SLOT_COUNT), np.float32)
    is_valid = np.zeros((length, len(trials)), bool)
    for index, trial in enumerate(trials):
        count = len(trial.reference)
        # Half start where the call does, and the others after any pause.
        start_frames, end_frames = trial.segments[1:]
        starts = 1 + np.flatnonzero(start_frames[1:] > end_frames[:-1])
        starts = starts[starts < count - length // 2]
        start = rng.choice(starts) if len(starts) and rng.random() < 0.5 else 0
        rows = np.arange(start, start + length)
        is_valid[:, index] = rows < count
        delays = rows // count * end_frames[-1]
        rows %= count
        excerpts.append(
            (
                trial.segments.statistics[rows],
                start_frames[rows] + delays,
                end_frames[rows] + delays,
            )
        )
        speakers = trial.reference[rows, :_SLOT_COUNT]
        reference[:, index, : speakers.shape[1]] = speakers
    columns = (np.stack(column, axis=1) for column in zip(*excerpts, strict=True))
    return _Excerpts(list(map(Segment, *columns, strict=True)), reference, is_valid)


def _sample_features(
    excerpts: _Excerpts,
    is_mono: np.ndarray,
    dim: int,
) -> Floats:
    """Return the features of the possible assignments when the reference assigns the segments."""
    segments, reference, _ = excerpts
    speakers, batch = reference.argmax(axis=2), np.arange(len(is_mono))[:, None]
    beam, samples = Beam.from_segment(segments[0], _SLOT_COUNT), []
    for segment, slots in zip(segments[1:], speakers[1:] != speakers[0], strict=True):
        features = compute_assignment_features(beam, segment, is_mono, dim)
        samples.append(features[beam.count_candidate_speakers() > 0])
        beam = beam.assign_segment(segment, (batch, 0 * batch), slots[:, None].astype(int))
    return np.concatenate(samples)


def _compute_loss(
    network: _ScoreNetwork,
    excerpts: _Excerpts,
    is_mono: np.ndarray,
    dim: int,
) -> Tensor:
    """Run the search; return the mean of -log E[exp(-weighted errors)] after each segment."""
    segments, reference, is_valid = excerpts
    batch = np.arange(len(is_mono))[:, None]
    beam, scores = Beam.from_segment(segments[0], _SLOT_COUNT), torch.zeros(len(batch), 1)
    # The decayed output frames of each reference speaker in each slot. The batch axes come last,
    # since NumPy reduces slowly over short final axes.
    confusions = np.zeros((_SLOT_COUNT, _SLOT_COUNT, len(batch), 1), np.float32)
    confusions[0, :, :, 0] = reference[0].T
    is_slot = np.eye(_SLOT_COUNT, dtype=np.float32)[:, None, None, None, :]
    losses = []
    for segment, speakers in zip(segments[1:], reference[1:], strict=True):
        features = torch.from_numpy(compute_assignment_features(beam, segment, is_mono, dim))
        counts = beam.count_candidate_speakers().reshape(len(batch), -1)
        scores = (scores[..., None] + network(features)).flatten(1)
        scores = scores + torch.from_numpy(np.float32(_IMPOSSIBLE_SCORE) * (counts == 0))
        confusions = _ERROR_DECAY * confusions[..., None] + is_slot * speakers.T[..., None, None]
        confusions = confusions.reshape(*confusions.shape[:3], -1)
        # Purity plus coverage, which differs from the negative of the errors by a constant.
        gains = confusions.max(axis=0).sum(axis=0) + confusions.max(axis=1).sum(axis=0)
        gains = _ERROR_WEIGHT / 2 * (gains - gains.max(axis=1, keepdims=True))
        losses.append(scores.logsumexp(1) - (scores + torch.from_numpy(gains)).logsumexp(1))

        values = scores.detach().numpy()
        selected = select_candidates(values, counts, _BEAM_SIZE)
        if values.shape[1] > _BEAM_SIZE:
            values = values + 4 * gains
            values[batch, selected] = -np.inf
            selected = np.hstack([selected, np.argsort(-values, axis=1)[:, :_ORACLE_COUNT]])
        beam = beam.assign_segment(
            segment, (batch, selected // _SLOT_COUNT), selected % _SLOT_COUNT
        )
        scores = scores.gather(1, torch.from_numpy(selected))
        confusions = confusions[:, :, batch, selected]
    return (torch.stack(losses) * torch.from_numpy(is_valid[1:])).mean()


def calibrate_online(
    trials: Sequence[EmbeddedTrial],
    model: NeuralModel,
    *,
    step_count: int | None = None,
    seed: int = 0,
) -> NeuralModel:
    """Return `model` with the `online_*` arrays, which streams need, fitted to `trials`.

    Args:
        trials: Recordings of held-out speakers, embedded by `model`.
        model: The model, whose other arrays and settings are kept.
        step_count: Batches of excerpts; by default one per trial, and at most 600.
        seed: Determines the result.
    """
    rng = np.random.default_rng(seed)
    speech = [trial.speech for trial in trials]
    assignment = AssignmentModel(
        _fit_whitening(
            trials, [s.frame_embeddings for s in speech], _EMBEDDING_SHRINKAGE, _EMBEDDING_EXPONENT
        ),
        _fit_whitening(
            trials, [s.spectral_envelopes for s in speech], _ENVELOPE_SHRINKAGE, _ENVELOPE_EXPONENT
        ),
        Classifier(np.empty((0, 0)), np.empty(0)),
    )
    max_pause = model.config.embedding.max_contiguous_pause_output_frames
    references = list(map(get_row_reference, trials))
    divisions = {
        length: [
            _divide_speech(*pair, assignment, length, max_pause)
            for pair in zip(speech, references, strict=True)
        ]
        for length in set(_SEGMENT_OUTPUT_FRAMES)
    }
    probabilities = [
        _compute_sampling_probabilities(trials, shares)
        for shares in (_CHANNEL_SHARES, _MONO_SHARES)
    ]
    is_mono = np.arange(_BATCH_SIZE) < _MONO_FRACTION * _BATCH_SIZE
    dim = len(assignment.embedding_whitening)

    def sample_batch(length: int) -> _Excerpts:
        indexes = np.where(
            is_mono, *(rng.choice(len(trials), _BATCH_SIZE, p=p) for p in probabilities[::-1])
        )
        batch = [divisions[int(rng.choice(_SEGMENT_OUTPUT_FRAMES))][index] for index in indexes]
        return _sample_excerpts(batch, length, rng)

    network = _ScoreNetwork(_sample_features(sample_batch(24), is_mono, dim), rng)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY)
    step_count = step_count or min(len(trials), _MAX_STEP_COUNT)
    for step in range(step_count):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / step_count)
        excerpts = sample_batch(_EXCERPT_SEGMENT_COUNTS[step % len(_EXCERPT_SEGMENT_COUNTS)])
        optimizer.zero_grad()
        _compute_loss(network, excerpts, is_mono, dim).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
    assignment = replace(assignment, classifier=network.export_classifier())
    return replace(model, arrays={**model.arrays, **assignment.to_arrays()})
