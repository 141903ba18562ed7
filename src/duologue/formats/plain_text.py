"""Human-readable text: a call's timeline with its metrics, and its dialogue."""

from collections.abc import Mapping, Sequence
from typing import Any

from duologue.core.result import CallResult
from duologue.core.tables import format_table
from duologue.core.text import Line, format_speaker_name, replace_control_characters
from duologue.core.types import Seconds

# Metric key: (row heading, format string).
SPEAKER_ROWS = {
    "talk_time": ("talk time", "{:.1f} s"),
    "talk_ratio": ("talk ratio", "{:.0%}"),
    "talk_share_of_duration": ("share of duration", "{:.0%}"),
    "longest_monologue": ("longest monologue", "{:.1f} s"),
    "response_latency_median": ("median response", "{:.1f} s"),
    "response_latency_max": ("slowest response", "{:.1f} s"),
    "interruptions": ("interruptions", "{}"),
    "interruption_overlap": ("overlap in those", "{:.1f} s"),
    "words_per_minute": ("words per minute", "{:.0f}"),
}


def format_timestamp(time: Seconds) -> str:
    """Return `time` as `[H:]M:SS.S`."""
    minutes, tenths = divmod(round(time * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def format_timeline(call: CallResult, lines: Sequence[Line], metrics: Mapping[str, Any]) -> str:
    """Return a table of the call's `lines` and sounds, followed by its `metrics`."""
    title = f"{replace_control_characters(call.recording)}  {format_timestamp(call.duration)}"
    sounds = [Line(sound.start, sound.end, f"({sound.kind})") for sound in call.sounds]
    rows = [
        [format_timestamp(line.start), format_timestamp(line.end), line.speaker, line.text]
        for line in sorted([*lines, *sounds])
    ]
    if not call.turns:
        return f"{title}  no speech\n{_format_rows(rows, '>><<')}"
    return (
        f"{title}\n\n{_format_rows(rows, '>><<')}\n"
        f"{_format_rows(_build_speaker_rows(call, metrics), '<')}\n"
        f"silence {metrics['silence']:.1f} s, non-talk {metrics['non_talk']:.1f} s, "
        f"hold (estimate) {metrics['hold_estimate']:.1f} s, overlap {metrics['overlap']:.1f} s\n"
    )


def _build_speaker_rows(call: CallResult, metrics: Mapping[str, Any]) -> list[list[str]]:
    rows = [
        ["", *(replace_control_characters(speaker.id) for speaker in call.speakers)],
        ["role", *(speaker.role or "-" for speaker in call.speakers)],
        [
            "role evidence",
            *(replace_control_characters(str(s.role_evidence or "-")) for s in call.speakers),
        ],
    ]
    for key, (heading, template) in SPEAKER_ROWS.items():
        values = [metrics["speakers"][speaker.id][key] for speaker in call.speakers]
        if any(value is not None for value in values):
            rows.append([heading, *("-" if v is None else template.format(v) for v in values)])
    return rows


def _format_rows(rows: list[list[str]], alignments: str) -> str:
    return format_table(rows, alignments) + "\n" if rows else ""


def format_dialogue(lines: Sequence[Line]) -> str:
    """Return `Speaker: text` for each line."""
    return "".join(f"{format_speaker_name(line.speaker)}: {line.text}\n" for line in lines)
