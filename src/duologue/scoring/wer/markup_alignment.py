"""Bit-parallel alignment of a plain hypothesis with a reference that has one-word markup.

That markup is optional words, fragments, and alternations whose branches are one word or `@`.
Let an item's skip cost be the least cost of skipping it: 3, 2 if optional, or 0 with `@`. Pairing
it with a hypothesis word saves skip + 3 if they match, and skip - 1 if not. Each hypothesis word
has six symbols, and symbol k of an item matches symbol k of each word that it saves k or more
with. The cost of two prefixes is then the cost of skipping everything, minus their LCS length.

Items at both ends that match the hypothesis one to one are trimmed. The table then assumes that
they cost nothing from any column, which is a lower bound. If the best path still passes through
the ends of the trimmed parts, it is exact; otherwise the table is computed again without trimming.

sclite breaks ties between paths that use `@` by float32 rounding, which `null_ties` repeats.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from duologue.scoring.wer.bit_rows import count_zeros
from duologue.scoring.wer.null_ties import (
    MAX_STEPS,
    SYMBOL_COUNT,
    Branch,
    NullTieBreaker,
    ParsedItem,
)
from duologue.scoring.wer.tokens import Alternation, Item, Token, match_fragment

MAX_CELLS = 170_000_000  # 130 MB
_WORD_SYMBOLS = 0b111100  # Those that only a matching plain word can use.
_PREFIX_SYMBOLS = 0b111  # A trimmed item that is free to skip saves 3 with any word.


class MarkupAlignment(NamedTuple):
    """The result of `align_markup`.

    Attributes:
        edits: None if the texts need `lattice`.
        reference: The chosen reference words.
        item_indices: The index of each word's item.
        cost: Without `edits`, the minimum cost less the 0.001 of each `@`, if it is known.
    """

    edits: str | None = None
    reference: list[str] | None = None
    item_indices: Sequence[int] = ()
    cost: int | None = None


def _parse_item(item: Item, masks: dict[str, int]) -> ParsedItem | None:
    """Return the item's skip cost, match mask and branches; None if it is unsupported."""
    skip_cost, item_mask, branches = 3, 0, []
    for branch in item if isinstance(item, Alternation) else [[item]]:
        if len(branch) != 1 or isinstance(word := branch[0], Alternation):
            return None
        if not isinstance(word, Token):
            branch_cost, mask = 3, masks.get(word, 0)
        elif word.is_null:
            branch_cost = mask = 0
        else:
            branch_cost, spelling = (2, word[1:-1]) if word.is_optional else (3, word)
            if not word.is_fragment:
                mask = masks.get(spelling, 0)
            elif len(spelling) == 1:
                return None
            else:
                stem = spelling.strip("-")
                mask = sum([masks[w] for w in masks if stem in w and match_fragment(spelling, w)])
        mask //= _WORD_SYMBOLS
        if branch_cost < skip_cost:
            skip_cost = branch_cost
        item_mask |= mask
        branches.append((word, branch_cost, mask))
    return skip_cost, item_mask, branches


def _find_matching_branch(item: Item, word: str) -> str | None:
    """Return the first word of `item` that matches `word`; None too if `item` is unsupported."""
    if isinstance(item, Alternation):
        match = None
        for branch in item:
            if len(branch) != 1 or isinstance(branch[0], Alternation):
                return None
            if match is None:
                match = _find_matching_branch(branch[0], word)
        return match
    if not isinstance(item, Token):
        return item if item == word else None
    spelling = item[1:-1] if item.is_optional else item
    if item.is_fragment and len(spelling) > 1:
        return item if match_fragment(spelling, word) else None
    return item if spelling == word and not item.is_null else None


def _list_matching_words(pairs: Iterable[tuple[Item, str]]) -> list[str]:
    """Return the matching word of each item, up to the first that has none."""
    words = []
    for item, word in pairs:
        if type(item) is str:
            if item != word:
                break
            words.append(item)
        elif (match := _find_matching_branch(item, word)) is None:
            break
        else:
            words.append(match)
    return words


def align_markup(reference: Sequence[Item], hypothesis: Sequence[str]) -> MarkupAlignment:
    """Align as sclite does, if possible. `hypothesis` must have no markup."""
    n, m = len(reference), len(hypothesis)
    if n * m > MAX_CELLS:
        return MarkupAlignment()
    prefix = _list_matching_words(zip(reference, hypothesis))  # noqa: B905 (a keyword is slower)
    if len(prefix) == n == m:
        return MarkupAlignment("C" * n, prefix, range(n))
    remaining_items = reversed(reference[len(prefix) :]), reversed(hypothesis[len(prefix) :])
    suffix = _list_matching_words(zip(*remaining_items))  # noqa: B905
    # The table keeps one matching item at each end, so that an error next to it is not a tie.
    result = _align_middle(reference, hypothesis, prefix[:-1], suffix[-2::-1])
    result = result or _align_middle(reference, hypothesis, [], [])
    assert result
    return result


def _align_middle(
    reference: Sequence[Item], hypothesis: Sequence[str], prefix: list[str], suffix: list[str]
) -> MarkupAlignment | None:
    """Align the items between the matching words `prefix` and `suffix`; None if that is inexact."""
    start, i, j = len(prefix), len(reference) - len(suffix), len(hypothesis) - len(suffix)
    masks: dict[str, int] = {}  # _WORD_SYMBOLS at each occurrence
    bits = _WORD_SYMBOLS
    for word in hypothesis:
        masks[word] = masks[word] | bits if word in masks else bits
        bits <<= SYMBOL_COUNT
    row = (1 << SYMBOL_COUNT * len(hypothesis)) - 1
    first_symbols = row // 63
    second_symbols = first_symbols << 1
    row ^= (first_symbols & (1 << SYMBOL_COUNT * start) - 1) * _PREFIX_SYMBOLS
    rows, parsed_items, total_skip_cost = [row] * (start + 1), {}, 3 * (i - start + j)
    for item in reference[start:i]:
        if type(item) is str:
            row = (row + (matches := row & first_symbols)) | (row ^ matches)
            row = (row + (matches := row & second_symbols)) | (row ^ matches)
            if item in masks:
                mask = masks[item]
                row = (row + (matches := row & mask)) | (row ^ matches)
                row = (row + (matches := row & mask)) | (row ^ matches)
                row = (row + (matches := row & mask)) | (row ^ matches)
                row = (row + (matches := row & mask)) | (row ^ matches)
        elif parsed_item := _parse_item(item, masks):
            skip_cost, mask, _ = parsed_items[len(rows)] = parsed_item
            total_skip_cost -= 3 - skip_cost
            for symbol in range(skip_cost + 3):
                matches = row & (first_symbols if symbol < skip_cost - 1 else mask) << symbol
                row = (row + matches) | (row ^ matches)
        else:
            return MarkupAlignment()
        rows.append(row)
    if suffix and not _is_only_exit(row, j, len(suffix)):
        return None

    end_column, length = j, count_zeros(row, SYMBOL_COUNT * j)
    cost, words = total_skip_cost - length, [*prefix, *reference[start:i], *suffix]
    edits = ["C" * len(suffix)]  # in reverse order
    while i > start:
        if i in parsed_items:
            skip_cost, _, branches = parsed_items[i]
            if step := _trace_item(rows[i - 1], rows[i], j, length, skip_cost, branches):
                words[i - 1], item_edits, j, length = step
                edits.append(item_edits)
            elif len(rows) + end_column - 2 * start > MAX_STEPS:
                return None if prefix else MarkupAlignment(cost=cost)
            else:
                items: Any = [
                    parsed_items.get(k + 1) or _parse_item(reference[k], masks)
                    for k in range(start, len(rows) - 1)
                ]
                return _trace_with_nulls(items, rows[start:], end_column, prefix, suffix)
        elif j and reference[i - 1] == hypothesis[j - 1]:
            edits.append("C")
            j -= 1
            length -= 6
        elif j and count_zeros(rows[i - 1], SYMBOL_COUNT * (j - 1)) == length - 2:
            edits.append("S")
            j -= 1
            length -= 2
        elif j and rows[i] >> SYMBOL_COUNT * (j - 1) & 63 == 63:
            edits.append("I")
            j -= 1
            continue
        else:
            edits.append("D")
        i -= 1
    if prefix and j != start:
        return None
    edits.append("C" * start if prefix else "I" * j)
    return MarkupAlignment("".join(reversed(edits)), words, range(len(words)))  # type: ignore[arg-type]


def _trace_with_nulls(
    items: list[ParsedItem], rows: list[int], end_column: int, prefix: list[str], suffix: list[str]
) -> MarkupAlignment | None:
    """Finish `_align_middle` for a path that skips `@`."""
    start, stop = len(prefix), len(prefix) + len(items)
    tie_breaker = NullTieBreaker(items, rows, start)
    _, steps = tie_breaker.find_path(len(items), end_column)
    if prefix and tie_breaker.entry_columns != {start}:
        return None
    word_steps = [step for step in steps if step[0] not in ("", "I")]
    return MarkupAlignment(
        "C" * start + "".join([edit for edit, _, _ in steps]) + "C" * len(suffix),
        [*prefix, *[word for _, _, word in word_steps], *suffix],
        [*range(start), *[start + k for _, k, _ in word_steps], *range(stop, stop + len(suffix))],
    )


def _is_only_exit(row: int, column: int, suffix_length: int) -> bool:
    """Return whether every minimum-cost path leaves `row` at `column`, whatever the suffix is.

    From an earlier column, the suffix costs an insertion per column; from a later one, 0 or more.
    """
    if not column or row >> SYMBOL_COUNT * (column - 1) & 63 == 63:
        return False
    row >>= SYMBOL_COUNT * column
    max_saving = count_zeros(row, SYMBOL_COUNT * suffix_length)
    offsets = range(1, min(max_saving // 3, suffix_length) + 1)
    return not offsets or all(count_zeros(row, SYMBOL_COUNT * k) < 3 * k for k in offsets)


def _trace_item(
    previous_row: int, row: int, end: int, length: int, skip_cost: int, branches: list[Branch]
) -> tuple[str, str, int, int] | None:
    """Return an item's word, its edits with the insertions after it, and the column and L before.

    The first branch on an optimal path wins. Within it, the last pairing is preferred, then the
    earliest deletion. Returns None if only `@` is optimal.
    """
    for word, branch_cost, mask in branches:
        if not branch_cost:
            continue
        j = end
        while j:
            shift = SYMBOL_COUNT * (j - 1)
            is_match = mask >> shift & 1
            previous_length = length - skip_cost + (-3 if is_match else 1)
            if count_zeros(previous_row, shift) == previous_length:
                return word, "SC"[is_match] + "I" * (end - j), j - 1, previous_length
            if row >> shift & 63 != 63:
                break
            j -= 1
        if branch_cost == skip_cost:
            for column in range(j, end + 1):
                if count_zeros(previous_row, SYMBOL_COUNT * column) == length:
                    return word, "Dd"[branch_cost == 2] + "I" * (end - column), column, length
    return None
