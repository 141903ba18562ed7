"""Error counts of many short plain utterances at once, in NumPy and without alignments."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from duologue.scoring.wer.alignment import Counts

type Indices = NDArray[np.intp]
type Keys = NDArray[np.uint64]

# Pairs are grouped by the length of their longer side. Past the last, bit-parallel rows are faster.
GROUP_LENGTHS = (0, 3, 8, 16, 32, 128)
# A table cell holds, from the highest bits down: cost, tie-breaking rank, substitution count.
_COST_UNIT, _RANK_UNIT = 1 << 12, 1 << 10
_SUBSTITUTION = np.int32(4 * _COST_UNIT + 1)
_INSERTION, _DELETION = 3 * _COST_UNIT + _RANK_UNIT, 3 * _COST_UNIT + 2 * _RANK_UNIT
# The bytes 0xFE and 0xFF never occur in UTF-8. Entry k sets all but the lowest k bytes to 0xFF.
_PADDING = np.array([(1 << 64) - (1 << 8 * k) for k in range(9)], np.uint64)
_LONG_WORD_TAG = np.uint64(0xFE << 56)
MAX_BATCH_BYTES = 1 << 24  # The ranks of long words must fit in 24 bits.
_SPACES = bytes.maketrans(b"\t\v\f\r\x1c\x1d\x1e\x1f", b" " * 8)  # as in `str.split`


def count_plain_errors(references: str, hypotheses: str) -> tuple[Counts, Sequence[int]]:
    """Return the total counts, and the indices of the pairs that were too long to be counted.

    Args:
        references: Normalized texts, each followed by a newline, with only ASCII whitespace.
        hypotheses: As many texts, in the same form.
    """
    data = f"\n{references}{hypotheses}{' ' * 8}".encode("utf-8", "surrogatepass")
    # Freeing one large block raises glibc's trim threshold, so that the arrays below reuse pages.
    np.empty(MAX_BATCH_BYTES, np.uint8)
    if len(data) > MAX_BATCH_BYTES:
        return Counts(), range(references.count("\n"))
    keys, line_offsets = _encode_words(data.translate(_SPACES))
    reference_starts, hypothesis_starts = np.split(line_offsets[:-1], 2)
    word_counts, m = np.split(np.diff(line_offsets), 2)
    # Trimming a common prefix can move errors, but it keeps their counts.
    last_words = reference_starts + word_counts - 1, hypothesis_starts + m - 1
    suffixes = _count_common_words(keys, *last_words, np.minimum(word_counts, m), -1)
    n, m = word_counts - suffixes, m - suffixes
    prefixes = _count_common_words(keys, reference_starts, hypothesis_starts, np.minimum(n, m), 1)
    n, m = n - prefixes, m - prefixes

    lengths, substitutions = np.maximum(n, m), np.zeros_like(n)
    gap_counts = n + m
    for min_length, max_length in pairwise(GROUP_LENGTHS):
        group = np.flatnonzero((lengths > min_length) & (lengths <= max_length) & (n * m > 0))
        if len(group):
            group = group[np.argsort(-(n + m)[group])]
            starts = (reference_starts + prefixes)[group], (hypothesis_starts + prefixes)[group]
            cells = _compute_final_cells(keys, *starts, n[group], m[group])
            substitutions[group] = cells % _RANK_UNIT
            gap_counts[group] = (cells // _COST_UNIT - 4 * substitutions[group]) // 3
    deletions = (gap_counts + n - m) // 2
    columns = (
        word_counts - substitutions - deletions,
        substitutions,
        deletions,
        gap_counts - deletions,
    )
    is_counted = lengths <= GROUP_LENGTHS[-1]
    totals = np.stack([*columns, is_counted, lengths > 0])[:, is_counted].sum(axis=1)
    return Counts(*totals.tolist()), np.flatnonzero(~is_counted).tolist()


def _encode_words(data: bytes) -> tuple[Keys, Indices]:
    """Return a key per word, equal only for equal words, and the word count before each newline.

    `data` starts with a newline and ends with 8 spaces.
    """
    characters = np.frombuffer(data, np.uint8)
    is_newline = characters == ord("\n")
    is_space = is_newline | (characters == ord(" "))
    edges = np.flatnonzero(is_space[1:] != is_space[:-1])
    starts, lengths = edges[::2] + 1, edges[1::2] - edges[::2]
    windows = np.ndarray(len(data) - 7, "<u8", data, strides=1)  # 8 bytes from each position
    keys = windows[starts] | _PADDING.take(lengths, mode="clip")
    # A longer word's key is the rank of its key so far, followed by its next 4 bytes.
    offset, rank_count, long_words = 8, 0, np.flatnonzero(lengths > 8)
    while len(long_words):
        distinct_keys, ranks = np.unique(keys[long_words], return_inverse=True)
        remaining = lengths[long_words] - offset
        chunks = windows[starts[long_words] + offset] | _PADDING.take(remaining, mode="clip")
        keys[long_words] = (
            _LONG_WORD_TAG | (ranks + rank_count).astype(np.uint64) << 32 | chunks & 0xFFFFFFFF
        )
        offset, rank_count, long_words = (
            offset + 4,
            rank_count + len(distinct_keys),
            long_words[remaining > 4],
        )
    return keys, np.searchsorted(starts, np.flatnonzero(is_newline), side="right")


def _count_common_words(
    keys: Keys, reference_starts: Indices, hypothesis_starts: Indices, limits: Indices, step: int
) -> Indices:
    """Return how many words of each pair are equal, from its starts in the direction `step`."""
    counts, active = np.zeros_like(limits), np.flatnonzero(limits)
    for count in range(1, GROUP_LENGTHS[-1]):
        offset = step * (count - 1)
        active = active[
            keys[reference_starts[active] + offset] == keys[hypothesis_starts[active] + offset]
        ]
        counts[active] = count
        if not len(active := active[limits[active] > count]):
            break
    return counts


def _compute_final_cells(
    keys: Keys, reference_starts: Indices, hypothesis_starts: Indices, n: Indices, m: Indices
) -> NDArray[np.int32]:
    """Return the last cell of each pair's table. The pairs are sorted by decreasing n + m.

    The tables are filled together by antidiagonals, of shape (row_count, pair_count). Each cell
    takes the move that sclite's traceback would take from it.
    """
    height, width, sums = int(n.max()), int(m.max()), n + m
    reference = keys.take(reference_starts + np.arange(height)[:, None], mode="clip")
    hypothesis = keys.take(hypothesis_starts + np.arange(width)[::-1, None], mode="clip")
    before, previous, current = np.zeros((3, height + 1, len(n)), np.int32)
    previous[:2] = 3 * _COST_UNIT
    final_cells = np.empty(len(n), np.int32)
    active_counts = np.searchsorted(-sums, -np.arange(sums[0] + 2), side="right").tolist()
    for diagonal in range(2, sums[0] + 1):
        count, next_count = active_counts[diagonal : diagonal + 2]
        first, stop = max(diagonal - width, 1), min(diagonal - 1, height) + 1
        rows, upper_rows = slice(first, stop), slice(first - 1, stop - 1)
        columns = slice(width - diagonal + first, width - diagonal + stop)
        cells = (reference[upper_rows, :count] != hypothesis[columns, :count]) * _SUBSTITUTION
        cells += before[upper_rows, :count]
        np.minimum(cells, previous[rows, :count] + _INSERTION, out=cells)
        np.minimum(cells, previous[upper_rows, :count] + _DELETION, out=cells)
        np.bitwise_and(cells, ~(3 * _RANK_UNIT), out=current[rows, :count])
        current[: diagonal + 1 : diagonal, :count] = 3 * _COST_UNIT * diagonal
        final_cells[next_count:count] = current[n[next_count:count], np.arange(next_count, count)]
        before, previous, current = previous, current, before
    return final_cells
