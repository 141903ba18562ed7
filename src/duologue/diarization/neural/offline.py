"""The default method over a whole recording: features in, speakers and their turns out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from duologue.core.types import Seconds, Sound, Turn
from duologue.diarization.neural.channel_features import ChannelFeatures
from duologue.diarization.neural.channels import ChannelComparison
from duologue.diarization.neural.clustering import Clustering, compute_clusterings
from duologue.diarization.neural.embedding import (
    SpeechEmbeddings,
    compute_voiceprint,
    extract_embeddings,
    get_input_frames,
    sample_rows,
)
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.resegmentation import resegment_speech
from duologue.diarization.neural.speaker_count import count_speakers
from duologue.diarization.neural.turns import compute_turn_features, find_turn_intervals
from duologue.diarization.neural.vad import (
    compute_class_probabilities,
    compute_speech_mask,
    find_sounds,
    sigmoid,
)
from duologue.features.masks import Mask
from duologue.features.mel import Floats
from duologue.features.vectors import normalize_length


class ChannelActivity(NamedTuple):
    """The VAD result of one channel, or of the mix if `channel_index` is None."""

    channel_index: int | None
    features: ChannelFeatures
    class_probabilities: Floats
    speech_mask: Mask


@dataclass(frozen=True, eq=False)
class DiarizedSpeaker:
    """One speaker of a recording."""

    turns: list[Turn]
    channel_index: int | None
    speech_seconds: Seconds
    compute_voiceprint: Callable[[], Floats]

    @cached_property
    def voiceprint(self) -> Floats:
        """A unit-length embedding, computed on first use. It is personal data, in no result."""
        return self.compute_voiceprint()


def detect_activity(features: ChannelFeatures, model: NeuralModel) -> ChannelActivity:
    """Run the VAD on one channel or mix."""
    probabilities = compute_class_probabilities(features, model.activity_model)
    speech_mask = compute_speech_mask(probabilities, model.config.vad)
    return ChannelActivity(None, features, probabilities, speech_mask)


def _measure_speech(activity: ChannelActivity) -> ChannelFeatures:
    """Return features for comparing channels, in which no tone or noise outweighs the speech."""
    features = activity.features.select_speech(activity.speech_mask)
    if features.speech_mask is None:
        return features
    max_energy = features.energy[features.speech_mask].max()
    return replace(features, energy=np.minimum(features.energy, max_energy))


def select_channels(
    features: Sequence[ChannelFeatures], model: NeuralModel, channels: str, max_speakers: float
) -> list[ChannelActivity]:
    """Return the activity of each distinct channel if several have speech, else of their mix."""
    activities = [detect_activity(channel, model) for channel in features]
    if len(activities) == 1:
        return activities
    comparison = ChannelComparison(list(map(_measure_speech, activities)), model.config.channels)
    indexes = list(range(len(features)))
    if channels != "split":
        indexes = comparison.find_distinct_channels()
    if len(indexes) == 1:
        return [activities[indexes[0]]]
    if channels != "mix":
        separated = []
        for index in indexes:
            near_end_mask = comparison.compute_near_end_mask(index, indexes)
            probabilities = activities[index].class_probabilities
            probabilities[: len(near_end_mask)] *= near_end_mask[:, None]
            speech_mask = compute_speech_mask(probabilities, model.config.vad)
            separated.append(ChannelActivity(index, features[index], probabilities, speech_mask))
        if 1 < sum(activity.speech_mask.any() for activity in separated) <= max_speakers:
            return separated
    return [detect_activity(ChannelFeatures.mix([features[index] for index in indexes]), model)]


def _compute_speaker_voiceprint(
    features: ChannelFeatures, speech: SpeechEmbeddings, posteriors: Floats, model: NeuralModel
) -> Floats:
    """Return the voiceprint of the speaker with `posteriors`, shape (row_count,)."""
    if model.identifier is None:
        return normalize_length(posteriors @ speech.frame_embeddings @ model.wccn_projection)
    rows = np.flatnonzero(posteriors >= min(0.9, float(posteriors.max())))
    rows = sample_rows(rows, model.config.embedding.max_voiceprint_output_frames)
    input_frames = get_input_frames(features, speech.frame_indexes[rows])
    speech_mask = np.zeros(features.frame_count, bool)
    speech_mask[input_frames] = True
    fbank = features.select_speech(speech_mask).compute_log_fbank(input_frames)
    return compute_voiceprint(fbank, model)


def _build_speakers(
    activity: ChannelActivity,
    speech: SpeechEmbeddings,
    candidates: Sequence[Clustering],
    speaker_count: int,
    model: NeuralModel,
) -> Iterator[DiarizedSpeaker]:
    config = model.config
    labels = candidates[speaker_count - 1].labels
    resegmentation = resegment_speech(speech, labels, config.resegmentation)
    posteriors = resegmentation.posteriors
    speaker_intervals = find_turn_intervals(
        speech, posteriors, activity.class_probabilities, activity.speech_mask, config
    )
    for index, intervals in enumerate(speaker_intervals):
        turn_features = compute_turn_features(
            speech, resegmentation, candidates, index, intervals, config
        )
        confidences = sigmoid(model.turn_classifier.compute_log_odds(turn_features)).tolist()
        times = (intervals / config.features.frame_rate).tolist()
        turns = [
            Turn(start, end, "", confidence)
            for (start, end), confidence in zip(times, confidences, strict=True)
        ]
        if turns:
            speech_seconds = sum(turn.duration for turn in turns)
            embed = partial(
                _compute_speaker_voiceprint, activity.features, speech, posteriors[:, index], model
            )
            yield DiarizedSpeaker(turns, activity.channel_index, speech_seconds, embed)


def diarize_features(
    features: Sequence[ChannelFeatures],
    model: NeuralModel,
    *,
    min_speakers: int = 1,
    max_speakers: float = np.inf,
    channels: str = "auto",
) -> tuple[list[DiarizedSpeaker], list[Sound]]:
    """Return the speakers of a recording, and its intervals of music and tones.

    Args:
        features: One entry per channel.
        model: The trained model.
        min_speakers: Lower bound on the speaker count, met if there is enough speech.
        max_speakers: Upper bound on the speaker count.
        channels: `auto`, `split` or `mix`.
    """
    config = model.config
    if not features or features[0].frame_count < config.features.min_recording_frames:
        return [], []
    activities = select_channels(features, model, channels, max_speakers)
    speech_mask = np.logical_or.reduce([activity.speech_mask for activity in activities])
    probabilities = np.maximum.reduce([activity.class_probabilities for activity in activities])
    sounds = sorted(find_sounds(probabilities, speech_mask, config))
    activities = [activity for activity in activities if activity.speech_mask.any()]
    if not activities:
        return [], sounds
    embeddings = [
        extract_embeddings(activity.features, activity.speech_mask, model)
        for activity in activities
    ]
    # On a mono call, the first split may isolate a noise although there are two speakers.
    min_count = max(min_speakers, 2 if len(embeddings) == 1 else 1)
    candidates = [
        compute_clusterings(speech, model.pair_classifier, config.clustering, min_count)
        for speech in embeddings
    ]
    counts = count_speakers(
        candidates, config.speaker_count, min_speakers, max_speakers, is_mono=len(candidates) == 1
    )
    speakers: list[DiarizedSpeaker] = []
    for channel in zip(activities, embeddings, candidates, counts, strict=True):
        speakers += _build_speakers(*channel, model)
    return speakers, sounds
