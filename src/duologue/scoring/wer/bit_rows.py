"""Rows of a longest-common-subsequence (LCS) table as integers (Crochemore et al. 2001).

Alignment costs are 0 for a match, 3 for an insertion or deletion and 4 for a substitution. With
each word w expanded to (separator, w, w) and L the LCS length of prefixes of i and j words, the
cost of those prefixes is 3(i + j) - 2L. A row has one bit per hypothesis symbol, cleared where L
increases.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice


def _generate_word_bits() -> Iterator[int]:
    """Yield the bits of the two word symbols of each column."""
    return (0b110 << shift for shift in count(0, 3))


_WORD_BITS = list(islice(_generate_word_bits(), 1024))


def compute_rows(reference: Sequence[str], hypothesis: Sequence[str], row: int) -> list[int]:
    """Return `row`, then the row after each reference word. Higher bits are not cleared."""
    masks: dict[str, int] = {}
    word_bits = _WORD_BITS if len(hypothesis) <= len(_WORD_BITS) else _generate_word_bits()
    for word, bits in zip(hypothesis, word_bits):  # noqa: B905 (a keyword slows short inputs)
        masks[word] = masks[word] | bits if word in masks else bits
    separators = (1 << 3 * len(hypothesis)) // 7  # ...001001001
    rows = [row]
    for word in reference:
        matches = row & separators
        row = (row + matches) | (row ^ matches)
        if word in masks:
            mask = masks[word]
            matches = row & mask
            row = (row + matches) | (row ^ matches)
            matches = row & mask
            row = (row + matches) | (row ^ matches)
        rows.append(row)
    return rows


def count_zeros(row: int, bit_count: int) -> int:
    """Return the number of cleared bits among the lowest `bit_count`."""
    return bit_count - (row & (1 << bit_count) - 1).bit_count()


def trace_rows(
    reference: Sequence[str], hypothesis: Sequence[str], rows: list[int], edits: list[str]
) -> tuple[int, int]:
    """Append edits from the end until a side is exhausted; return each side's remaining length.

    Ties go to the diagonal, then to the insertion, as in sclite.
    """
    i, j = len(reference), len(hypothesis)
    length = count_zeros(rows[i], 3 * j)
    while i and j:
        j -= 1
        if reference[i - 1] == hypothesis[j]:
            edits.append("C")
            i -= 1
            length -= 3
        elif 3 * j - (rows[i - 1] & (1 << 3 * j) - 1).bit_count() == length - 1:
            edits.append("S")
            i -= 1
            length -= 1
        elif rows[i] >> 3 * j & 7 == 7:
            edits.append("I")
        else:
            edits.append("D")
            i -= 1
            j += 1
    return i, j
