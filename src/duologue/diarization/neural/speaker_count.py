"""Selection of the speaker count from the log odds of the candidate clusterings."""

import math
from collections.abc import Sequence

import numpy as np

from duologue.diarization.neural.clustering import Clustering
from duologue.diarization.neural.config import SpeakerCountConfig

# The shares of recordings with 1, 2, and 3 or more speakers for which the thresholds are fitted.
MONO_COUNT_PRIORS = (0.4, 0.5, 0.1)
CHANNEL_COUNT_PRIORS = (0.96, 0.035, 0.005)


def _compute_split_threshold(
    segment_count: float, base_threshold: float, config: SpeakerCountConfig
) -> float:
    """Return the log odds required to accept one more speaker.

    It grows with `segment_count`, since more speech from one speaker contains more outliers.
    """
    ratio = min(max(segment_count / config.calibration_segment_count, 1), config.max_duration_ratio)
    return base_threshold + config.threshold_growth * math.log(ratio)


def _compute_log_odds_margin(
    candidates: Sequence[Clustering], speaker_count: int, is_mono: bool, config: SpeakerCountConfig
) -> float:
    """Return the largest margin over the threshold of a candidate with more speakers."""
    if speaker_count == len(candidates):
        return -np.inf
    next_candidate, *later_candidates = candidates[speaker_count:]
    segment_count = len(next_candidate.labels)
    base_threshold = config.additional_speaker_threshold if is_mono else config.channel_threshold
    next_threshold = later_threshold = _compute_split_threshold(
        segment_count, base_threshold, config
    )
    if is_mono and speaker_count == 1:
        labels = next_candidate.labels
        is_alternating = np.count_nonzero(labels[1:] != labels[:-1]) + 1 >= config.min_turn_count
        next_threshold = _compute_split_threshold(
            segment_count / config.second_speaker_duration_factor,
            config.alternating_threshold if is_alternating else config.second_speaker_threshold,
            config,
        )
    later_margins = [candidate.split_log_odds - later_threshold for candidate in later_candidates]
    return max([next_candidate.split_log_odds - next_threshold, *later_margins])


def count_speakers(
    channel_candidates: Sequence[Sequence[Clustering]],
    config: SpeakerCountConfig,
    min_speakers: int = 1,
    max_speakers: float = np.inf,
    *,
    is_mono: bool,
) -> list[int]:
    """Return a speaker count per channel, adding speakers greedily within bounds on the total."""
    counts = [1] * len(channel_candidates)
    while sum(counts) < max_speakers:
        margins = [
            _compute_log_odds_margin(candidates, count, is_mono, config)
            for candidates, count in zip(channel_candidates, counts, strict=True)
        ]
        if max(margins) <= (0 if sum(counts) >= min_speakers else -np.inf):
            break
        counts[margins.index(max(margins))] += 1
    return counts
