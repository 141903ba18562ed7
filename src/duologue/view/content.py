"""Results as the JSON values that the editor reads."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from duologue.calls.call import Call
from duologue.calls.phrases import group_words_by_turn
from duologue.core.text import join_words
from duologue.core.types import Seconds, Turn
from duologue.formats.plain_text import SPEAKER_ROWS
from duologue.formats.result_json import build_document
from duologue.formats.text_file import escape_field
from duologue.scoring.der.score import score_turns

TOTAL_LABELS = {
    "silence": "silence",
    "non_talk": "non-talk",
    "hold_estimate": "hold (estimate)",
    "overlap": "overlap",
}


class LabeledResult(NamedTuple):
    """A call merges turns across short pauses; `unmerged_turns` are those that a scorer reads."""

    label: str
    call: Call
    unmerged_turns: Sequence[Turn]


class Finding(NamedTuple):
    """An entry of the editor's Findings panel. With a `start`, it plays the call from there.

    `color` is a color name of the style sheet; `state` is `passed`, `failed` or `skipped`.
    """

    section: str
    label: str
    detail: str = ""
    start: Seconds | None = None
    color: str | None = None
    state: str = ""


def serialize_results(results: Sequence[LabeledResult]) -> list[dict[str, Any]]:
    """Return the editor's `results`. With several results, the first is the reference."""
    return [
        serialize_call(result.call)
        | {"label": result.label, "score": _score_result(results[0], result) if index else None}
        for index, result in enumerate(results)
    ]


def serialize_call(call: Call, findings: Sequence[Finding] = ()) -> dict[str, Any]:
    """Return one result for the editor.

    Returns:
        `document`, the result JSON without derived metrics; for each word, the index of its turn in
        `wordTurns` and a `1` in `spaces` if a space precedes it; and `summary`.
    """
    document = build_document(call, {"null_reasons": call.metrics["null_reasons"]})
    words = call.words or ()
    turn_indexes = {
        word: index for index, group in enumerate(group_words_by_turn(call)) for word in group
    }
    return {
        "document": document,
        "agentName": call.agent_name,
        "wordTurns": [turn_indexes.get(word) for word in words],
        "spaces": "".join(
            str(len(join_words(pair)) - len("".join(pair)))
            for pair in pairwise(["", *(word.word for word in words)])
        ),
        "summary": summarize_call(call, findings),
    }


def summarize_call(call: Call, findings: Sequence[Finding] = ()) -> dict[str, Any]:
    """Return what the editor derives from the metrics; `findings` are listed first."""
    metrics: Mapping[str, Any] = call.metrics
    rows = {
        name: [None if value is None else template.format(value) for value in values]
        for key, (name, template) in SPEAKER_ROWS.items()
        for values in [[metrics["speakers"][speaker.id][key] for speaker in call.speakers]]
        if any(value is not None for value in values)
    }
    holds = [{**hold, "kind": "hold"} for hold in metrics["hold_stretches"]]
    redactions = [item._asdict() | {"kind": "redacted"} for item in call.redactions]
    return {
        "metricNames": list(rows),
        "speakers": [
            {"id": speaker.id, "values": [values[index] for values in rows.values()]}
            for index, speaker in enumerate(call.speakers)
        ],
        "totals": [
            [label, "–" if metrics[key] is None else f"{metrics[key]:.1f} s"]
            for key, label in TOTAL_LABELS.items()
        ],
        "marks": holds + [sound._asdict() for sound in call.sounds] + redactions,
        "findings": [finding._asdict() for finding in (*findings, *_list_events(call))],
    }


def _list_events(call: Call) -> Iterator[Finding]:
    for warning in call.warnings:
        yield Finding("Warnings", warning.message, color="warning")
    colors = {speaker.id: speaker.role or "silence" for speaker in call.speakers}
    for section, stretches in {
        "Interruptions": call.metrics["interruption_stretches"],
        "Monologues": call.metrics["monologue_stretches"],
    }.items():
        for stretch in stretches:
            speaker, detail = stretch["speaker"], f"{stretch['end'] - stretch['start']:.1f} s"
            yield Finding(section, speaker, detail, stretch["start"], colors[speaker])
    holds = call.metrics["hold_stretches"]
    for gap in call.metrics["non_talk_stretches"]:
        label, color = ("hold", "hold") if gap in holds else ("dead air", "silence")
        detail = f"{gap['end'] - gap['start']:.1f} s"
        yield Finding("Hold and dead air", label, detail, gap["start"], color)


def _score_result(reference: LabeledResult, result: LabeledResult) -> dict[str, Any]:
    """Return the figures of `score turns`, and each reference speaker's index in `result`."""
    score = score_turns(reference.unmerged_turns, result.unmerged_turns)
    components = score.missed, score.false_alarm, score.confusion, score.errors
    (merged_score,) = score_turns(reference.call.turns, result.call.turns).recordings.values()
    indexes = {
        escape_field(speaker.id): index for index, speaker in enumerate(result.call.speakers)
    }
    mapped_ids = (
        merged_score.mapping.get(escape_field(speaker.id), "")
        for speaker in reference.call.speakers
    )
    return {
        "figures": [f"{part / score.scored:.1%}" if score.scored else "-" for part in components],
        "mapping": [indexes.get(speaker_id) for speaker_id in mapped_ids],
    }
