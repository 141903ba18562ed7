"""Agents, or the values of another column, side by side."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from duologue.core.errors import UsageError
from duologue.review.checks import CheckState
from duologue.review.index import CallStatus
from duologue.review.indexing import AGENT_COLUMN
from duologue.review.listing import convert_number
from duologue.review.metrics import METRICS, PRIMARY_METRICS, Metric
from duologue.review.selection import Parameters, compute_order, parse_sort
from duologue.review.statistics import Estimates, estimate_means, estimate_rates
from duologue.review.table import CallTable, Rows

MIN_RELIABLE_COUNT = 5  # Fewer values are never marked as differing from the overall mean.


class Cell(NamedTuple):
    """One group's estimate, for display.

    Attributes:
        difference: 1 or -1 if the interval lies above or below the overall mean, else 0.
        positions: The interval's start, the mean, the interval's end and the overall mean, in
            percent of the plot's width.
    """

    call_count: int
    mean: str
    interval: str | None
    difference: int
    positions: list[int]


class Measure(NamedTuple):
    """A column of the comparison. `overall` is the mean over all selected calls."""

    field: str
    metric: Metric
    estimates: Estimates
    overall: float

    def compute_scale(self, groups: Rows) -> tuple[float, float]:
        """Return the range of the plot: it has every mean, and the reliable groups' intervals."""
        count, mean, low, high = (array[groups] for array in self.estimates)
        is_reliable = count >= MIN_RELIABLE_COUNT
        values = np.concatenate([[self.overall], mean, low[is_reliable], high[is_reliable]])
        minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
        margin = (maximum - minimum) / 10 or 1
        return float(minimum - margin), float(maximum + margin)

    def describe_group(self, group: int, scale: tuple[float, float]) -> Cell | None:
        """Return the cell of `group` on `scale`, or None if none of its calls has a value."""
        count, mean, low, high = (array.item(group) for array in self.estimates)
        if not count:
            return None
        is_testable = count >= MIN_RELIABLE_COUNT and low < high
        difference = int(low > self.overall) - int(high < self.overall) if is_testable else 0
        interval = None
        if math.isnan(low):
            low, high = scale
        elif low < high:
            interval = self.metric.format_range(low, high)
        positions = [
            round(min(max(100 * (value - scale[0]) / (scale[1] - scale[0]), 0), 100))
            for value in (low, mean, high, self.overall)
        ]
        return Cell(int(count), self.metric.format(mean), interval, difference, positions)


class Comparison(NamedTuple):
    """`groups` lists, in display order, the indexes into `names`, `call_counts` and estimates."""

    heading: str
    names: list[str]
    call_counts: Rows
    measures: list[Measure]
    groups: Rows


def compare_groups(table: CallTable, rows: Rows, parameters: Parameters) -> Comparison:
    """Group `rows` by the column `by`, and estimate metrics or, with `show=checks`, failure rates.

    Raises:
        UsageError: The sort field is unknown.
    """
    heading = parameters.get("by") or AGENT_COLUMN
    names, all_codes = table.agents if heading == AGENT_COLUMN else table.get_column(heading)
    rows = rows[table.statuses[rows] != CallStatus.DAMAGED]
    codes = all_codes[rows]
    call_counts = np.bincount(codes, minlength=len(names))

    def measure_rate(field: str, label: str, is_failed: np.ndarray, counts: Rows) -> Measure:
        failure_counts = np.bincount(codes[is_failed], minlength=len(names))
        overall = failure_counts.sum() / counts.sum() if counts.any() else np.nan
        estimates = estimate_rates(failure_counts, counts)
        return Measure(field, Metric(label, "ratio"), estimates, overall)

    measures = [measure_rate("flagged", "Failed a check", table.priorities[rows] > 0, call_counts)]
    if parameters.get("show") == "checks":
        for check, states in zip(table.checks, table.check_states[:, rows], strict=True):
            counts = np.bincount(codes[states != CheckState.SKIPPED], minlength=len(names))
            is_failed = states == CheckState.FAILED
            measures.append(measure_rate(f"failed.{check.name}", check.name, is_failed, counts))
    else:
        for name in PRIMARY_METRICS:
            estimates = estimate_means(table.metrics[name][rows], codes, len(names))
            if "latency" not in name:  # Only a response time can be negative, in overlap.
                maximum = 1 if METRICS[name].unit == "ratio" else math.inf
                estimates = estimates._replace(
                    low=estimates.low.clip(0), high=estimates.high.clip(max=maximum)
                )
            total, count = (
                np.nansum(estimates.mean * estimates.call_count),
                estimates.call_count.sum(),
            )
            measures.append(
                Measure(name, METRICS[name], estimates, total / count if count else np.nan)
            )

    groups = np.flatnonzero(call_counts)
    field, descending = parse_sort(parameters, "-calls")
    sort_keys = {"name": np.arange(len(names), dtype=float), "calls": call_counts.astype(float)}
    sort_keys |= {measure.field: measure.estimates.mean for measure in measures}
    if field not in sort_keys:
        raise UsageError(f"cannot sort by {field!r}", hint="click a column heading")
    order = compute_order(sort_keys[field][groups], descending=descending)
    return Comparison(heading, names, call_counts, measures, groups[order])


def export_comparison(comparison: Comparison) -> Iterator[Sequence[object]]:
    """Yield a CSV header, then a record for each group."""
    heading, names, call_counts, measures, groups = comparison
    yield [heading, "calls", *(f"{m.field}_{part}" for m in measures for part in Estimates._fields)]
    for group in groups.tolist():
        numbers = (array[group] for measure in measures for array in measure.estimates)
        yield [names[group], int(call_counts[group]), *map(convert_number, numbers)]
