"""Aligning utterances as sclite does, each with the fastest algorithm that its markup allows."""

from collections.abc import Iterable
from typing import Any

from duologue.core.errors import InputError
from duologue.scoring.wer import lattice
from duologue.scoring.wer.alignment import Alignment, ItemIndices, Utterance
from duologue.scoring.wer.markup_alignment import MarkupAlignment, align_markup
from duologue.scoring.wer.plain_alignment import align_plain
from duologue.scoring.wer.tokens import Text, is_plain, split_items

ESTIMATED_CELLS_PER_ROW = 8  # within the budget of a typical utterance's lattice


def align_utterances(utterances: Iterable[Utterance], *, by_time: bool = False) -> list[Alignment]:
    """Return the minimum-cost alignments; with `by_time`, costs are the words' time differences.

    Raises:
        InputError: An utterance exceeds a size limit.
    """
    alignments: list[Alignment] = []
    deferred: dict[int, int | None] = {}  # The index and known cost of each that needs a lattice.
    create_tuple = tuple.__new__  # Alignment's constructor takes twice as long.
    utterance_id = ""
    try:
        for utterance_id, speaker, reference, hypothesis, location in utterances:
            item_indices = None
            if type(reference) is str and type(hypothesis) is str:
                words = reference.split()
                is_equal = reference == hypothesis
                edits: str | None = (
                    "C" * len(words) if is_equal else align_plain(words, hypothesis.split())
                )
            else:
                hypothesis = split_items(hypothesis)
                result = (
                    MarkupAlignment() if by_time else _align_bit_parallel(reference, hypothesis)
                )
                if (edits := result.edits) is None:
                    deferred[len(alignments)] = result.cost
                elif result.reference is not None:
                    reference = result.reference
                    item_indices = ItemIndices(result.item_indices, range(len(hypothesis)))
            fields = utterance_id, speaker, edits, reference, hypothesis, location, item_indices
            alignments.append(create_tuple(Alignment, fields))
        if not deferred:
            return alignments
        row_count = sum(len(split_items(alignments[index].reference)) for index in deferred)
        compiled = ESTIMATED_CELLS_PER_ROW * row_count > lattice.MIN_COMPILED_CELLS
        for index, cost in deferred.items():
            alignment = alignments[index]
            utterance_id = alignment.id
            texts = split_items(alignment.reference), split_items(alignment.hypothesis)
            path = lattice.align_lattices(*texts, by_time=by_time, compiled=compiled, cost=cost)
            alignments[index] = alignment._replace(**path._asdict())
    except InputError as error:
        raise add_utterance_id(error, utterance_id) from None
    return alignments


def add_utterance_id(error: InputError, utterance_id: str) -> InputError:
    """Return a copy of `error` whose cause names the utterance."""
    return InputError(f"utterance {utterance_id}: {error.cause}", hint=error.hint)


def _align_bit_parallel(reference: Text, hypothesis: Text) -> MarkupAlignment:
    """The result has `reference` only if the reference has markup."""
    if not is_plain(hypothesis):
        return MarkupAlignment()
    reference_items: Any = split_items(reference)
    hypothesis_words: Any = split_items(hypothesis)
    if is_plain(reference):
        return MarkupAlignment(align_plain(reference_items, hypothesis_words))
    return align_markup(reference_items, hypothesis_words)
