"""sclite's choice among minimum-cost paths that skip `@`, from the rows of `markup_alignment`.

sclite adds 0.001 for each `@` in float32, so rounding decides between otherwise equal paths. This
repeats the sums of `lattice`, but only along paths whose integer cost is the minimum.
"""

import math
from array import array
from collections.abc import Sequence
from operator import itemgetter

from duologue.scoring.wer.bit_rows import count_zeros
from duologue.scoring.wer.tokens import NULL_COST

SYMBOL_COUNT = 6  # bits of a row per hypothesis word
MAX_STEPS = 200  # Bounds the recursion, and keeps the cost of all `@` far below 1.

type Branch = tuple[str, int, int]  # word, skip cost (0 for `@`), first symbol of each match
type ParsedItem = tuple[int, int, list[Branch]]  # least skip cost, first symbols of all matches
type Step = tuple[str, int, str]  # edit, item index, reference word
type _Path = tuple[float, tuple[Step, ...]]  # cost, steps

_NO_PATH: _Path = math.inf, ()
_SKIP_EDITS = {0: "", 2: "d", 3: "D"}  # by skip cost


class NullTieBreaker:
    """A memoized search from the end of the table.

    Args:
        items: The reference items.
        rows: The row before each item, and the row after the last.
        first_column: The column at which the first row has cost 0.

    Attributes:
        entry_columns: The columns at which the searched paths leave the first row.
    """

    def __init__(self, items: Sequence[ParsedItem], rows: Sequence[int], first_column: int) -> None:
        self._items, self._rows, self._first_column = items, rows, first_column
        self._paths: dict[tuple[int, int], list[_Path]] = {}
        self._float32 = array("f", [0.0, NULL_COST])
        self.entry_columns: set[int] = set()

    def find_path(self, i: int, j: int) -> _Path:
        """Return sclite's path through `i` items and `j` words. Ties go to the first branch."""
        if not i:
            self.entry_columns.add(j)
            insertion_count = j - self._first_column
            return 3 * insertion_count, (("I", 0, ""),) * insertion_count
        paths = self._list_branch_paths(i, j)
        return paths[0] if len(paths) == 1 else min(paths, key=itemgetter(0))

    def _list_branch_paths(self, i: int, j: int) -> list[_Path]:
        """Return the path through each branch of item `i`. Ties go to the pair, then insertion."""
        if paths := self._paths.get((i, j)):
            return paths
        skip_cost, _, branches = self._items[i - 1]
        previous_row, row, shift = self._rows[i - 1], self._rows[i], SYMBOL_COUNT * (j - 1)
        length = count_zeros(row, SYMBOL_COUNT * j)
        pair_saving = length - count_zeros(previous_row, shift) if j else None
        can_insert = j and row >> shift & 63 == 63
        can_skip = count_zeros(previous_row, SYMBOL_COUNT * j) == length
        paths = self._paths[i, j] = []
        for index, (word, branch_cost, mask) in enumerate(branches):
            path = _NO_PATH
            is_match = bool(j and mask >> shift & 1)
            if branch_cost and pair_saving == skip_cost + (3 if is_match else -1):
                step = "SC"[is_match], i - 1, word
                path = self._extend(path, self.find_path(i - 1, j - 1), 0 if is_match else 4, step)
            if can_insert:
                path = self._extend(path, self._list_branch_paths(i, j - 1)[index], 3, ("I", 0, ""))
            if can_skip and branch_cost == skip_cost:
                step = _SKIP_EDITS[branch_cost], i - 1, word
                cost = branch_cost or self._float32[1]
                path = self._extend(path, self.find_path(i - 1, j), cost, step)
            paths.append(path)
        return paths

    def _extend(self, best: _Path, path: _Path, step_cost: float, step: Step) -> _Path:
        """Return `path` plus `step` if its float32 cost is below that of `best`, else `best`."""
        self._float32[0] = path[0] + step_cost
        return (cost, (*path[1], step)) if (cost := self._float32[0]) < best[0] else best
