"""A column-oriented snapshot of the index, on which filters and averages take milliseconds."""

import json
import operator
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from duologue.review.checks import Check, CheckState, compute_phrase_digest
from duologue.review.index import CallIndex, CallStatus
from duologue.review.indexing import AGENT_COLUMN, WARNINGS_COLUMN
from duologue.review.metrics import METRICS

type Rows = NDArray[np.intp]
type Floats = NDArray[np.float64]

_MAX_CACHED_COLUMNS = 4
_MAX_CACHED_SEARCHES = 16


class Column(NamedTuple):
    """A text column: row `i` has `values[codes[i]]`. `values` is sorted, and starts with ''."""

    values: list[str]
    codes: NDArray[np.int32]


class CallDetails(NamedTuple):
    """The fields of a call that are not kept in memory."""

    key: str
    error: str | None
    audio_locations: list[str]
    cells: dict[str, str]


class CallTable:
    """The calls of an index at one moment, a row for each, sorted by name.

    Attributes:
        ids: The index's id of each row.
        names: The recording names.
        statuses: `CallStatus` values.
        days: Days since 1970-01-01; NaN if the date is unknown.
        has_words: Whether the call has a transcript.
        metrics: For each of `METRICS`, its values; NaN where it is null.
        check_states: `CheckState` values, shape (check_count, row_count).
        priorities: The sum of the weights of the failed checks, plus a fraction that grows with
            the distance of metrics from their thresholds.
        headings: The agent's column, then the call list's.
    """

    def __init__(self, index: CallIndex, checks: Sequence[Check]) -> None:
        self.index, self.checks = index, checks
        self.revision = index.get_revision()
        phrase_states = self._load_calls()
        phrase_rows = iter(phrase_states.T)
        states = [
            check.evaluate_values(self.metrics[check.metric]) if check.metric else next(phrase_rows)
            for check in checks
        ]
        self.check_states = np.array(states, np.uint8).reshape(len(checks), len(self))
        self.priorities = self._compute_priorities()
        self._rows_by_id = np.full(self.ids.max(initial=0) + 2, -1)
        self._rows_by_id[self.ids] = np.arange(len(self))
        headings = [heading for (heading,) in index.fetch("SELECT DISTINCT heading FROM cells")]
        self.headings = [AGENT_COLUMN, *sorted({*headings} - {AGENT_COLUMN, WARNINGS_COLUMN})]
        # The caches refer to the arrays and not to `self`, so a replaced table is freed at once.
        rows_by_id, row_count = self._rows_by_id, len(self)
        self.get_column = lru_cache(_MAX_CACHED_COLUMNS)(
            lambda heading: _load_column(index, heading, rows_by_id, row_count)
        )
        self.match_speech = lru_cache(_MAX_CACHED_SEARCHES)(
            lambda expression: _match_speech(index, expression, rows_by_id, row_count)
        )
        self.agents = _load_column(index, AGENT_COLUMN, rows_by_id, row_count)
        self.warnings = _load_column(index, WARNINGS_COLUMN, rows_by_id, row_count)

    def __len__(self) -> int:
        return len(self.names)

    def _load_calls(self) -> NDArray[np.uint8]:
        """Set the per-call attributes, and return the states of the phrase checks by row."""
        digest = compute_phrase_digest(self.checks)
        skipped_states = bytes(sum(not check.metric for check in self.checks))
        fields = "id, status, day, has_words, name, metrics, phrase_digest, phrase_states"
        source = f"FROM calls WHERE status != {CallStatus.IGNORED}"
        names: list[str] = []
        state_bytes = bytearray()
        with self.index.begin_transaction():
            capacity = self.index.fetch("SELECT count(*) FROM calls")[0][0]
            # One allocation, which returns to the operating system when the table is replaced.
            numbers = np.empty((4 + len(METRICS), capacity))
            for rows in self.index.iterate_pages(f"SELECT {fields} {source}"):
                *number_columns, page_names, metrics, digests, states = zip(*rows, strict=True)
                page = numbers[:, len(names) : len(names) + len(rows)]
                page[:4] = number_columns
                page[4:] = np.frombuffer(b"".join(metrics), "<f8").reshape(len(rows), -1).T
                names += page_names
                state_bytes += b"".join(
                    row_states if row_digest == digest else skipped_states
                    for row_digest, row_states in zip(digests, states, strict=True)
                )
        order = np.array(sorted(range(len(names)), key=names.__getitem__), np.intp)
        self.names = [names[row] for row in order.tolist()]
        numbers = numbers[:, : len(names)]
        for values in numbers:
            values[:] = values[order]
        ids, statuses, self.days, has_words, *metric_values = numbers
        self.ids, self.statuses = ids.astype(np.intp), statuses.astype(np.uint8)
        self.has_words = has_words.astype(bool)
        self.metrics: dict[str, Floats] = dict(zip(METRICS, metric_values, strict=True))
        return np.frombuffer(state_bytes, np.uint8).reshape(len(names), len(skipped_states))[order]

    def _compute_priorities(self) -> Floats:
        weights, excess = np.zeros((2, len(self)))
        for check, states in zip(self.checks, self.check_states, strict=True):
            is_failed = states == CheckState.FAILED
            weights += check.weight * is_failed
            if check.metric:
                values = self.metrics[check.metric][is_failed]
                limits = values.clip(check.min, check.max)
                excess[is_failed] += abs(values - limits) / (abs(values) + abs(limits))
        return np.where(weights > 0, weights + excess / (1 + excess) / 2, 0)

    @cached_property
    def folded_names(self) -> list[str]:
        """`names`, case-folded for filtering."""
        return [name if name.islower() else name.casefold() for name in self.names]

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of what lists show; an open page compares it to detect new results."""
        checksum = 0
        for array in self.ids, self.check_states, self.agents.codes, *self.metrics.values():
            checksum = zlib.crc32(array.tobytes(), checksum)
        return checksum

    def find_row(self, key: str) -> int | None:
        """Return the row of the call `key`, or None if the table does not have it."""
        ids = [
            call_id for (call_id,) in self.index.fetch("SELECT id FROM calls WHERE key = ?", key)
        ]
        row = int(self._rows_by_id.take(ids, mode="clip").max(initial=-1))
        return None if row < 0 else row

    def read_details(self, rows: Rows) -> list[CallDetails]:
        """Return the details of `rows`; they are empty for a call deleted since the snapshot."""
        ids = self.ids[rows].tolist()
        id_list = "(SELECT value FROM json_each(?))"
        cells: dict[int, dict[str, str]] = defaultdict(dict)
        sql = f"SELECT call_id, heading, value FROM cells WHERE call_id IN {id_list}"
        for call_id, heading, value in self.index.fetch(sql, json.dumps(ids)):
            cells[call_id][heading] = value
        sql = f"SELECT id, key, error, audio_locations FROM calls WHERE id IN {id_list}"
        details = {
            call_id: CallDetails(key, error, json.loads(locations), cells[call_id])
            for call_id, key, error, locations in self.index.fetch(sql, json.dumps(ids))
        }
        return [details.get(call_id, CallDetails("", None, [], {})) for call_id in ids]


def _convert_ids(ids: list[int], rows_by_id: Rows) -> Rows:
    """Return the row of each id. An id that is newer than the snapshot gives -1."""
    return rows_by_id.take(np.array(ids, np.intp), mode="clip")


def _load_column(index: CallIndex, heading: str, rows_by_id: Rows, row_count: int) -> Column:
    # SQLite orders UTF-8 as Python orders code points, so equal cells arrive adjacent and sorted.
    sql = (
        "SELECT json_group_array(call_id), json_group_array(value)"
        " FROM (SELECT call_id, value FROM cells WHERE heading = ? ORDER BY value)"
    )
    arrays: list[list[Any]] = [msgspec.json.decode(text) for text in index.fetch(sql, heading)[0]]
    ids, cells = arrays
    is_new_value = list(map(operator.ne, cells, ["", *cells], strict=False))
    codes = np.zeros(row_count + 1, np.int32)  # The extra element receives row -1.
    codes[_convert_ids(ids, rows_by_id)] = np.cumsum(is_new_value)
    return Column(["", *compress(cells, is_new_value)], codes[:-1])


def _match_speech(
    index: CallIndex, expression: str, rows_by_id: Rows, row_count: int
) -> NDArray[np.bool_]:
    mask = np.zeros(row_count + 1, bool)
    mask[_convert_ids(index.match(expression), rows_by_id)] = True
    return mask[:-1]
