"""The per-call numbers that can be plotted, filtered, sorted and checked."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from duologue.core.types import Seconds

type Unit = Literal["seconds", "clock", "ratio", "count"]


class Metric(NamedTuple):
    """How a metric is displayed. The unit `clock` is seconds, always shown as `m:ss`."""

    label: str
    unit: Unit = "seconds"

    def format(self, value: float) -> str:
        """Return `value` with its unit, or a dash for NaN."""
        if math.isnan(value):
            return "–"
        if self.unit == "ratio":
            return f"{value:.0%}"
        if self.unit == "count":
            return f"{value:,.0f}" if value % 1 == 0 or value >= 100 else f"{value:.1f}"
        is_clock = self.unit == "clock" or value >= 59.95
        return format_clock(round(value)) if is_clock else f"{value:.1f} s"

    def format_range(self, low: float, high: float) -> str:
        """Return an interval compactly, without units."""
        is_clock = self.unit == "seconds" and low >= 0 and high >= 60
        metric = self._replace(unit="clock") if is_clock else self
        texts = [metric.format(value).rstrip("% s") for value in (low, high)]
        return (" to " if low < 0 else "–").join(texts)


def format_clock(time: Seconds) -> str:
    """Return `time` as `m:ss` or `h:mm:ss`."""
    minutes, seconds = divmod(int(time), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


_ROLE_METRICS = {
    "talk_time": Metric("talk time"),
    "talk_ratio": Metric("talk ratio", "ratio"),
    "talk_share_of_duration": Metric("share of duration", "ratio"),
    "interruptions": Metric("interruptions", "count"),
    "interruption_overlap": Metric("interruption overlap"),
    "longest_monologue": Metric("monologue"),
    "response_latency_median": Metric("response time"),
    "response_latency_max": Metric("slowest response"),
    "words": Metric("words", "count"),
    "words_per_minute": Metric("words per minute", "count"),
}
# The numeric columns of calls.csv, and three that `compute_metric_values` derives.
METRICS = {
    "duration": Metric("Duration", "clock"),
    "speakers": Metric("Speakers", "count"),
    "silence": Metric("Silence"),
    "non_talk": Metric("Non-talk"),
    "dead_air": Metric("Dead air"),
    "longest_dead_air": Metric("Longest dead air"),
    "hold_estimate": Metric("Hold"),
    "longest_hold": Metric("Longest hold"),
    "overlap": Metric("Overlap"),
    "interruptions": Metric("Interruptions", "count"),
} | {
    f"{role}_{name}": metric._replace(label=f"{role.title()} {metric.label}")
    for role in ("agent", "customer")
    for name, metric in _ROLE_METRICS.items()
}
PRIMARY_METRICS = (
    "duration",
    "agent_talk_ratio",
    "dead_air",
    "hold_estimate",
    "interruptions",
    "agent_response_latency_median",
)


def compute_metric_values(row: Mapping[str, Any], metrics: Mapping[str, Any]) -> dict[str, float]:
    """Return each of `METRICS`, NaN for null, from a call's calls.csv `row` and its `metrics`."""
    holds = metrics["hold_stretches"]
    dead_air = [
        gap["end"] - gap["start"] for gap in metrics["non_talk_stretches"] if gap not in holds
    ]
    values = {
        **row,
        "dead_air": round(sum(dead_air), 3),
        "longest_dead_air": round(max(dead_air, default=0), 3),
        "longest_hold": round(max((hold["end"] - hold["start"] for hold in holds), default=0), 3),
    }
    return {name: math.nan if values.get(name) is None else float(values[name]) for name in METRICS}
