"""Lists of calls: their order, their pages, and each row as it is shown or exported."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from duologue.review.checks import CheckState
from duologue.review.index import CallStatus
from duologue.review.metrics import METRICS
from duologue.review.selection import (
    UNIX_EPOCH,
    Parameters,
    parse_filters,
    parse_sort,
    select_rows,
    sort_rows,
)
from duologue.review.table import CallDetails, CallTable, Rows

DEFAULT_SORTS = {"/": "-priority", "/listen": "-priority", "/calls": "-date", "/search": "-date"}
_EXPORT_BATCH_SIZE = 1000


class Reason(NamedTuple):
    """A failed check, with the value or the fact that failed it."""

    check_name: str
    detail: str


class ListedCall(NamedTuple):
    """A row of a list. `reasons` is sorted by descending weight."""

    name: str
    details: CallDetails
    status: CallStatus
    day: date | None
    values: dict[str, float]
    check_states: list[int]
    reasons: list[Reason]


class Pagination(NamedTuple):
    """Page `number`, counted from 1, shows the items from `start` up to `end` of `item_count`."""

    number: int
    start: int
    end: int
    item_count: int


def paginate(parameters: Parameters, item_count: int, page_size: int) -> Pagination:
    """Return the page that the parameter `page` selects, or the nearest one that exists."""
    text = parameters.get("page", "")
    number = int(text[:9]) if text.isdecimal() else 1
    number = max(min(number, math.ceil(item_count / page_size)), 1)
    start = (number - 1) * page_size
    return Pagination(number, start, min(start + page_size, item_count), item_count)


def list_rows(table: CallTable, path: str, parameters: Parameters) -> Rows:
    """Return the rows of the list at `path`, a key of `DEFAULT_SORTS`, in their order."""
    rows = select_rows(table, parse_filters(table, parameters))
    if path in ("/", "/listen"):
        rows = rows[table.priorities[rows] > 0]
    field, descending = parse_sort(parameters, DEFAULT_SORTS[path])
    return sort_rows(table, rows, field, descending=descending)


def convert_day(day: float) -> date | None:
    """Return the date of a value of `CallTable.days`."""
    return None if math.isnan(day) else UNIX_EPOCH + timedelta(days=float(day))


def describe_rows(table: CallTable, rows: Rows) -> Iterator[ListedCall]:
    """Yield the `ListedCall` of each of `rows`."""
    value_rows = np.array([values[rows] for values in table.metrics.values()]).T.tolist()
    state_rows = table.check_states[:, rows].T.tolist()
    for row, details, value_row, states in zip(
        rows.tolist(), table.read_details(rows), value_rows, state_rows, strict=True
    ):
        values = dict(zip(METRICS, value_row, strict=True))
        failed = [c for c, s in zip(table.checks, states, strict=True) if s == CheckState.FAILED]
        failed.sort(key=lambda check: -check.weight)
        reasons = [Reason(check.name, check.describe_failure(values)) for check in failed]
        status, day = CallStatus(table.statuses[row]), convert_day(table.days[row])
        yield ListedCall(table.names[row], details, status, day, values, states, reasons)


def export_rows(table: CallTable, rows: Rows) -> Iterator[Sequence[object]]:
    """Yield a CSV header, then a record for each of `rows`."""
    headings = [*table.headings, "warnings"]
    own_headings = ["recording", "call_date", "result_status", "reasons", *METRICS]
    yield [
        *own_headings,
        *(f"check: {check.name}" for check in table.checks),
        *(f"list: {heading}" if heading in own_headings else heading for heading in headings),
    ]
    state_names = ["", "passed", "failed"]
    for start in range(0, len(rows), _EXPORT_BATCH_SIZE):
        for call in describe_rows(table, rows[start : start + _EXPORT_BATCH_SIZE]):
            yield [
                call.name,
                call.day,
                call.status.name.lower(),
                call.details.error or "; ".join(map(": ".join, call.reasons)),
                *map(convert_number, call.values.values()),
                *(state_names[state] for state in call.check_states),
                *map(call.details.cells.get, headings),
            ]


def convert_number(value: float) -> float | None:
    """Return `value` for a CSV cell: None for NaN, an int if it is whole, else 4 decimals."""
    return None if math.isnan(value) else int(value) if value % 1 == 0 else round(float(value), 4)
