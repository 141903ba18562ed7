"""Anchors: pairs of equal words that every minimum-cost alignment matches.

A long text is aligned exactly, ties included, by aligning the short segments between its anchors.

A path with C matches and S substitutions has minimum cost if it maximizes 2C + (C + S). Over an
interval of the table, C + S is the interval's width minus the insertions, and also its height minus
the deletions.

The reference words that occur once on each side are masked, and RapidFuzz finds a longest common
subsequence (LCS) of the others. That path is extended by each masked word that it can match, a
*candidate*. Another path that leaves it at u and rejoins it at v matches no candidate between them,
no more unmasked words, and at most the remaining masked words. So it is worse if

    2 * (candidates - remaining masked words) - insertions > 0

from u to v, or if that holds with deletions. An anchor is a candidate for which one of the two
inequalities holds on every interval that contains it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, compress, count, pairwise, repeat
from operator import add, lt, or_

from rapidfuzz.distance import LCSseq

from duologue.scoring.wer.tokens import Segment

type _Cell = tuple[int, int]  # reference index, hypothesis index
type _Run = tuple[int, int, int]  # The first cell and the length of consecutive matches.

CHUNK_WORDS = 256
CONTEXT_WORDS = 3  # A chunk ends at a unique word if this many words on each side of it match.
MAX_WORDS_PER_CANDIDATE = 200  # With fewer unique words, there are too few anchors to save time.
MAX_SEGMENT_RATIO = 0.75  # A segment that is not this much shorter than its text is not split.
# A word's code is one character. No hypothesis word has one of the first two.
_MASKED, _ABSENT, _FIRST_REPEATED_CODE, _FIRST_UNIQUE_CODE = "\0", "\1", 2, 0x80000
_UNIQUE_CODE = re.compile(f"([{chr(_FIRST_UNIQUE_CODE)}-\U0010ffff])")
_MATCH_GAIN = 2  # over a substitution


def split_at_anchors(
    reference: Sequence[str], hypothesis: Sequence[str], max_length: int
) -> list[Segment]:
    """Return the segments before, between and after the anchors; without anchors, the texts.

    A segment may have codes in place of words; equal codes on its two sides are equal words.
    A segment with more than `max_length` words on each side is split again, since more of its
    words are unique.
    """
    word_counts = Counter(hypothesis)
    unique_count = list(word_counts.values()).count(1)
    if (
        unique_count * MAX_WORDS_PER_CANDIDATE <= len(hypothesis)
        or _FIRST_REPEATED_CODE + len(word_counts) > _FIRST_UNIQUE_CODE
    ):
        return [(reference, hypothesis)]
    # RapidFuzz is fastest with codes below 256, so frequent words come first.
    vocabulary = sorted(word_counts, key=word_counts.__getitem__, reverse=True)
    repeated_codes = range(
        _FIRST_REPEATED_CODE, _FIRST_REPEATED_CODE + len(vocabulary) - unique_count
    )
    code_points = chain(repeated_codes, count(_FIRST_UNIQUE_CODE))
    codes = dict(zip(vocabulary, map(chr, code_points), strict=False))
    reference_codes = "".join(map(codes.get, reference, repeat(_ABSENT), strict=False))
    hypothesis_codes = "".join(map(codes.__getitem__, hypothesis))

    segments: list[Segment] = []
    i = j = 0
    end = len(reference), len(hypothesis)
    for next_i, next_j in [*_find_anchors(reference_codes, hypothesis_codes), end]:
        segment = reference_codes[i:next_i], hypothesis_codes[j:next_j]
        if (
            max_length < next_i - i <= MAX_SEGMENT_RATIO * len(reference)
            and next_j - j > max_length
        ):
            segments += split_at_anchors(*segment, max_length)
        else:
            segments.append(segment)
        i, j = next_i + 1, next_j + 1
    return segments


def _find_anchors(reference: str, hypothesis: str) -> Iterator[_Cell]:
    parts = _UNIQUE_CODE.split(reference)
    code_counts = Counter(parts[1::2])
    parts[1::2] = [code if code_counts[code] > 1 else _MASKED for code in parts[1::2]]
    masked = "".join(parts)
    runs = _find_lcs(reference, masked, hypothesis)
    candidates, scores = _score_candidates(reference, masked, hypothesis, runs)
    # Insertions minus deletions is the change of diagonal.
    diagonals = [j - i for i, j in [*candidates, (len(reference), len(hypothesis))]]
    deletion_scores = list(map(add, scores, diagonals, strict=True))
    is_anchor = map(
        or_, _find_strict_gains(scores), _find_strict_gains(deletion_scores), strict=True
    )
    return compress(candidates, is_anchor)


def _find_lcs(reference: str, masked: str, hypothesis: str) -> list[_Run]:
    """Return an LCS of `masked` and `hypothesis`, ending with an empty run at their ends.

    Joining the LCS of short chunks and verifying the total length takes a third of the time.
    """
    ends = [(0, 0), (len(masked), len(hypothesis))]
    boundaries = [ends[0], *_find_chunk_boundaries(reference, masked, hypothesis), ends[1]]
    runs = _join_chunk_runs(masked, hypothesis, boundaries)
    length = sum([run_length for _, _, run_length in runs])
    matchable = masked.replace(_MASKED, "").replace(_ABSENT, "")
    if len(boundaries) > 2 and LCSseq.similarity(matchable, hypothesis, score_cutoff=length + 1):
        return _join_chunk_runs(masked, hypothesis, ends)
    return runs


def _find_chunk_boundaries(reference: str, masked: str, hypothesis: str) -> Iterator[_Cell]:
    """Yield cells that an LCS probably passes through, at least CHUNK_WORDS apart."""
    i, j = masked.find(_MASKED, max(CHUNK_WORDS, CONTEXT_WORDS)), 0
    while i >= 0:
        start = hypothesis.find(reference[i - CONTEXT_WORDS : i + CONTEXT_WORDS + 1], j)
        if start >= 0:
            j = start + CONTEXT_WORDS
            yield i, j
        i = masked.find(_MASKED, i + (CHUNK_WORDS if start >= 0 else 1))


def _join_chunk_runs(masked: str, hypothesis: str, boundaries: Sequence[_Cell]) -> list[_Run]:
    return [
        (i + block.a, j + block.b, block.size)
        for (i, j), (next_i, next_j) in pairwise(boundaries)
        for block in LCSseq.editops(masked[i:next_i], hypothesis[j:next_j]).as_matching_blocks()
    ]


def _score_candidates(
    reference: str, masked: str, hypothesis: str, runs: Sequence[_Run]
) -> tuple[list[_Cell], list[int]]:
    """Return the candidates, and the inequality's left side from the start to each and to the end.

    A candidate's score does not include the candidate itself.
    """
    candidates, scores = [], []
    i = j = score = 0
    masked += _MASKED  # a sentinel
    row = masked.find(_MASKED)
    for run_i, run_j, length in runs:
        while row < run_i:
            if (column := hypothesis.find(reference[row], j, run_j)) < 0:
                score -= _MATCH_GAIN
            else:
                if (insertion_count := column - j - row + i) > 0:
                    score -= insertion_count
                candidates.append((row, column))
                scores.append(score)
                i, j, score = row + 1, column + 1, score + _MATCH_GAIN
            row = masked.find(_MASKED, row + 1)
        if (insertion_count := run_j - j - run_i + i) > 0:
            score -= insertion_count
        i, j = run_i + length, run_j + length
    return candidates, [*scores, score]


def _find_strict_gains(scores: Sequence[int]) -> Iterator[bool]:
    """Yield for each candidate whether all scores after it exceed all scores before it.

    The score rises only at candidates, so its maxima follow one and its minima precede one.
    """
    maxima = accumulate([score + _MATCH_GAIN for score in scores[:-1]], max, initial=0)
    minima = list(accumulate(scores[:0:-1], min))
    return map(lt, maxima, reversed(minima), strict=False)
