"""Immutable records shared by all layers. Times are seconds from the start of the recording."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Self

Seconds = float
Role = Literal["agent", "customer"]
Direction = Literal["inbound", "outbound"]

MAX_TURN_PAUSE_SECONDS: Seconds = 0.3
DURATION_TOLERANCE_SECONDS: Seconds = 1.0  # Decoders disagree on the duration of a recording.


class Turn(NamedTuple):
    """An interval of one speaker's speech; `confidence` is the probability of `speaker`."""

    start: Seconds
    end: Seconds
    speaker: str
    confidence: float = 1.0

    @property
    def duration(self) -> Seconds:
        return self.end - self.start


class _ExtendedTuple:
    """Adds attributes to a named tuple without changing how it unpacks or compares.

    `os.stat_result` grew in the same way. Subclasses store the attributes in `__dict__`.
    """

    _fields: tuple[str, ...]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name!r}: {type(self).__name__} is immutable")

    def _get_attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields} | vars(self)

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**self._get_attributes() | changes)

    __replace__ = _replace

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self._get_attributes().items())
        return f"{type(self).__name__}({', '.join(arguments)})"


class _WordTuple(NamedTuple):
    start: Seconds
    end: Seconds
    word: str
    speaker: str | None = None


class Word(_ExtendedTuple, _WordTuple):  # type: ignore[misc]
    """A transcribed word. Unpacks and compares as `(start, end, word, speaker)`.

    Attributes:
        confidence: The recognizer's probability that the word is correct, if it reports one.
        channel: The zero-based audio channel that was transcribed, if the transcript has one.
    """

    confidence: float | None = None
    channel: int | None = None

    def __new__(
        cls,
        start: Seconds,
        end: Seconds,
        word: str,
        speaker: str | None = None,
        confidence: float | None = None,
        channel: int | None = None,
    ) -> Self:
        self = tuple.__new__(cls, (start, end, word, speaker))
        if confidence is not None or channel is not None:
            vars(self).update(confidence=confidence, channel=channel)
        return self


class _SpeakerTuple(NamedTuple):
    id: str
    role: Role | None = None
    role_evidence: str | None = None
    channel: int | None = None


class Speaker(_ExtendedTuple, _SpeakerTuple):  # type: ignore[misc]
    """A speaker on the call. Unpacks and compares as `(id, role, role_evidence, channel)`.

    Attributes:
        channel: The zero-based audio channel; None unless the channels were split.
        role_confidence: The probability that `role` is correct; None if it is not estimated.
    """

    role_confidence: float | None = None

    def __new__(
        cls,
        id: str,
        role: Role | None = None,
        role_evidence: str | None = None,
        channel: int | None = None,
        role_confidence: float | None = None,
    ) -> Self:
        self = tuple.__new__(cls, (id, role, role_evidence, channel))
        if role_confidence is not None:
            vars(self).update(role_confidence=role_confidence)
        return self


class Redaction(NamedTuple):
    """An interval whose words and audio were masked; `kind` is the type of personal data."""

    start: Seconds
    end: Seconds
    kind: str


class CallWarning(NamedTuple):
    """A problem with one call: a stable `code`, and a `message` that contains no path."""

    code: str
    message: str


class Sound(NamedTuple):
    """An interval of hold music or signaling tones."""

    start: Seconds
    end: Seconds
    kind: Literal["music", "tone"]


class Diarization(NamedTuple):
    """Who spoke when, before role assignment.

    Speakers are `speaker_1`, `speaker_2`, ... by first appearance. An enrolled voice has its
    name, and its role with the evidence `voice`.
    """

    duration: Seconds
    turns: tuple[Turn, ...]
    speakers: tuple[Speaker, ...]
    sounds: tuple[Sound, ...] = ()


def join_turns(turns: Iterable[Turn], pause: Seconds = MAX_TURN_PAUSE_SECONDS) -> list[Turn]:
    """Merge each speaker's turns across gaps shorter than `pause` seconds, and sort them.

    A merged turn's confidence is the duration-weighted mean of its parts.
    """
    joined: list[Turn] = []
    last_index_by_speaker: dict[str, int] = {}
    for turn in sorted(turns):
        index = last_index_by_speaker.get(turn.speaker)
        # Rounding keeps a gap of exactly `pause` from merging through floating-point error.
        if index is None or round(turn.start - joined[index].end, 6) >= pause:
            last_index_by_speaker[turn.speaker] = len(joined)
            joined.append(turn)
            continue
        previous = joined[index]
        weight = turn.duration / (previous.duration + turn.duration or 1.0)
        joined[index] = previous._replace(
            end=max(previous.end, turn.end),
            confidence=previous.confidence + weight * (turn.confidence - previous.confidence),
        )
    return sorted(joined)
