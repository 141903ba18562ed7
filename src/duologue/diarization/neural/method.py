"""The default method as a `DiarizationMethod`."""

from collections.abc import Iterable, Mapping

import numpy as np

from duologue.core.types import Diarization, Speaker
from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.offline import diarize_features
from duologue.diarization.protocol import SpeakerIdentifier, build_diarization
from duologue.features.mel import Floats


class NeuralMethod:
    """Counts the speakers, diarizes channels separately and identifies enrolled voices."""

    def load_weights(self, arrays: Mapping[str, np.ndarray]) -> NeuralModel:
        return NeuralModel.from_arrays(arrays)

    def diarize(
        self,
        blocks: Iterable[Floats],
        weights: NeuralModel,
        *,
        min_speakers: int,
        max_speakers: float,
        channels: str,
        gallery: SpeakerIdentifier | None,
    ) -> Diarization:
        features, duration = extract_features(blocks, weights.config.features)
        speakers, sounds = diarize_features(
            features,
            weights,
            min_speakers=min_speakers,
            max_speakers=max_speakers,
            channels=channels,
        )
        identities = gallery.identify(speakers) if gallery else {}
        speaker_turns = []
        for index, diarized in enumerate(speakers):
            name, role = identities.get(index, ("", None))
            speaker = Speaker(
                name, role, role_evidence="voice" if name else None, channel=diarized.channel_index
            )
            speaker_turns.append((speaker, diarized.turns))
        return build_diarization(duration, speaker_turns, sounds)
