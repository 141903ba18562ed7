"""The result of diarizing one call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from duologue.core.types import CallWarning, Redaction, Seconds, Sound, Speaker, Turn, Word


class AudioInfo(NamedTuple):
    """The recording's sample rate in Hz, its channel count, and its paths or URLs.

    A pair of legs has two `locations`. They are not serialized, because files move.
    """

    rate: int
    channels: int
    locations: tuple[str, ...] = ()


@dataclass(frozen=True)
class CallResult:
    """The data of a result JSON, without the metrics that are derived from it.

    Attributes:
        recording: The call's id.
        duration: The decoded duration in seconds.
        turns: Sorted by start time. Turns of different speakers may overlap.
        speakers: In order of first appearance.
        sounds: Hold music and tones.
        words: In transcript order; None without a transcript.
        agent_name: The `agent_name` option.
        audio: The format and location of the recording.
        provenance: The version, options, model and input digests that produced the result.
        language: The transcript's language code, if it is known.
        redactions: The intervals whose words were masked.
        warnings: Problems with the input or the result.
        interruptions_null_reason: Why `turns` do not give a reliable count of interruptions, if so.
    """

    recording: str
    duration: Seconds
    turns: tuple[Turn, ...] = ()
    speakers: tuple[Speaker, ...] = ()
    sounds: tuple[Sound, ...] = ()
    words: tuple[Word, ...] | None = None
    agent_name: str | None = None
    audio: AudioInfo | None = field(default=None, compare=False)
    provenance: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    language: str | None = None
    redactions: tuple[Redaction, ...] = ()
    warnings: tuple[CallWarning, ...] = ()
    interruptions_null_reason: str | None = None

    def party(self, role: str) -> Speaker | None:
        """Return the first speaker whose role is `role`, or None."""
        return next((speaker for speaker in self.speakers if speaker.role == role), None)
