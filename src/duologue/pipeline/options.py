"""The options that determine one call's result, validated once for every interface."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from duologue.audio import RawFormat
from duologue.calls.metrics_config import MetricsConfig
from duologue.core.errors import Option, UsageError
from duologue.core.files import StrPath
from duologue.core.types import Direction, Seconds
from duologue.redaction.kinds import KEYPAD, parse_kinds

type Method = Literal["bayes", "ivector"]
type ChannelMode = Literal["auto", "mix", "split"]
type FirstSpeaker = Literal["agent", "customer", "none"]
type AgentChannel = Literal["left", "right"]

CHOICES = {
    "method": ("bayes", "ivector"),
    "channels": ("auto", "mix", "split"),
    "first": ("agent", "customer", "none"),
    "agent_channel": ("left", "right"),
    "direction": ("inbound", "outbound"),
}
COUNT_OPTIONS = ("speakers", "min_speakers", "max_speakers")
FILE_OPTIONS = ("model", "voices", "turns", "transcript", "cues", "redact_patterns")
DEFAULT_WHISPER = "small"
DEFAULT_LATENCY_SECONDS: Seconds = 1.0

_EXCLUSIVE_OPTIONS = {
    "speakers": ("min_speakers", "max_speakers"),
    "transcript": ("transcribe",),
    "turns": (*COUNT_OPTIONS, "method", "model", "voices"),
}
# Recorded only when set, so that a stored result without them has the same provenance.
_OMITTED_WHEN_UNSET = (
    "redact",
    "redact_kinds",
    "direction",
)
_DEFAULT_METRICS_CONFIG = MetricsConfig()


def format_flag(name: str) -> str:
    """Return the command-line flag of the option `name`."""
    return Option(name).format(flags=True)


class OptionKeywords(TypedDict, total=False):
    """The fields of `Options` as keyword arguments, for type checkers and editors."""

    speakers: int | None
    min_speakers: int | None
    max_speakers: int | None
    method: Method | None
    model: StrPath | None
    raw: str | None
    channels: ChannelMode
    first: FirstSpeaker | None
    agent_channel: AgentChannel | None
    direction: Direction | None
    agent_name: str | None
    voices: StrPath | None
    turns: StrPath | None
    transcript: object
    transcribe: bool
    whisper: StrPath | None
    language: str | None
    cues: StrPath | None
    redact: bool
    redact_kinds: str | Sequence[str] | None
    redact_patterns: StrPath | None
    hold_seconds: Seconds
    interruption_seconds: Seconds
    monologue_pause_seconds: Seconds
    backchannel_seconds: Seconds


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `duologue diarize`. None means that an option is not set.

    Attributes:
        speakers: The exact number of speakers.
        min_speakers: A lower bound on the estimated number of speakers.
        max_speakers: An upper bound on the estimated number of speakers.
        method: The diarization method; by default that of `model`, or `bayes`.
        model: A model file from `duologue train`.
        raw: `ENCODING:RATE:CHANNELS` of headerless audio.
        channels: Whether to downmix the channels or diarize them separately.
        first: The role of the first speaker, absent better evidence; `none` assigns no roles.
        agent_channel: The agent's channel in a two-channel recording.
        direction: Whether the customer (`inbound`) or the agent (`outbound`) placed the call.
        agent_name: The agent's name, stored in the result.
        voices: A voices file from `enroll`, for speaker identification.
        turns: An RTTM or result JSON to use instead of diarizing, or a directory of them.
        transcript: A transcript file, a directory of them, or a recognizer's result object.
        transcribe: Whether to transcribe the call with faster-whisper.
        whisper: The Whisper model's name or directory.
        language: The language code for `transcribe`; detected by default.
        cues: A TOML file of additional phrases that indicate a role.
        redact: Whether to mask identifiers in the words and list their intervals. Without a
            `transcript`, it implies `transcribe`.
        redact_kinds: The kinds of data to redact, as a list or separated by commas; by default all.
        redact_patterns: A TOML file of additional patterns and keywords to redact.
        hold_seconds: The minimum non-talk interval that counts as hold without music.
        interruption_seconds: The minimum duration of an interrupting turn.
        monologue_pause_seconds: The maximum pause within a monologue.
        backchannel_seconds: Turns shorter than this are back-channels.

    Raises:
        UsageError: A value is invalid, or two options contradict each other.
    """

    speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None
    method: Method | None = None
    model: StrPath | None = None
    raw: str | None = None
    channels: ChannelMode = "auto"
    first: FirstSpeaker | None = None
    agent_channel: AgentChannel | None = None
    direction: Direction | None = None
    agent_name: str | None = None
    voices: StrPath | None = None
    turns: StrPath | None = None
    transcript: Any = None
    transcribe: bool = False
    whisper: StrPath | None = None
    language: str | None = None
    cues: StrPath | None = None
    redact: bool = False
    redact_kinds: str | Sequence[str] | None = None
    redact_patterns: StrPath | None = None
    hold_seconds: Seconds = _DEFAULT_METRICS_CONFIG.hold_seconds
    interruption_seconds: Seconds = _DEFAULT_METRICS_CONFIG.interruption_seconds
    monologue_pause_seconds: Seconds = _DEFAULT_METRICS_CONFIG.monologue_pause_seconds
    backchannel_seconds: Seconds = _DEFAULT_METRICS_CONFIG.backchannel_seconds

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Return `Options(**keywords)`, raising `UsageError` for an unknown name."""
        names = [field.name for field in fields(cls)]
        if unknown := sorted(keywords.keys() - names):
            raise UsageError(
                f"there is no option {unknown[0]!r}",
                option=unknown[0],
                hint=f"use {', '.join(names)}",
            )
        return cls(**keywords)

    def __post_init__(self) -> None:
        self._validate_values()
        self._validate_combinations()

    def _validate_values(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (*choices, getattr(Options, name)):
                raise UsageError(t"{Option(name)} is {value!r}", hint=f"use {' or '.join(choices)}")
        for name in COUNT_OPTIONS:
            value = getattr(self, name)
            if value is not None and not (hasattr(value, "__index__") and value >= 1):
                raise UsageError(t"{Option(name)} is {value!r}", hint="use a whole number from 1")
        for name in MetricsConfig._fields:
            value = getattr(self, name)
            if not (hasattr(value, "__float__") and 0 <= value < math.inf):
                raise UsageError(
                    t"{Option(name)} is {value!r}", hint="use a number of seconds from 0"
                )
        for name in ("raw", "agent_name", "language"):
            if not isinstance(value := getattr(self, name), str | None):
                raise UsageError(t"{Option(name)} is {value!r}", hint="give a string")
        parse_kinds(self.redact_kinds)
        if self.raw is not None:
            RawFormat.parse(self.raw)
        for name in (*FILE_OPTIONS, "whisper"):
            value = getattr(self, name)
            if name != "transcript" and not isinstance(value, str | os.PathLike | None):
                raise UsageError(t"{Option(name)} is a {type(value).__name__}", hint="give a path")

    def _validate_combinations(self) -> None:
        set_names = {name for name, value in self.get_keywords().items() if value is not None}
        if not self.transcribe:
            set_names.discard("transcribe")
        for name, required_name, is_usable in (
            ("redact_kinds", "redact", self.redact),
            ("redact_patterns", "redact", self.redact),
            ("language", "transcribe", self.transcribe or self.redact),
            ("whisper", "transcribe", self.uses_recognizer),
        ):
            if name in set_names and not is_usable:
                raise UsageError(
                    t"{Option(name)} needs {Option(required_name)}", hint="add that, or drop it"
                )
        if "cues" in set_names and self.transcript is None and not self.uses_recognizer:
            raise UsageError(
                t"{Option('cues')} needs words",
                hint=t"add {Option('transcript')} or {Option('transcribe')}, or drop it",
            )
        conflicts = [
            (Option(name), Option(other_name))
            for name, other_names in _EXCLUSIVE_OPTIONS.items()
            if name in set_names
            for other_name in sorted(set_names.intersection(other_names))
        ]
        if self.agent_channel and self.channels == "mix":
            conflicts.append((Option("agent_channel"), Option("channels", "mix")))
        if self.agent_channel and self.first == "none":
            conflicts.append((Option("agent_channel"), Option("first", "none")))
        if conflicts:
            option, other_option = conflicts[0]
            raise UsageError(t"{option} contradicts {other_option}", hint="drop one of them")
        if (self.min_speakers or 1) > (self.max_speakers or math.inf):
            raise UsageError(
                t"{Option('min_speakers')} exceeds {Option('max_speakers')}",
                hint="swap or change them",
            )

    @property
    def metrics_config(self) -> MetricsConfig:
        """The thresholds of the call metrics."""
        return MetricsConfig(*(float(getattr(self, name)) for name in MetricsConfig._fields))

    @property
    def uses_recognizer(self) -> bool:
        """Whether to transcribe: on request, or to redact speech without a transcript."""
        if self.transcribe or not self.redact or self.transcript is not None:
            return self.transcribe
        return self.redact_patterns is not None or parse_kinds(self.redact_kinds) != {KEYPAD}

    @property
    def whisper_model(self) -> str:
        """The name or directory of the Whisper model to use."""
        return os.fspath(self.whisper or DEFAULT_WHISPER)

    def get_keywords(self) -> dict[str, Any]:
        """Return the options as keyword arguments of `diarize`."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def get_provenance(self) -> dict[str, Any]:
        """Return the options that a result records. Files are recorded by digest instead."""
        recorded = {
            name: value
            for name, value in self.get_keywords().items()
            if name not in FILE_OPTIONS and (value or name not in _OMITTED_WHEN_UNSET)
        }
        recorded |= {name: int(recorded[name]) for name in COUNT_OPTIONS if recorded[name]}
        if self.redact_kinds:
            recorded["redact_kinds"] = sorted(parse_kinds(self.redact_kinds))
        if self.uses_recognizer:
            recorded["whisper"] = Path(self.whisper_model).name
        return recorded | self.metrics_config._asdict()
