"""The keys of `Call.metrics`, for type checkers and editors. docs/diarize.md defines each."""

from typing import TypedDict

from duologue.core.types import Seconds


class Stretch(TypedDict):
    """An interval of the call."""

    start: Seconds
    end: Seconds


class SpeakerStretch(Stretch):
    """An interval that is attributed to the speaker with the id `speaker`."""

    speaker: str


class SpeakerMetrics(TypedDict):
    """The metrics of one speaker, or of all speakers with one role."""

    talk_time: Seconds
    talk_ratio: float | None
    talk_share_of_duration: float | None
    interruptions: int | None
    interruption_overlap: Seconds | None
    longest_monologue: Seconds
    response_latency_median: Seconds | None
    response_latency_max: Seconds | None
    words: int | None
    words_per_minute: float | None


class CallMetrics(TypedDict):
    """The metrics of a call. `null_reasons` explains each metric that could not be measured."""

    silence: Seconds
    non_talk: Seconds
    non_talk_stretches: list[Stretch]
    hold_estimate: Seconds
    hold_stretches: list[Stretch]
    overlap: Seconds
    interruptions: int | None
    interruption_stretches: list[SpeakerStretch]
    monologue_stretches: list[SpeakerStretch]
    speakers: dict[str, SpeakerMetrics]
    roles: dict[str, SpeakerMetrics]
    thresholds: dict[str, Seconds]
    null_reasons: dict[str, str]
