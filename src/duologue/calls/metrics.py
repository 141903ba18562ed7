"""Conversation metrics, computed from a call's turns. docs/diarize.md defines each."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import Any, NamedTuple

from duologue.calls.metric_types import CallMetrics, SpeakerMetrics, SpeakerStretch
from duologue.calls.metrics_config import MetricsConfig
from duologue.core.intervals import Interval, IntervalSet, find_overlaps, get_duration
from duologue.core.result import CallResult
from duologue.core.types import Seconds, Turn

NON_TALK_SECONDS: Seconds = 3.0  # A longer pause is non-talk, as in Amazon Connect.
MIN_HOLD_MUSIC_SECONDS: Seconds = 5.0
LISTED_MONOLOGUE_SECONDS: Seconds = 20.0

ROLES = ("agent", "customer")
CALL_COLUMNS = ("silence", "non_talk", "hold_estimate", "overlap", "interruptions")
PARTY_COLUMNS = tuple(SpeakerMetrics.__annotations__)
COLUMNS = (
    *("recording", "duration", "speakers", "role_evidence", "agent_name"),
    *CALL_COLUMNS,
    *(f"{role}_{column}" for role in ROLES for column in PARTY_COLUMNS),
    *("role_confidence", "warnings"),
)


class _Interruption(NamedTuple):
    turn: Turn
    overlap_seconds: Seconds


class _SpeakerStatistics(NamedTuple):
    """Measurements by speaker id. A field is None if it cannot be measured on the call."""

    talk_times: dict[str, Seconds]
    word_counts: Counter[str | None] | None
    interruptions: dict[str, list[_Interruption]] | None
    monologues: dict[str, list[Interval]]
    response_latencies: dict[str, list[Seconds]]


def compute_metrics(call: CallResult, config: MetricsConfig) -> CallMetrics:
    """Return the metrics of the call, of each speaker and of each role. Times are in seconds."""
    silences = IntervalSet(call.turns).find_gaps(call.duration)
    non_talk = [gap for gap in silences if get_duration(gap) > NON_TALK_SECONDS]
    music = IntervalSet(sound for sound in call.sounds if sound.kind == "music")
    holds = [
        gap
        for gap in non_talk
        if get_duration(gap) >= config.hold_seconds
        or round(music.get_overlap_seconds(*gap), 3) >= MIN_HOLD_MUSIC_SECONDS
    ]
    statistics = _compute_statistics(call, IntervalSet(holds), config)
    interruptions = [
        SpeakerStretch(start=item.turn.start, end=item.turn.end, speaker=speaker_id)
        for speaker_id, items in (statistics.interruptions or {}).items()
        for item in items
    ]
    # After a transfer, two speakers have the role `agent`.
    ids_by_role = {role: [s.id for s in call.speakers if s.role == role] for role in ROLES}
    null_reason = call.interruptions_null_reason
    return {
        "silence": _sum_durations(silences),
        "non_talk": _sum_durations(non_talk),
        "non_talk_stretches": [{"start": start, "end": end} for start, end in non_talk],
        "hold_estimate": _sum_durations(holds),
        "hold_stretches": [{"start": start, "end": end} for start, end in holds],
        "overlap": round(IntervalSet(find_overlaps(call.turns)).total, 3),
        "interruptions": None if null_reason else len(interruptions),
        "interruption_stretches": _sort_stretches(interruptions),
        "monologue_stretches": _sort_stretches(_select_monologues(statistics.monologues)),
        "speakers": {
            speaker.id: _aggregate_statistics(statistics, [speaker.id], call.duration)
            for speaker in call.speakers
        },
        "roles": {
            role: _aggregate_statistics(statistics, speaker_ids, call.duration)
            for role, speaker_ids in ids_by_role.items()
            if speaker_ids
        },
        "thresholds": config._asdict() | {"non_talk_seconds": NON_TALK_SECONDS},
        "null_reasons": {"interruptions": null_reason} if null_reason else {},
    }


def build_metrics_row(call: CallResult, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return the call's row of calls.csv, keyed by `COLUMNS`. A missing value is None."""
    party = call.party("agent") or call.party("customer")
    row: dict[str, Any] = {
        "recording": call.recording,
        "duration": call.duration,
        "speakers": len(call.speakers),
        "role_evidence": party and party.role_evidence,
        "role_confidence": party and party.role_confidence,
        "agent_name": call.agent_name,
        "warnings": " | ".join(f"{item.code}: {item.message}" for item in call.warnings) or None,
    }
    row |= {column: metrics[column] for column in CALL_COLUMNS}
    for role, role_metrics in metrics["roles"].items():
        row |= {f"{role}_{column}": role_metrics[column] for column in PARTY_COLUMNS}
    return {column: row.get(column) for column in COLUMNS}


def _compute_statistics(
    call: CallResult, holds: IntervalSet, config: MetricsConfig
) -> _SpeakerStatistics:
    talk_times: dict[str, Seconds] = defaultdict(float)
    for turn in call.turns:
        talk_times[turn.speaker] += turn.duration
    return _SpeakerStatistics(
        talk_times,
        None if call.words is None else Counter(word.speaker for word in call.words),
        None if call.interruptions_null_reason else _find_interruptions(call.turns, config),
        _find_monologues(call.turns, config),
        _compute_response_latencies(call.turns, holds, config),
    )


def _aggregate_statistics(
    statistics: _SpeakerStatistics, speaker_ids: Sequence[str], call_duration: Seconds
) -> SpeakerMetrics:
    """Return the combined metrics of the speakers `speaker_ids`."""

    def collect[T](values: Mapping[str, list[T]]) -> list[T]:
        return [value for speaker_id in speaker_ids for value in values.get(speaker_id, ())]

    talk_time = sum(statistics.talk_times.get(speaker_id, 0.0) for speaker_id in speaker_ids)
    word_count = interruption_count = interruption_overlap = None
    if statistics.word_counts is not None:
        word_count = sum(statistics.word_counts[speaker_id] for speaker_id in speaker_ids)
    if statistics.interruptions is not None:
        overlaps = [item.overlap_seconds for item in collect(statistics.interruptions)]
        interruption_count, interruption_overlap = len(overlaps), round(sum(overlaps, 0.0), 3)
    latencies = collect(statistics.response_latencies)
    return {
        "talk_time": round(talk_time, 3),
        "talk_ratio": _compute_ratio(talk_time, sum(statistics.talk_times.values())),
        "talk_share_of_duration": _compute_ratio(talk_time, call_duration),
        "interruptions": interruption_count,
        "interruption_overlap": interruption_overlap,
        "longest_monologue": max(map(get_duration, collect(statistics.monologues)), default=0.0),
        "response_latency_median": round(median(latencies), 4) if latencies else None,
        "response_latency_max": max(latencies, default=None),
        "words": word_count,
        "words_per_minute": (
            None if word_count is None else _compute_ratio(60 * word_count, talk_time)
        ),
    }


def _pair_with_active_turns(turns: Sequence[Turn]) -> Iterator[tuple[Turn, list[Turn]]]:
    """Yield each turn with the earlier turns that have not ended at its start."""
    active_turns: list[Turn] = []
    for turn in sorted(turns, key=lambda turn: (turn.start, -turn.end)):
        active_turns = [other for other in active_turns if other.end > turn.start]
        yield turn, active_turns
        active_turns.append(turn)


def _find_interruptions(
    turns: Sequence[Turn], config: MetricsConfig
) -> dict[str, list[_Interruption]]:
    """Return the interruptions, by the id of the interrupting speaker."""
    interruptions = defaultdict(list)
    for turn, active_turns in _pair_with_active_turns(turns):
        end_times = [t.end for t in active_turns if t.start < turn.start and t.end < turn.end]
        if end_times and get_duration(turn) >= config.interruption_seconds:
            interruptions[turn.speaker].append(_Interruption(turn, max(end_times) - turn.start))
    return interruptions


def _find_monologues(turns: Sequence[Turn], config: MetricsConfig) -> dict[str, list[Interval]]:
    """Return each speaker's runs of turns, joined across short pauses and back-channels."""
    full_turns = [turn for turn in turns if get_duration(turn) >= config.backchannel_seconds]
    start_times = [turn.start for turn in full_turns]
    max_end_times = [0.0, *accumulate((turn.end for turn in full_turns), max)]
    monologues: dict[str, list[Interval]] = defaultdict(list)
    for turn in turns:
        runs = monologues[turn.speaker]
        start, end = runs[-1] if runs else (turn.start, turn.start)
        has_speaker_change = max_end_times[bisect_left(start_times, turn.start)] > end
        if has_speaker_change or get_duration((end, turn.start)) > config.monologue_pause_seconds:
            runs.append((turn.start, turn.end))
        else:
            runs[-1:] = [(start, turn.end)]
    return monologues


def _select_monologues(monologues: Mapping[str, list[Interval]]) -> Iterator[SpeakerStretch]:
    """Yield each speaker's longest monologue, and all of `LISTED_MONOLOGUE_SECONDS` or more."""
    for speaker_id, runs in monologues.items():
        longest_run = max(runs, key=get_duration)
        for start, end in runs:
            if (start, end) == longest_run or get_duration(
                (start, end)
            ) >= LISTED_MONOLOGUE_SECONDS:
                yield {"start": start, "end": end, "speaker": speaker_id}


def _compute_response_latencies(
    turns: Sequence[Turn], holds: IntervalSet, config: MetricsConfig
) -> dict[str, list[Seconds]]:
    """Return the latency at each speaker change, by the id of the responding speaker."""
    counted_turns = [
        turn
        for turn, active_turns in _pair_with_active_turns(turns)
        if get_duration(turn) >= config.backchannel_seconds
        or all(other.end < turn.end for other in active_turns)
    ]
    latencies = defaultdict(list)
    for previous, turn in pairwise(counted_turns):
        gap = previous.end, turn.start
        if previous.speaker != turn.speaker and holds.get_overlap_seconds(*gap) <= 0:
            latencies[turn.speaker].append(get_duration(gap))
    return latencies


def _sort_stretches(stretches: Iterable[SpeakerStretch]) -> list[SpeakerStretch]:
    return sorted(stretches, key=lambda stretch: stretch["start"])


def _sum_durations(intervals: list[Interval]) -> Seconds:
    return round(sum(map(get_duration, intervals), 0.0), 3)


def _compute_ratio(numerator: float, denominator: float) -> float | None:
    return round(numerator / denominator, 4) if denominator else None
