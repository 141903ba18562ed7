"""Speaker turns from frame-level decisions, and the features of their confidence."""

from collections.abc import Iterator, Sequence

import numpy as np

from duologue.core.types import MAX_TURN_PAUSE_SECONDS
from duologue.diarization.neural.clustering import Clustering
from duologue.diarization.neural.config import NeuralConfig
from duologue.diarization.neural.embedding import SpeechEmbeddings
from duologue.diarization.neural.resegmentation import Resegmentation
from duologue.diarization.neural.vad import OVERLAP, SPEECH
from duologue.features.masks import (
    FrameIntervals,
    Mask,
    build_mask,
    compute_active_fraction,
    find_intervals,
)
from duologue.features.mel import Floats
from duologue.features.vectors import normalize_length


def compute_speaker_activity(
    speech: SpeechEmbeddings,
    posteriors: Floats,
    class_probabilities: Floats,
    speech_mask: Mask,
    config: NeuralConfig,
) -> Mask:
    """Return who speaks in each frame, shape (speaker_count, padded_frame_count).

    Overlapped speech is assigned to the two speakers with the largest posteriors around it.
    """
    factor, speaker_count = config.features.subsampling_factor, posteriors.shape[1]
    dense_posteriors = np.zeros((len(speech_mask) // factor, speaker_count), np.float32)
    dense_posteriors[speech.frame_indexes] = posteriors
    frame_labels = np.repeat(dense_posteriors.argmax(axis=1), factor)
    activity = speech_mask & (frame_labels == np.arange(speaker_count)[:, None])
    overlaps = find_intervals(
        (class_probabilities[:, OVERLAP] > config.turns.overlap_threshold) & speech_mask,
        min_gap_frames=config.turns.overlap_min_gap_frames,
        min_frames=config.turns.min_overlap_frames,
    )
    context = config.turns.overlap_context_output_frames
    for start, end in overlaps.tolist():
        nearby = dense_posteriors[max(start // factor - context, 0) : end // factor + context]
        activity[np.argsort(nearby.sum(axis=0))[-2:], start:end] = True
    return activity


def find_turn_intervals(
    speech: SpeechEmbeddings,
    posteriors: Floats,
    class_probabilities: Floats,
    speech_mask: Mask,
    config: NeuralConfig,
) -> Iterator[FrameIntervals]:
    """Yield each speaker's turns in frames, bridging short pauses in which nobody speaks."""
    turns = config.turns
    breath_mask = class_probabilities[:, SPEECH] > turns.breath_threshold
    min_gap_frames = round(MAX_TURN_PAUSE_SECONDS * config.features.frame_rate)
    activity = compute_speaker_activity(
        speech, posteriors, class_probabilities, speech_mask, config
    )
    for mask in activity:
        merged = find_intervals(mask, min_gap_frames=turns.min_breath_pause_frames)
        pauses = find_intervals(build_mask(merged, len(mask)) & ~mask)
        has_breath = compute_active_fraction(breath_mask, pauses) > turns.min_breath_fraction
        is_short = pauses[:, 1] - pauses[:, 0] < turns.min_silent_pause_frames
        bridged_mask = build_mask(pauses[has_breath | is_short], len(mask)) & ~speech_mask
        yield find_intervals(mask | bridged_mask, min_gap_frames=min_gap_frames)


def compute_turn_features(
    speech: SpeechEmbeddings,
    resegmentation: Resegmentation,
    candidates: Sequence[Clustering],
    speaker_index: int,
    intervals: FrameIntervals,
    config: NeuralConfig,
) -> np.ndarray:
    """Return the turn classifier's input for a speaker's turns, shape (turn_count, 7)."""
    factor, max_log_odds = config.features.subsampling_factor, config.turns.max_log_odds
    start_rows, end_rows = np.searchsorted(
        speech.frame_indexes, [intervals[:, 0] // factor, -(-intervals[:, 1] // factor)]
    )
    row_counts = np.maximum(end_rows - start_rows, 1)

    posteriors = resegmentation.posteriors[:, speaker_index]
    similarities = speech.frame_embeddings @ normalize_length(posteriors @ speech.frame_embeddings)
    weights = posteriors + 1e-6
    mean_similarity = similarities @ weights / weights.sum()

    values = np.vstack([posteriors, similarities, resegmentation.log_likelihoods.T])
    cumulative = np.zeros((len(values), len(posteriors) + 1))
    values.cumsum(axis=1, dtype=np.float64, out=cumulative[:, 1:])
    posterior_sums, similarity_sums, *scores = cumulative[:, end_rows] - cumulative[:, start_rows]
    own_scores = scores.pop(speaker_index)
    margins = (own_scores - np.max(scores, axis=0, initial=-np.inf)) / np.sqrt(row_counts)
    mean_posteriors = np.clip(posterior_sums / row_counts, *config.turns.posterior_range)
    # Most errors affect a whole call: two speakers are merged, or one is split.
    count = resegmentation.posteriors.shape[1]
    next_log_odds = candidates[count].split_log_odds if count < len(candidates) else -np.inf
    call_features = [
        min(candidates[count - 1].split_log_odds, max_log_odds),
        max(next_log_odds, -max_log_odds),
        1,
    ]
    features = [
        np.clip(margins, -max_log_odds, max_log_odds),
        np.log(mean_posteriors / (1 - mean_posteriors)),
        row_counts**-0.5,
        similarity_sums / row_counts / mean_similarity,
        *(np.full(len(intervals), value) for value in call_features),
    ]
    return np.array(features).T
