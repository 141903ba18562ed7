"""The schema of the result JSON. Readers ignore unknown keys, so keys can be added to a format."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from duologue.core.types import Role
from duologue.formats.text_file import MAX_TIME_SECONDS

Time = Annotated[float, Meta(ge=0, le=MAX_TIME_SECONDS)]
Probability = Annotated[float, Meta(ge=0, le=1)]
ChannelIndex = Annotated[int, Meta(ge=0)]


class IntervalEntry(Struct):
    """An interval, in seconds from the start of the recording."""

    start: Time
    end: Time

    def __post_init__(self) -> None:
        if self.end < self.start:
            raise ValueError(f"the end {self.end} is before the start {self.start}")


class TurnEntry(IntervalEntry):
    """One speaker's turn; `confidence` is the probability of `speaker`."""

    speaker: str
    confidence: Probability = 1.0


class WordEntry(IntervalEntry):
    """A word, with the recognizer's `confidence` and `channel` if it reported them."""

    word: str
    speaker: str
    confidence: float | None = None
    channel: ChannelIndex | None = None


class SoundEntry(IntervalEntry):
    """Hold music or signaling tones."""

    kind: Literal["music", "tone"]


class RedactionEntry(IntervalEntry):
    """An interval that was masked; `kind` is the type of personal data."""

    kind: str


class SpeakerEntry(Struct):
    """A speaker. The first agent's `name` repeats the result's `agent_name`."""

    id: str
    role: Role | None = None
    role_evidence: str | None = None
    role_confidence: Probability | None = None
    channel: ChannelIndex | None = None
    name: str | None = None


class AudioEntry(Struct):
    """The recording's sample rate in Hz and its channel count."""

    rate: int
    channels: int


class WarningEntry(Struct):
    """A problem with the input or the result."""

    code: str
    message: str


class ResultDocument(Struct, kw_only=True):
    """The result of diarizing one call. `metrics` are derived from the other fields."""

    format: float
    recording: str
    duration: Time
    audio: AudioEntry | None = None
    agent_name: str | None = None
    language: str | None = None
    speakers: tuple[SpeakerEntry, ...] = ()
    turns: tuple[TurnEntry, ...]
    sounds: tuple[SoundEntry, ...] = ()
    words: tuple[WordEntry, ...] | None = None
    redactions: tuple[RedactionEntry, ...] = ()
    warnings: tuple[WarningEntry, ...] = ()
    metrics: dict[str, Any] | None = None
    provenance: dict[str, Any] = {}
