"""The filters and the sort order in a URL, applied to a `CallTable`."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duologue.core.errors import UsageError
from duologue.review.checks import CheckState
from duologue.review.index import CallStatus
from duologue.review.indexing import AGENT_COLUMN
from duologue.review.metrics import METRICS
from duologue.review.query import Query
from duologue.review.table import CallTable, Floats, Rows

type Parameters = Mapping[str, str]

UNIX_EPOCH = date(1970, 1, 1)
STATUS_LABELS = {
    "flagged": "Failed a check",
    "corrected": "Corrected",
    "damaged": "Damaged",
    "warned": "With warnings",
}


class Filter(NamedTuple):
    """One URL parameter that restricts the calls; `mask` is true for the rows that remain."""

    parameter: str
    label: str
    mask: NDArray[np.bool_]


def get_heading_label(heading: str) -> str:
    """Return the display name of a text column."""
    return "Agent" if heading == AGENT_COLUMN else heading


def parse_query(parameters: Parameters) -> Query | None:
    """Return the query of the parameters `q` and `role`, or None without `q`."""
    text = parameters.get("q", "").strip()
    return Query.parse(text, parameters.get("role") or None) if text else None


def parse_filters(table: CallTable, parameters: Parameters) -> list[Filter]:
    """Return the filters among `parameters`.

    Raises:
        UsageError: A filter's value is invalid, or it names an unknown metric or check.
    """
    filters = []
    for name, value in parameters.items():
        try:
            if parsed := _parse_filter(table, parameters, name, value):
                filters.append(Filter(name, *parsed))
        except UsageError:
            raise
        except KeyError, ValueError:
            raise UsageError(f"the filter {name}={value} is invalid", hint="remove it") from None
    return filters


def _parse_filter(
    table: CallTable, parameters: Parameters, name: str, value: str
) -> tuple[str, NDArray[np.bool_]] | None:
    match name.split(".", 1):
        case ["column", heading]:
            values, codes = table.get_column(heading)
            code = bisect_left(values, value)
            is_present = values[code : code + 1] == [value]
            return f"{get_heading_label(heading)}: {value or '(none)'}", (
                codes == code
            ) & is_present
        case _ if not value.strip():
            return None
        case ["from" | "to"]:
            day = (date.fromisoformat(value) - UNIX_EPOCH).days
            return f"{name} {value}", table.days >= day if name == "from" else table.days <= day
        case ["name"]:
            text = value.strip().casefold()
            return f"Name contains {value}", np.array([text in n for n in table.folded_names], bool)
        case ["q"]:
            query = Query.parse(value, parameters.get("role") or None)
            label = f"{(query.role or 'someone').title()} said “{value}”"
            return label, table.match_speech(query.format_expression())
        case ["min" | "below" as bound, metric]:
            limit, metric_values = float(value), table.metrics[metric]
            if not math.isfinite(limit):
                raise ValueError(value)
            sign, mask = (
                ("≥", metric_values >= limit) if bound == "min" else ("<", metric_values < limit)
            )
            return f"{METRICS[metric].label} {sign} {METRICS[metric].format(limit)}", mask
        case ["failed"]:
            states = table.check_states[[check.name for check in table.checks].index(value)]
            return f"Failed: {value}", states == CheckState.FAILED
        case ["status"]:
            return STATUS_LABELS[value], select_status(table, value)
    return None


def select_status(table: CallTable, status: str) -> NDArray[np.bool_]:
    """Return the mask of a key of `STATUS_LABELS`."""
    if status == "flagged":
        return table.priorities > 0
    if status == "warned":
        return table.warnings.codes > 0
    return table.statuses == CallStatus[status.upper()]


def select_rows(table: CallTable, filters: list[Filter]) -> Rows:
    """Return the rows that pass all `filters`, in ascending order."""
    return np.flatnonzero(np.all([np.ones(len(table), bool), *(f.mask for f in filters)], axis=0))


def parse_sort(parameters: Parameters, default: str) -> tuple[str, bool]:
    """Return the sort field, and whether the order is descending (`sort=-FIELD`)."""
    sort = parameters.get("sort") or default
    return sort.removeprefix("-"), sort.startswith("-")


def compute_order(values: Floats, *, descending: bool) -> Rows:
    """Return the stable sort order of `values`, with NaN last in both directions."""
    return np.argsort(-values if descending else values, kind="stable")


def sort_rows(table: CallTable, rows: Rows, field: str, *, descending: bool) -> Rows:
    """Sort by `name`, `date`, `priority`, a metric or `column.HEADING`; empty values come last.

    Raises:
        UsageError: `field` is unknown.
    """
    if field == "name":
        return rows[::-1] if descending else rows
    fields = {"date": table.days, "priority": table.priorities, **table.metrics}
    if field.startswith("column."):
        values, codes = table.get_column(field.removeprefix("column."))
        try:
            sort_keys = np.array(list(map(float, values[1:])))
        except ValueError:  # The column is not numeric, and `values` is in text order.
            sort_keys = np.arange(len(values) - 1.0)
        fields[field] = np.append(np.nan, sort_keys)[codes]
    if field not in fields:
        raise UsageError(f"cannot sort by {field!r}", hint="click a column heading")
    return rows[compute_order(fields[field][rows], descending=descending)]
