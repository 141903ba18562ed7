"""The parts of a result that the index, search and checks read."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import msgspec

from duologue.batch.manifest import Manifest
from duologue.calls.call import Call
from duologue.core.types import Speaker
from duologue.formats.result_schema import SpeakerEntry, WarningEntry
from duologue.review.metrics import compute_metric_values
from duologue.review.phrases import SpokenWord


class _StoredResult(msgspec.Struct):
    recording: str
    speakers: list[SpeakerEntry]
    metrics: dict[str, Any]
    words: list[SpokenWord] | None = None
    language: str | None = None
    warnings: list[WarningEntry] = []


_decode_result = msgspec.json.Decoder(_StoredResult).decode


class CallSummary(NamedTuple):
    """A call without its turns. `mtime` is that of the recording, or else of the result."""

    name: str
    agent_name: str | None
    metric_values: dict[str, float]
    words: Sequence[SpokenWord]
    speaker_roles: dict[str | None, str | None]
    language: str | None
    warning_codes: list[str]
    is_corrected: bool
    columns: Mapping[str, str] = {}
    audio_locations: Sequence[str] = ()
    mtime: float | None = None

    @classmethod
    def from_call(cls, call: Call) -> Self:
        """Summarize `call`, computing its metrics."""
        return cls(
            call.recording,
            call.agent_name or _find_enrolled_agent(call.speakers),
            compute_metric_values(call.row(), call.metrics),
            cast(Sequence[SpokenWord], call.words or ()),  # `Word` has the same attributes.
            {speaker.id: speaker.role for speaker in call.speakers},
            call.language,
            list(dict.fromkeys(warning.code for warning in call.warnings)),
            bool(call.provenance.get("corrections")),
        )

    @classmethod
    def decode(cls, manifest: Manifest, result_json: bytes) -> Self | None:
        """Summarize an unedited result from its stored metrics, without building a `Call`.

        Returns:
            None if msgspec rejects the JSON, as it does for a name that is not Unicode.
        """
        try:
            result = _decode_result(result_json)
        except msgspec.MsgspecError:
            return None
        return cls(
            result.recording,
            manifest.row.get("agent_name") or _find_enrolled_agent(result.speakers),
            compute_metric_values(manifest.row, result.metrics),
            result.words or (),
            {speaker.id: speaker.role for speaker in result.speakers},
            result.language,
            list(dict.fromkeys(warning.code for warning in result.warnings)),
            bool(manifest.corrections),
        )


def _find_enrolled_agent(speakers: Sequence[Speaker | SpeakerEntry]) -> str | None:
    return next((s.id for s in speakers if (s.role, s.role_evidence) == ("agent", "voice")), None)
