"""The events of a live stream. Times are seconds from the start of the stream."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from duologue.calls.call import Call
from duologue.calls.metric_types import CallMetrics
from duologue.core.types import Role, Seconds
from duologue.formats.result_json import build_document, format_json_line


@dataclass(frozen=True, kw_only=True)
class _Event:
    """`audio_time` is the duration of the audio that was consumed when the event was emitted."""

    type: ClassVar[str]
    audio_time: Seconds

    def to_dict(self) -> dict[str, Any]:
        """Return the event's JSON object as built-in types."""
        return {"type": self.type, **vars(self)}

    def to_json(self) -> str:
        """Return the event as one line of JSON, without a newline."""
        return format_json_line(self.to_dict())


@dataclass(frozen=True, kw_only=True)
class SegmentEvent(_Event):
    """The final label of a short interval of speech. `speaker` is stable within a stream."""

    type: ClassVar[Literal["segment"]] = "segment"
    start: Seconds
    end: Seconds
    speaker: str


@dataclass(frozen=True, kw_only=True)
class SpeakerEvent(_Event):
    """A new speaker, or a revision of a speaker's role or enrolled name."""

    type: ClassVar[Literal["speaker"]] = "speaker"
    speaker: str
    name: str | None
    role: Role | None
    role_evidence: str | None
    role_confidence: float | None
    channel: int | None


@dataclass(frozen=True, kw_only=True)
class SoundEvent(_Event):
    """An interval of music or tones. A long sound arrives as adjacent intervals."""

    type: ClassVar[Literal["sound"]] = "sound"
    start: Seconds
    end: Seconds
    kind: Literal["music", "tone"]


@dataclass(frozen=True, kw_only=True)
class MetricsEvent(_Event):
    """The metrics of all segments so far, keyed by the stream's speaker ids."""

    type: ClassVar[Literal["metrics"]] = "metrics"
    metrics: CallMetrics


@dataclass(frozen=True, kw_only=True)
class ResultEvent(_Event):
    """The last event: the offline result of the whole stream.

    Attributes:
        result: The call, as `diarize` returns it.
        speaker_ids: For each of the stream's speaker ids, the id in `result` that it overlaps most.
    """

    type: ClassVar[Literal["result"]] = "result"
    result: Call
    speaker_ids: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """Return the event's JSON object, with the result JSON under `result`."""
        return super().to_dict() | {"result": build_document(self.result, self.result.metrics)}


type StreamEvent = SegmentEvent | SpeakerEvent | SoundEvent | MetricsEvent | ResultEvent
