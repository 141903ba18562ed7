"""The plots of the overview page."""

import math
from typing import NamedTuple

import numpy as np

from duologue.review.listing import convert_day
from duologue.review.metrics import METRICS, Metric, format_clock
from duologue.review.statistics import compute_histogram
from duologue.review.table import CallTable, Rows

MAX_DAY_BAR_COUNT = 100
MIN_DAY_BAR_COUNT = 7
PLOTTED_METRICS = (
    "agent_talk_ratio",
    "dead_air",
    "hold_estimate",
    "interruptions",
    "agent_response_latency_median",
    "duration",
)


class Bar(NamedTuple):
    """A bar whose calls are selected by the URL parameters `filters`; `tick` labels the axis."""

    label: str
    tick: str
    call_count: int
    filters: dict[str, object]
    flagged_count: int = 0


class Distribution(NamedTuple):
    """A metric over the calls that have it; `null_count` calls do not."""

    metric: Metric
    mean: float
    median: float
    null_count: int
    bars: list[Bar]


def plot_days(table: CallTable, rows: Rows) -> list[Bar]:
    """Return a bar for each day or, over a long period, for each whole number of weeks."""
    rows = rows[~np.isnan(table.days[rows])]
    if not len(rows):
        return []
    days = table.days[rows].astype(int)
    last_day = int(days.max())
    first_day = min(int(days.min()), max(last_day - MIN_DAY_BAR_COUNT + 1, 0))
    step = math.ceil((last_day - first_day + 1) / MAX_DAY_BAR_COUNT)
    step = 1 if step == 1 else 7 * math.ceil(step / 7)
    counts = np.bincount((days - first_day) // step)
    flagged_counts = np.bincount((days - first_day) // step, table.priorities[rows] > 0)
    bars = []
    for index, (count, flagged_count) in enumerate(zip(counts, flagged_counts, strict=True)):
        start_day = first_day + index * step
        start, end = convert_day(start_day), convert_day(min(start_day + step - 1, last_day))
        assert start
        label = f"{start:%a} {start}" if step == 1 else f"{start} to {end}"
        tick = f"{start:%b %Y}" if step > 7 else f"{start:%b} {start.day}"
        bars.append(Bar(label, tick, int(count), {"from": start, "to": end}, int(flagged_count)))
    return bars


def plot_metric(table: CallTable, rows: Rows, name: str) -> Distribution:
    """Return the histogram of the metric `name` over `rows`."""
    metric, values = METRICS[name], table.metrics[name][rows]
    values = values[~np.isnan(values)]
    if not len(values):
        return Distribution(metric, math.nan, math.nan, len(rows), [])
    edges, counts = compute_histogram(values, metric.unit)

    def format_edge(edge: float) -> str:
        if metric.unit != "seconds":
            return metric.format(edge)
        return format_clock(edge) if edges[-1] > 120 and edge >= 0 else f"{edge:g} s"

    bars = []
    bounds = zip([None, *edges[1:]], [*edges[1:], None], strict=True)
    for edge, (low, high), count in zip(edges, bounds, counts, strict=True):
        tick = format_edge(edge)
        if high is None:
            label = f"{tick} or more"
        elif metric.unit == "count" and high - edge == 1:
            label = tick
        else:
            label = (
                f"under {format_edge(high)}" if low is None else f"{tick} to {format_edge(high)}"
            )
        limits = {f"min.{name}": low, f"below.{name}": high}
        bars.append(Bar(label, tick, count, {k: v for k, v in limits.items() if v is not None}))
    return Distribution(
        metric, values.mean(), float(np.median(values)), len(rows) - len(values), bars
    )
