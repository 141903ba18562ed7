"""The i-vector method as a `DiarizationMethod`."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from duologue.audio.mixing import downmix
from duologue.core.errors import Option, UsageError
from duologue.core.types import Diarization, Speaker
from duologue.diarization.ivector.model import IvectorModel
from duologue.diarization.ivector.stages import diarize
from duologue.diarization.protocol import SpeakerIdentifier, build_diarization
from duologue.features.mel import SAMPLE_RATE, Floats

_DEFAULT_SPEAKER_COUNT = 2


class IvectorMethod:
    """Diarizes the downmix, with two speakers unless the bounds exclude that count."""

    def load_weights(self, arrays: Mapping[str, np.ndarray]) -> IvectorModel:
        return IvectorModel.from_arrays(arrays)

    def diarize(
        self,
        blocks: Iterable[Floats],
        weights: IvectorModel,
        *,
        min_speakers: int,
        max_speakers: float,
        channels: str,
        gallery: SpeakerIdentifier | None,
    ) -> Diarization:
        if gallery or channels == "split":
            raise UsageError(
                t"{Option('voices')} and {Option('channels', 'split')} "
                t"need the default method, not ivector"
            )
        sample_count = 0

        def downmix_blocks() -> Iterator[Floats]:
            nonlocal sample_count
            for block in blocks:
                sample_count += len(block)
                yield downmix(block)

        speaker_count = int(min(max(_DEFAULT_SPEAKER_COUNT, min_speakers), max_speakers))
        turns = diarize(downmix_blocks(), weights, speaker_count)
        speaker_turns = [
            (Speaker(""), [turn for turn in turns if turn.speaker == label])
            for label in {turn.speaker for turn in turns}
        ]
        return build_diarization(sample_count / SAMPLE_RATE, speaker_turns)
