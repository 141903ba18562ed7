"""Lower bounds on the alignment cost of suffixes, from the LCS of the words themselves."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from duologue.scoring.wer.bit_rows import count_zeros

WINDOW_ROWS = 1024  # About this many rows share one window of columns and its match masks.


class _Row(NamedTuple):
    """LCS lengths for hypothesis suffixes of `first` to `last` words; `base` is that at `first`."""

    first: int
    last: int
    base: int
    bits: int

    def get_length(self, word_count: int) -> int:
        first, last, base, bits = self
        return base + count_zeros(bits, max(min(word_count, last) - first, 0))


class SuffixBounds:
    """Bounds for reference[i:] against hypothesis[j:], where i is a block boundary.

    Only the columns that a path of cost `budget` or less can visit are computed (Ukkonen 1985),
    so the bounds hold for such paths. A bound changes by at most 3 from one column to the next.

    Attributes:
        is_complete: False if the computation showed that no path is within `budget`.
    """

    def __init__(
        self, reference: Sequence[str], hypothesis: Sequence[str], block_rows: int, budget: int
    ) -> None:
        self.budget, self.is_complete = budget, False
        self._reference_length, self._hypothesis_length = len(reference), len(hypothesis)
        i, row = len(reference), _Row(0, 0, 0, 0)
        self._rows = {i: row}
        reversed_hypothesis, starts = hypothesis[::-1], range(0, i, block_rows)[::-1]
        for window_starts in batched(starts, max(WINDOW_ROWS // block_rows, 1), strict=False):
            if not (columns := self._find_reachable_columns(i)):
                return
            words = reference[window_starts[-1] : i]
            first, last = columns.start, min(columns[-1] + len(words), len(hypothesis))
            masks = dict.fromkeys(words, 0)
            for column, word in enumerate(reversed_hypothesis[first:last]):
                if word in masks:
                    masks[word] |= 1 << column
            base, all_ones = row.get_length(first), (1 << last - first) - 1
            bits = row.bits >> first - row.first | -1 << max(row.last - first, 0)
            for start in window_starts:
                bits &= all_ones
                for mask in filter(None, map(masks.__getitem__, reference[start:i][::-1])):
                    matches = bits & mask
                    bits = (bits + matches) | (bits ^ matches)
                i = start
                row = self._rows[i] = _Row(first, last, base, bits)
        self.is_complete = True

    def get_bound(self, i: int, j: int) -> int:
        """Return the cost if the words of the LCS match and the others are substituted."""
        n, m = self._reference_length - i, self._hypothesis_length - j
        return 3 * abs(n - m) + 4 * (min(n, m) - self._rows[i].get_length(m))

    def _find_reachable_columns(self, i: int) -> range:
        """Return the hypothesis suffix lengths at which a path within budget can cross row i."""

        def is_reachable(word_count: int) -> bool:
            j = self._hypothesis_length - word_count
            return self.get_bound(i, j) + 3 * abs(i - j) <= self.budget

        # That sum decreases toward the main diagonal, j = i, and increases after it.
        first = self._rows[i].first
        middle = max(self._hypothesis_length - i, first)
        left, right = range(first, middle), range(middle, self._hypothesis_length + 1)
        return range(
            first + bisect_left(left, True, key=is_reachable),
            middle + bisect_left(right, True, key=lambda count: not is_reachable(count)),
        )
