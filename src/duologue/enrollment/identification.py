"""Speaker identification against enrolled voices."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from duologue.core.errors import Option, UsageError
from duologue.core.files import StrPath
from duologue.core.types import Role, Seconds
from duologue.diarization.methods import LoadedModel
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.protocol import IdentifiableSpeaker
from duologue.enrollment.samples import load_samples
from duologue.enrollment.scoring import VoiceScorer
from duologue.enrollment.voices_file import EnrollmentSample

MIN_IDENTIFICATION_SECONDS: Seconds = 2.0


class SpeakerGallery:
    """Enrolled voices, ready for identification from any number of threads."""

    def __init__(self, samples: Sequence[EnrollmentSample], model: NeuralModel) -> None:
        by_identity: dict[tuple[str, Role], list[EnrollmentSample]] = defaultdict(list)
        for sample in samples:
            by_identity[sample.name, sample.role].append(sample)
        self._identities = list(by_identity)
        self._scorer = VoiceScorer(model)
        self._centroids = np.array([self._scorer.compute_centroid(s) for s in by_identity.values()])

    def identify(self, speakers: Sequence[IdentifiableSpeaker]) -> dict[int, tuple[str, Role]]:
        """Return the name and role of each identified speaker, by index; a name is used once."""
        matches = []
        for index, speaker in enumerate(speakers):
            if self._identities and speaker.speech_seconds >= MIN_IDENTIFICATION_SECONDS:
                scores = self._scorer.compute_scores(speaker.voiceprint, self._centroids)
                if scores.max() >= self._scorer.compute_threshold(scores, speaker.speech_seconds):
                    matches.append((float(scores.max()), index, int(scores.argmax())))
        best_indexes = {voice_index: index for _, index, voice_index in sorted(matches)}
        return {index: self._identities[voice] for voice, index in best_indexes.items()}


def load_gallery(path: StrPath, model: LoadedModel) -> SpeakerGallery:
    """Read the voices file `path`, with voiceprints in the embedding space of `model`.

    Raises:
        UsageError: `model` is not a model of the default method.
        InputError: The file cannot be read.
    """
    if not isinstance(model.weights, NeuralModel):
        raise UsageError(t"{Option('voices')} needs the default method, not {model.method}")
    return SpeakerGallery(load_samples(path, model), model.weights)
