"""sclite's alignment of words without markup."""

from collections.abc import Sequence
from itertools import starmap

from duologue.core.errors import InputError
from duologue.scoring.wer.banded_alignment import trace_banded
from duologue.scoring.wer.bit_rows import compute_rows, trace_rows
from duologue.scoring.wer.tokens import Segment

MAX_UNBANDED_WORDS = 512
MAX_WORD_PAIRS = 250_000_000_000  # 500,000 words a side


def align_plain(reference: Sequence[str], hypothesis: Sequence[str]) -> str:
    """Return the edits C, S, D and I in order. Ties go to the diagonal, then to the insertion.

    Raises:
        InputError: The product of the lengths exceeds MAX_WORD_PAIRS.
    """
    if len(reference) <= MAX_UNBANDED_WORDS or len(hypothesis) <= MAX_UNBANDED_WORDS:
        return align_segment(reference, hypothesis)
    return "C".join(starmap(align_segment, split_long_texts(reference, hypothesis)))


def split_long_texts(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Segment]:
    """Return segments whose edits, with a C between each two, are those of `align_plain`.

    Raises:
        InputError: The product of the lengths exceeds MAX_WORD_PAIRS.
    """
    from duologue.scoring.wer.anchors import split_at_anchors  # loads RapidFuzz

    if len(reference) * len(hypothesis) > MAX_WORD_PAIRS:
        cause = f"texts of {len(reference)} and {len(hypothesis)} words are too long to align"
        raise InputError(cause, hint="split them into utterances")
    return split_at_anchors(reference, hypothesis, MAX_UNBANDED_WORDS)


def align_segment(reference: Sequence[str], hypothesis: Sequence[str]) -> str:
    """Like `align_plain`, without a search for anchors."""
    i, j = len(reference), len(hypothesis)
    while i and j and reference[i - 1] == hypothesis[j - 1]:
        i -= 1
        j -= 1
    edits = ["C" * (len(reference) - i)]  # in reverse order
    prefix_length, max_prefix_length = 0, i if i < j else j
    while (
        prefix_length < max_prefix_length and reference[prefix_length] == hypothesis[prefix_length]
    ):
        prefix_length += 1
    if i == j == prefix_length + 1:
        return "C" * prefix_length + "S" + edits[0]
    if prefix_length < max_prefix_length:
        reference_rest, hypothesis_rest = reference[prefix_length:i], hypothesis[prefix_length:j]
        if len(reference_rest) <= MAX_UNBANDED_WORDS >= len(hypothesis_rest):
            rows = compute_rows(
                reference_rest, hypothesis_rest, (1 << 3 * len(hypothesis_rest)) - 1
            )
            i, j = trace_rows(reference_rest, hypothesis_rest, rows, edits)
        else:
            i, j = trace_banded(reference_rest, hypothesis_rest, edits)
        i, j = i + prefix_length, j + prefix_length
    # One side is now a prefix of the other, but an error may still belong inside that prefix:
    # `b` against `b b` is I C.
    while i != j:
        if i and j and reference[i - 1] == hypothesis[j - 1]:
            edits.append("C")
            i -= 1
            j -= 1
        elif j > i:
            edits.append("I")
            j -= 1
        else:
            edits.append("D")
            i -= 1
    return "C" * i + "".join(reversed(edits))
