"""sclite's alignment in the general case: any markup on either side, or costs by time.

Each side is a lattice whose arcs are words, and a cell of the table is a pair of arcs. Sums are
float32, because sclite breaks ties by the rounding of the 0.001 that `@` costs.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, chain
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.scoring.wer.alignment import ItemIndices
from duologue.scoring.wer.lattice_trimming import count_common_ends
from duologue.scoring.wer.plain_alignment import align_plain
from duologue.scoring.wer.tokens import (
    NULL_COST,
    NULL_TOKEN,
    Alternation,
    Item,
    Token,
    match_fragment,
)

MAX_CELLS = 170_000_000  # 1 GB
MIN_COMPILED_CELLS = 1_500_000  # Python computes fewer before Numba has loaded.
_PAIR, _INSERT, _DELETE = range(3)
_PLAIN_TOKEN = Token()
_INFINITY = 1e30


class AlignmentPath(NamedTuple):
    """The fields of an Alignment that depend on the chosen branches."""

    edits: str
    reference: list[str]
    hypothesis: list[str]
    item_indices: ItemIndices


class _ArcArrays(NamedTuple):
    """Arc k's predecessors are `predecessors[offsets[k] : offsets[k + 1]]`."""

    skip_costs: array
    offsets: array
    predecessors: array
    last_successors: array


class _Lattice:
    """Arc 0 is the start. Each arc's predecessors are in the order of the text."""

    def __init__(self, items: Sequence[Item], first_item_index: int) -> None:
        self.words: list[str] = [NULL_TOKEN]
        self.predecessors: list[list[int]] = [[]]
        self.item_indices = [0]
        self.final_arcs = [0]
        for item_index, item in enumerate(items, first_item_index):
            self.final_arcs = self._add_item(item, self.final_arcs, item_index)
        self.tokens = [word if isinstance(word, Token) else _PLAIN_TOKEN for word in self.words]
        # The null word must not equal a literal `@`, and no word is a space.
        self.spellings = [
            " " if token.is_null else word[1:-1] if token.is_optional else word
            for word, token in zip(self.words, self.tokens, strict=True)
        ]

    def _add_item(self, item: Item, predecessors: list[int], item_index: int) -> list[int]:
        """Append the item's arcs and return its final ones."""
        if not isinstance(item, Alternation):
            self.words.append(item)
            self.predecessors.append(predecessors)
            self.item_indices.append(item_index)
            return [len(self.words) - 1]
        final_arcs = []
        for branch in item:
            arcs = predecessors
            for branch_item in branch or [NULL_TOKEN]:
                arcs = self._add_item(branch_item, arcs, item_index)
            final_arcs += arcs
        return final_arcs

    def build_arrays(self, by_time: bool) -> _ArcArrays:
        skip_costs = [
            NULL_COST if t.is_null else t.end - t.start if by_time else 3.0 - t.is_optional
            for t in self.tokens
        ]
        last_successors = array("i", range(len(skip_costs)))
        for arc, predecessors in enumerate(self.predecessors):
            for predecessor in predecessors:
                last_successors[predecessor] = arc
        return _ArcArrays(
            array("f", skip_costs),
            array("i", accumulate(map(len, self.predecessors), initial=0)),
            array("i", chain.from_iterable(self.predecessors)),
            last_successors,
        )

    def list_first_branch_words(self) -> list[str]:
        words, arc = [], self.final_arcs[0]
        while arc:
            if not self.tokens[arc].is_null:
                words.append(self.spellings[arc])
            arc = self.predecessors[arc][0]
        return words[::-1]


def _estimate_cost(reference: _Lattice, hypothesis: _Lattice) -> int:
    """Return an upper bound: the cost of the first branches as plain words."""
    edits = align_plain(reference.list_first_branch_words(), hypothesis.list_first_branch_words())
    return 3 * (len(edits) - edits.count("C")) + edits.count("S")


def align_lattices(
    reference_items: Sequence[Item],
    hypothesis_items: Sequence[Item],
    *,
    by_time: bool = False,
    compiled: bool = False,
    cost: int | None = None,
) -> AlignmentPath:
    """Return the minimum-cost path.

    Args:
        reference_items: The reference's words and alternations.
        hypothesis_items: The hypothesis's words and alternations.
        by_time: Costs are the differences between the tokens' times.
        compiled: Use Numba even if this table alone is too small to be worth loading it.
        cost: The path's cost without its `@`, if it is known.

    Raises:
        InputError: The table exceeds MAX_CELLS.
    """
    texts = reference_items, hypothesis_items
    start, suffix_length = (0, 0) if by_time else count_common_ends(*texts)
    n, m = (len(items) - suffix_length for items in texts)
    lattices = _Lattice(reference_items[start:n], start), _Lattice(hypothesis_items[start:m], start)
    path = _search_path(*lattices, by_time=by_time, compiled=compiled, cost=cost)
    return AlignmentPath(
        "C" * start + path.edits + "C" * suffix_length,
        [*reference_items[:start], *path.reference, *reference_items[n:]],  # type: ignore[list-item]
        [*hypothesis_items[:start], *path.hypothesis, *hypothesis_items[m:]],  # type: ignore[list-item]
        ItemIndices(
            [*range(start), *path.item_indices.reference, *range(n, n + suffix_length)],
            [*range(start), *path.item_indices.hypothesis, *range(m, m + suffix_length)],
        ),
    )


def _search_path(
    reference: _Lattice, hypothesis: _Lattice, *, by_time: bool, compiled: bool, cost: int | None
) -> AlignmentPath:
    height, width = len(reference.words), len(hypothesis.words)
    edge_count = sum(map(len, reference.predecessors)) * sum(map(len, hypothesis.predecessors))
    if height * width > MAX_CELLS or edge_count > 10 * MAX_CELLS:
        raise InputError(
            f"texts of {height - 1} and {width - 1} words with markup are too long to align",
            hint="split them into utterances",
        )
    pair_costs: array | bytearray
    if by_time:
        pair_costs, budget = _compute_time_costs(reference, hypothesis), _INFINITY / 2
        budgets = array("d", [budget]) * height
    else:
        pair_costs = _compute_word_costs(reference, hypothesis)
        budget = _estimate_cost(reference, hypothesis) if cost is None else cost
        budget += 2 * NULL_COST * (height + width) + 0.5
        budgets = _compute_row_budgets(reference, pair_costs, budget)
    costs, moves = array("f", [_INFINITY]) * len(pair_costs), bytearray(len(pair_costs))
    compiled = compiled or edge_count * min(1, budget / 3 / width) > MIN_COMPILED_CELLS
    scratch = array("f", [0, 0]), array("i", [0]) * height, array("i", [0]) * height
    arrays = reference.build_arrays(by_time), hypothesis.build_arrays(by_time)
    fill_table = _compile_fill_table() if compiled else _fill_table
    fill_table(pair_costs, costs, moves, budgets, *map(tuple, arrays), scratch)  # type: ignore[call-arg, arg-type]
    return _trace_path(reference, hypothesis, costs, moves)


def _trace_path(
    reference: _Lattice, hypothesis: _Lattice, costs: array, moves: bytearray
) -> AlignmentPath:
    width = len(hypothesis.words)

    def select_cell(rows: list[int], columns: list[int]) -> tuple[int, int]:
        if len(rows) == len(columns) == 1:
            return rows[0], columns[0]
        return divmod(
            min((i * width + j for i in rows for j in columns), key=costs.__getitem__), width
        )

    edits, reference_arcs, hypothesis_arcs = [], [], []
    i, j = select_cell(reference.final_arcs, hypothesis.final_arcs)
    while i or j:
        move = moves[i * width + j]
        has_reference = move != _INSERT and not reference.tokens[i].is_null
        has_hypothesis = move != _DELETE and not hypothesis.tokens[j].is_null
        if has_reference and has_hypothesis:
            edits.append("C" if _is_match(reference, i, hypothesis, j) else "S")
        elif has_reference:
            edits.append("d" if reference.tokens[i].is_optional else "D")
        elif has_hypothesis:
            edits.append("i" if hypothesis.tokens[j].is_optional else "I")
        if has_reference:
            reference_arcs.append(i)
        if has_hypothesis:
            hypothesis_arcs.append(j)
        i, j = select_cell(
            [i] if move == _INSERT else reference.predecessors[i],
            [j] if move == _DELETE else hypothesis.predecessors[j],
        )
    reference_arcs.reverse()
    hypothesis_arcs.reverse()
    return AlignmentPath(
        "".join(reversed(edits)),
        [reference.words[arc] for arc in reference_arcs],
        [hypothesis.words[arc] for arc in hypothesis_arcs],
        ItemIndices(
            [reference.item_indices[arc] for arc in reference_arcs],
            [hypothesis.item_indices[arc] for arc in hypothesis_arcs],
        ),
    )


def _is_match(reference: _Lattice, i: int, hypothesis: _Lattice, j: int) -> bool:
    """If both words are fragments, only the reference's is treated as one."""
    spellings = reference.spellings[i], hypothesis.spellings[j]
    if reference.tokens[i].is_fragment or hypothesis.tokens[j].is_fragment:
        for part, whole in spellings, spellings[::-1]:
            if len(part) > 1 and (part[0] == "-" or part[-1] == "-"):
                return match_fragment(part, whole)
    return spellings[0] == spellings[1]


def _compute_row_budgets(reference: _Lattice, pair_costs: bytearray, budget: float) -> array:
    """Return `budget` less, for each arc, the cost of the later words that match nothing."""
    width = len(pair_costs) // len(reference.words)
    budgets = array("d", [-_INFINITY]) * len(reference.words)
    for arc in reference.final_arcs:
        budgets[arc] = budget
    for arc in range(len(budgets) - 1, 0, -1):
        token, remaining = reference.tokens[arc], budgets[arc]
        if not token.is_null and pair_costs.find(0, arc * width, (arc + 1) * width) < 0:
            remaining -= 3 - token.is_optional
        for predecessor in reference.predecessors[arc]:
            if remaining > budgets[predecessor]:
                budgets[predecessor] = remaining
    return budgets


def _compute_time_costs(reference: _Lattice, hypothesis: _Lattice) -> array:
    """Return the cost by time of pairing each two arcs, in row-major order."""
    costs = (
        abs(a.start - b.start)
        + abs(a.end - b.end)
        + 0.001 * (not _is_match(reference, i, hypothesis, j))
        for i, a in enumerate(reference.tokens)
        for j, b in enumerate(hypothesis.tokens)
    )
    return array("f", costs)


def _compute_word_costs(reference: _Lattice, hypothesis: _Lattice) -> bytearray:
    """Return the cost of pairing each two arcs, in row-major order."""
    width = len(hypothesis.words)
    costs = bytearray([4]) * (len(reference.words) * width)
    columns = defaultdict(list)
    for j, spelling in enumerate(hypothesis.spellings):
        columns[spelling].append(j)
    fragment_columns = [j for j, token in enumerate(hypothesis.tokens) if token.is_fragment]
    for i, token in enumerate(reference.tokens):
        for j in columns.get(reference.spellings[i], ()):
            costs[i * width + j] = 1 if token.is_null else 0
        for j in range(width) if token.is_fragment else fragment_columns:
            costs[i * width + j] = 0 if _is_match(reference, i, hypothesis, j) else 4
    return costs


def _fill_table(
    pair_costs: array | bytearray,
    costs: array,
    moves: bytearray,
    budgets: array,
    reference: tuple[array, ...],
    hypothesis: tuple[array, ...],
    scratch: tuple[array, array, array],
) -> None:
    """Compute the cost and move of each cell within its row's budget, in Python or under Numba.

    Storing a sum in `costs` or `rounded` rounds it to float32.
    """
    deletion_costs, row_offsets, rows, _ = reference
    insertion_costs, column_offsets, columns, last_successors = hypothesis
    rounded, first_columns, last_columns = scratch  # The columns that each row can reach.
    width = len(insertion_costs)
    for i in range(len(deletion_costs)):
        row_start, deletion_cost, budget = i * width, deletion_costs[i], budgets[i]
        first_row, last_row = row_offsets[i], row_offsets[i + 1]
        j, stop, first_column, last_column = width if i else 0, 0, width, -1
        for row in range(first_row, last_row):
            j, stop = min(j, first_columns[rows[row]]), max(stop, last_columns[rows[row]])
        above = rows[first_row] * width if last_row - first_row == 1 else -1
        while j <= stop:
            first, last = column_offsets[j], column_offsets[j + 1]
            if above >= 0 and last - first == 1:
                left = columns[first]
                paired, deleted = costs[above + left], costs[above + j]
                inserted = costs[row_start + left]
            else:
                paired = inserted = deleted = _INFINITY
                for row in range(first_row, last_row):
                    deleted = min(deleted, costs[rows[row] * width + j])
                for column in range(first, last):
                    inserted = min(inserted, costs[row_start + columns[column]])
                    for row in range(first_row, last_row):
                        paired = min(paired, costs[rows[row] * width + columns[column]])
            cell = row_start + j
            costs[cell] = paired + pair_costs[cell] if cell else 0.0
            rounded[0], rounded[1] = inserted + insertion_costs[j], deleted + deletion_cost
            if rounded[0] < costs[cell]:
                costs[cell], moves[cell] = rounded[0], _INSERT
            if rounded[1] < costs[cell]:
                costs[cell], moves[cell] = rounded[1], _DELETE
            if costs[cell] <= budget:
                first_column = j if j < first_column else first_column
                last_column = (
                    last_successors[j] if last_successors[j] > last_column else last_column
                )
                stop = last_column if last_column > stop else stop
            j += 1
        first_columns[i], last_columns[i] = first_column, last_column


@cache
def _compile_fill_table() -> Callable[..., None]:
    from duologue.core.jit import compile_kernel

    return compile_kernel(_fill_table)
