"""The interface that every diarization method implements."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Protocol

import numpy as np

from duologue.core.types import Diarization, Role, Seconds, Sound, Speaker, Turn, join_turns
from duologue.features.mel import Floats


class IdentifiableSpeaker(Protocol):
    """What identification needs to know about a diarized speaker."""

    @property
    def speech_seconds(self) -> Seconds: ...

    @property
    def voiceprint(self) -> Floats:
        """A unit-length speaker embedding; reading it may run a network."""


class SpeakerIdentifier(Protocol):
    """Matches diarized speakers against enrolled voices."""

    def identify(self, speakers: Sequence[IdentifiableSpeaker], /) -> dict[int, tuple[str, Role]]:
        """Return the name and role of each identified speaker, by index in `speakers`."""


class DiarizationMethod[Weights](Protocol):
    """A stateless diarization algorithm; `Weights` is the type of its trained parameters."""

    def load_weights(self, arrays: Mapping[str, np.ndarray]) -> Weights:
        """Build the parameters from the arrays of a model file.

        Raises:
            KeyError, ValueError, TypeError: An array is missing or has the wrong shape or type.
        """

    def diarize(
        self,
        blocks: Iterable[Floats],
        weights: Weights,
        *,
        min_speakers: int,
        max_speakers: float,
        channels: str,
        gallery: SpeakerIdentifier | None,
    ) -> Diarization:
        """Diarize `blocks`; the arguments are those of `find_speakers`, with explicit bounds."""


def build_diarization(
    duration: Seconds,
    speaker_turns: Iterable[tuple[Speaker, list[Turn]]],
    sounds: Iterable[Sound] = (),
) -> Diarization:
    """Assemble a result from each speaker's turns, clipped to `duration`.

    Speakers with an empty id become `speaker_1`, `speaker_2`, ... in order of first appearance.
    """
    speakers: list[Speaker] = []
    all_turns: list[Turn] = []
    speaker_turns = sorted(speaker_turns, key=lambda pair: min(pair[1]))
    names = {speaker.id for speaker, _ in speaker_turns}
    unused_ids = (f"speaker_{n}" for n in count(1) if f"speaker_{n}" not in names)
    for speaker, turns in speaker_turns:
        speaker_id = speaker.id or next(unused_ids)
        speakers.append(speaker._replace(id=speaker_id))
        all_turns += [t._replace(end=min(t.end, duration), speaker=speaker_id) for t in turns]
    return Diarization(duration, tuple(join_turns(all_turns)), tuple(speakers), tuple(sounds))
