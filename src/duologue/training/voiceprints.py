"""The labeled voiceprints on which speaker identification is calibrated."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from duologue.core.progress import Progress
from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.embedding import compute_channel_voiceprint
from duologue.diarization.neural.model import NeuralModel
from duologue.enrollment.identification import MIN_IDENTIFICATION_SECONDS
from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.simulation.channel import TelephoneChannel
from duologue.simulation.corpus import prepare_speakers
from duologue.simulation.manifest import load_sessions
from duologue.training.config import DataSplit
from duologue.training.corpus import extract_sessions, extract_speech, group_calls, read_call

CALL_GROUP = "calls"
_EXCERPT_SECONDS = (2, 4, 8, 15, 30, 30, 30)
_MIN_SAMPLE_COUNT = int(MIN_IDENTIFICATION_SECONDS * SAMPLE_RATE)
_MAX_PART_COUNT = 3


class LabeledVoiceprints(NamedTuple):
    """Voiceprints from several sessions per speaker; each array has a row per voiceprint.

    Attributes:
        vectors: Shape (count, dim).
        speaker_ids: The speaker.
        group_ids: The population: `CALL_GROUP` for real calls, else a corpus and language.
        speech_seconds: The duration of the speech.
        is_held_out: The networks were not trained on the speaker.
    """

    vectors: Floats
    speaker_ids: np.ndarray
    group_ids: np.ndarray
    speech_seconds: np.ndarray
    is_held_out: np.ndarray

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the rows where `mask` is true."""
        return type(self)(*(array[mask] for array in self))


def _generate_sessions(split: DataSplit, rng: Generator) -> Iterator[tuple[str, str, Floats]]:
    """Yield the speaker, the group and the concatenated speech of each session.

    A leg of a call is a session as it is. Other speech is divided, and each part is passed
    through a random telephone channel.
    """
    for source in prepare_speakers(load_sessions(split.speech)):
        speech = extract_speech(source).astype(np.float32)
        count = min(speech.size // _MIN_SAMPLE_COUNT, _MAX_PART_COUNT)
        for part in np.array_split(speech, count) if count > 1 else ():
            samples = TelephoneChannel.random(rng).apply(part.ravel(), rng)
            yield source.speaker, f"{source.corpus}/{source.language}", samples
    for leg in (leg for call in group_calls(split.calls) for leg in read_call(call)):
        for session in extract_sessions(leg):
            yield session.speaker, CALL_GROUP, session.frames.astype(np.float32).ravel()


def compute_labeled_voiceprints(
    model: NeuralModel, training: DataSplit, held_out: DataSplit, rng: Generator, progress: Progress
) -> LabeledVoiceprints:
    """Return a voiceprint of a random excerpt of each session of the speakers who have several.

    Of `training`, only the calls are used: too few real callers are held out to show how a voice
    varies between telephones.
    """
    excerpts = defaultdict(list)
    split = DataSplit(held_out.speech, training.calls + held_out.calls)
    for speaker, group, samples in _generate_sessions(split, rng):
        length = min(int(rng.choice(_EXCERPT_SECONDS)) * SAMPLE_RATE, len(samples))
        start = rng.integers(len(samples) - length + 1)
        if len(samples) >= _MIN_SAMPLE_COUNT:
            excerpts[speaker, group].append(samples[start : start + length].copy())
    rows, held_out_ids = [], held_out.speakers
    for speaker, group in progress(excerpts, "Calibrating identification", len(excerpts)):
        for samples in excerpts[speaker, group] if len(excerpts[speaker, group]) > 1 else ():
            (features,), seconds = extract_features([samples[:, None]], model.config.features)
            vector = compute_channel_voiceprint(features, model)
            rows.append((vector, speaker, group, seconds, speaker in held_out_ids))
    columns = list(zip(*rows, strict=True)) or [()] * len(LabeledVoiceprints._fields)
    return LabeledVoiceprints(*map(np.array, columns))
