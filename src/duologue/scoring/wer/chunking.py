"""Splitting two CTM channels at common pauses, at the same positions as sclite."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from duologue.formats.ctm import CtmItem, CtmWord, iterate_words

CHUNK_ROW_COUNT = 50  # The maximum, unless a chunk of this size has no common pause.


class _Row(NamedTuple):
    """One CTM line. `item_count` is the number of items that are complete after it."""

    start: float
    end: float
    is_in_alternation: bool
    item_count: int


def _list_rows(items: Sequence[CtmItem]) -> list[_Row]:
    rows = []
    for index, item in enumerate(items):
        if isinstance(item, CtmWord):
            rows.append(_Row(item.start, item.start + item.duration, False, index + 1))
            continue
        marker = _Row(0.0, 0.0, True, index)
        for branch in item.branches:
            words = iterate_words(branch, every_branch=True)
            rows += [marker, *(_Row(w.start, w.start + w.duration, True, index) for w in words)]
        rows.append(marker._replace(item_count=index + 1))
    return rows


def _find_chunk_end(
    sides: tuple[list[_Row], list[_Row]], starts: list[int], max_row_count: int
) -> list[int] | None:
    """Return each side's row index before the latest common pause, or None if there is none.

    Side 0 is the reference and side 1 the hypothesis.
    """
    last_indices = [len(rows) - 1 for rows in sides]
    limits = list(zip(starts, last_indices, strict=True))
    if all(last - start < max_row_count for start, last in limits):
        return last_indices
    indices = [min(start + max_row_count, last) for start, last in limits]

    def get_row(side: int) -> _Row:
        return sides[side][indices[side]]

    def get_next_start(side: int) -> float:
        is_last = indices[side] == last_indices[side]
        return math.inf if is_last else sides[side][indices[side] + 1].start

    def has_rows_left() -> bool:
        return indices[0] > starts[0] and indices[1] > starts[1]

    def get_later_side() -> int:
        return 0 if get_row(0).start > get_row(1).start else 1

    def rewind_side(side: int) -> None:
        """Move `side` back until its word no longer starts after the other side's word ends."""
        while has_rows_left():
            if get_row(0).is_in_alternation:
                while has_rows_left() and get_row(0).is_in_alternation:
                    indices[0] -= 1
                side = get_later_side()
            elif get_row(side).start > get_row(1 - side).end:
                indices[side] -= 1
            else:
                return

    def is_common_pause() -> bool:
        return max(get_row(0).end, get_row(1).end) <= min(get_next_start(0), get_next_start(1))

    if has_rows_left():
        rewind_side(get_later_side())
    while has_rows_left() and not is_common_pause():
        side = get_later_side()
        indices[side] -= 1
        rewind_side(1 - side)
    return indices if indices[0] > starts[0] or indices[1] > starts[1] else None


def find_chunk_boundaries(
    reference: Sequence[CtmItem], hypothesis: Sequence[CtmItem]
) -> list[tuple[int, int]]:
    """Return the number of reference items and hypothesis items up to the end of each chunk."""
    sides, starts, boundaries = (_list_rows(reference), _list_rows(hypothesis)), [0, 0], []
    while starts[0] < len(sides[0]) or starts[1] < len(sides[1]):
        max_row_count = CHUNK_ROW_COUNT
        while (ends := _find_chunk_end(sides, starts, max_row_count)) is None:
            max_row_count *= 2
        starts = [end + 1 for end in ends]
        reference_count, hypothesis_count = (
            rows[end].item_count if rows else 0 for rows, end in zip(sides, ends, strict=True)
        )
        boundaries.append((reference_count, hypothesis_count))
    return boundaries
