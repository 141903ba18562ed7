"""Frame-level detection of speech, overlapped speech, music and tones."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from duologue.core.types import Sound
from duologue.diarization.neural.channel_features import ChannelFeatures
from duologue.diarization.neural.config import NeuralConfig, SoundConfig, VadConfig
from duologue.diarization.neural.onnx_model import OnnxModel
from duologue.features.masks import (
    Mask,
    build_mask,
    compute_active_fraction,
    count_active_frames,
    find_intervals,
)
from duologue.features.mel import Floats

CLASS_COUNT = 4
SPEECH, OVERLAP, MUSIC, TONE = range(CLASS_COUNT)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def compute_class_probabilities(features: ChannelFeatures, activity_model: OnnxModel) -> Floats:
    """Return shape (padded_frame_count, CLASS_COUNT), padded with 0 to whole output frames."""
    logits = activity_model.run(features.compute_log_fbank, features.frame_count)
    probabilities = sigmoid(logits.reshape(-1, CLASS_COUNT))
    probabilities[features.frame_count :] = 0
    return probabilities


def compute_speech_mask(class_probabilities: Floats, config: VadConfig) -> Mask:
    """Threshold the speech probability; the result has shape (frame_count,).

    A low-confidence interval is kept only near confident speech and away from music, which can
    resemble speech.
    """
    speech = class_probabilities[:, SPEECH]
    intervals = find_intervals(
        speech > config.speech_threshold,
        min_gap_frames=config.min_gap_frames,
        min_frames=config.min_speech_frames,
    )
    context = config.neighborhood_frames
    music_mask = class_probabilities[:, MUSIC] > config.music_threshold
    confident_mask = speech > config.standalone_threshold
    if config.min_conversation_frames is None:
        is_confident = compute_active_fraction(confident_mask, intervals) > 0
    else:  # Speech over music has lower probabilities.
        confident_counts, _ = count_active_frames(confident_mask, intervals, context)
        is_likely = compute_active_fraction(speech > config.neighborhood_threshold, intervals) > 0
        is_confident = (confident_counts >= config.min_conversation_frames) & is_likely
    near_confident_speech = (
        compute_active_fraction(speech > config.neighborhood_threshold, intervals, context) > 0
    )
    near_music = compute_active_fraction(music_mask, intervals, context) > config.max_music_fraction
    return build_mask(intervals[is_confident | (near_confident_speech & ~near_music)], len(speech))


def find_sounds(
    class_probabilities: Floats, speech_mask: Mask, config: NeuralConfig
) -> Iterator[Sound]:
    """Yield the intervals of music, then those of tones, outside `speech_mask`."""
    sound_classes: dict[Literal["music", "tone"], tuple[int, SoundConfig]] = {
        "music": (MUSIC, config.vad.music),
        "tone": (TONE, config.vad.tone),
    }
    frame_rate = config.features.frame_rate
    excluded_mask = speech_mask.copy()  # A note within music is no tone.
    for kind, (class_index, sound) in sound_classes.items():
        event_mask = (class_probabilities[:, class_index] > sound.threshold) & ~excluded_mask
        intervals = find_intervals(event_mask, min_gap_frames=sound.min_gap_frames)
        merged_mask = build_mask(intervals, len(event_mask)) & ~excluded_mask
        for start, end in find_intervals(merged_mask).tolist():
            if event_mask[start:end].sum() >= sound.min_active_frames:
                excluded_mask[start:end] = True
                yield Sound(start / frame_rate, end / frame_rate, kind)
