"""Adapting the thresholds that count a mono call's speakers to the site's speaker counts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.speaker_count import MONO_COUNT_PRIORS

_SHIFTS_ARRAY_NAME = "count_threshold_shifts"
_PRIOR_CALL_COUNT = 4
# In log odds, for a second and a third speaker. The inputs may omit voicemail and transfers.
_MAX_SHIFTS = np.array([1.5, 1.0])


def adapt_count_thresholds(model: NeuralModel, speaker_counts: Sequence[int]) -> NeuralModel:
    """Return `model` with two count thresholds shifted by the change in prior log odds.

    The model stores the shifts, so that a second fine-tuning replaces them.

    Args:
        model: The model to adapt.
        speaker_counts: The number of speakers in each of the site's calls, at least 1.
    """
    call_counts = np.bincount(np.minimum(speaker_counts, 3), minlength=4)[1:]
    log_ratios = np.log(call_counts / MONO_COUNT_PRIORS + _PRIOR_CALL_COUNT)
    shifts = np.clip(-np.diff(log_ratios), -_MAX_SHIFTS, _MAX_SHIFTS)
    second_shift, third_shift = (shifts - model.arrays.get(_SHIFTS_ARRAY_NAME, 0)).tolist()
    config = model.config.speaker_count
    config = replace(
        config,
        alternating_threshold=config.alternating_threshold + second_shift,
        additional_speaker_threshold=config.additional_speaker_threshold + third_shift,
    )
    return replace(
        model,
        config=replace(model.config, speaker_count=config),
        arrays={**model.arrays, _SHIFTS_ARRAY_NAME: shifts},
    )
