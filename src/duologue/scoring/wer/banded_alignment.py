"""Exact alignment of long plain texts that have no anchors, in memory linear in their length.

A backward pass computes the LCS of the words themselves, which is cheap and bounds the cost of
any pair of suffixes from below, to within about 10%. The forward pass then computes only the
columns where cost so far plus that bound is within a budget, as in A* search.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from duologue.scoring.wer.bit_rows import compute_rows, count_zeros, trace_rows
from duologue.scoring.wer.suffix_bounds import SuffixBounds

MIN_BLOCK_ROWS = 128  # The rows of a block share one window of columns.
MAX_BLOCK_COUNT = 128
MAX_STORED_COLUMNS = 1024  # A wider block is computed again for the traceback.
INITIAL_COST_PER_WORD = 0.8  # about 25% WER
INITIAL_SLACK_RATIO = 0.12  # The first forward budget exceeds the lower bound by this fraction.
MAX_COST_SLOPE = 6  # per column: 3 for the prefixes and 3 for the suffixes


class _Block(NamedTuple):
    """A window of the table. `rows` may hold only the first row."""

    reference: slice
    hypothesis: slice
    rows: list[int]


def trace_banded(
    reference: Sequence[str], hypothesis: Sequence[str], edits: list[str]
) -> tuple[int, int]:
    """Like `trace_rows`, but computes the rows itself."""
    i, j = len(reference), len(hypothesis)
    budget = 3 * abs(i - j) + int(INITIAL_COST_PER_WORD * min(i, j))  # A low one takes more passes.
    blocks = _search_blocks(reference, hypothesis, budget)
    for block in reversed(blocks):
        first_column = block.hypothesis.start
        block_reference, block_hypothesis = reference[block.reference], hypothesis[first_column:j]
        rows = block.rows
        if len(rows) == 1:
            rows = compute_rows(block_reference, block_hypothesis, rows[0])
        row_count, column_count = trace_rows(block_reference, block_hypothesis, rows, edits)
        i, j = block.reference.start, first_column + column_count
        if not j:
            return i + row_count, 0
        if row_count:  # The path runs along the window's left edge.
            edits.append("D" * row_count)
    return i, j


def _search_blocks(
    reference: Sequence[str], hypothesis: Sequence[str], budget: int
) -> list[_Block]:
    """Raise the budgets of both passes until a path is within them."""
    block_rows = max(MIN_BLOCK_ROWS, len(reference) // MAX_BLOCK_COUNT)
    while not (bounds := SuffixBounds(reference, hypothesis, block_rows, budget)).is_complete:
        budget = 2 * budget + 1
    min_cost = min(bounds.get_bound(0, 0), budget)
    slack = int(INITIAL_SLACK_RATIO * min_cost) + MIN_BLOCK_ROWS // 2
    while True:
        budget = min_cost + slack
        if budget > bounds.budget:
            bounds = SuffixBounds(reference, hypothesis, block_rows, budget)
        if blocks := _compute_blocks(reference, hypothesis, bounds, block_rows, budget):
            return blocks
        slack = 2 * slack + 1


def _compute_blocks(
    reference: Sequence[str],
    hypothesis: Sequence[str],
    bounds: SuffixBounds,
    block_rows: int,
    budget: int,
) -> list[_Block] | None:
    """Return windows that contain every optimal path, or None if its cost exceeds `budget`."""
    n, m = len(reference), len(hypothesis)
    blocks = []
    i = next_i = first = last = first_length = row = 0  # `first_length` is L at column `first`.

    def get_length(j: int) -> int:
        return first_length + count_zeros(row, 3 * (min(j, last) - first))

    def get_cost(j: int) -> int:
        return 3 * (i + j) - 2 * get_length(j)

    def get_entry_excess(j: int) -> int:
        return get_cost(j) + bounds.get_bound(i, j) - budget

    def get_exit_excess(j: int) -> int:
        # Costs never decrease along a diagonal.
        return get_cost(max(j - (next_i - i), first)) + bounds.get_bound(next_i, j) - budget

    while i < n:
        next_i = min(i + block_rows, n)
        if (new_first := _find_column(get_entry_excess, first, last, 1)) is None:
            return None
        if (new_last := _find_column(get_exit_excess, m, new_first, -1)) is None:
            return None
        words, first_length = reference[i:next_i], get_length(new_first)
        # New columns start as insertions.
        row = row >> 3 * (new_first - first) | -1 << 3 * (last - new_first)
        first, last = new_first, new_last
        rows = compute_rows(words, hypothesis[first:last], row & (1 << 3 * (last - first)) - 1)
        stored_rows = rows if last - first <= MAX_STORED_COLUMNS else rows[:1]
        blocks.append(_Block(slice(i, next_i), slice(first, last), stored_rows))
        i, row = next_i, rows[-1]
    return blocks if last == m and get_cost(m) <= budget else None


def _find_column(get_excess: Callable[[int], int], start: int, stop: int, step: int) -> int | None:
    """Return the first column from `start` to `stop`, inclusive, that is within the budget."""
    column = start
    while (stop - column) * step >= 0:
        if (excess := get_excess(column)) <= 0:
            return column
        column += step * -(-excess // MAX_COST_SLOPE)
    return None
