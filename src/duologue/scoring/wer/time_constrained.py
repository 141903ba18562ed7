"""tcpWER (von Neumann et al. 2023), by a bit-parallel longest common subsequence.

A reference word may be paired only with a hypothesis word whose midpoint is less than the collar
away from it. With each word w expanded to (separator, w) and L the longest common subsequence
under that constraint, the unit-cost edit distance of n and m words is n + m - L.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter, itemgetter, or_
from typing import NamedTuple

from duologue.core.types import Seconds
from duologue.scoring.assignment import maximize_gain
from duologue.scoring.wer.bit_rows import count_zeros

MIN_BLOCK_WORDS = 128
MAX_BLOCK_WORDS = 2048
TIME_TOLERANCE: Seconds = 1e-7  # A distance of exactly the collar stays outside it after rounding.


class TimedWords(NamedTuple):
    """One speaker's words in transcript order, with their start and end times."""

    words: list[str]
    starts: list[Seconds]
    ends: list[Seconds]


class _Candidate(NamedTuple):
    """A hypothesis word; `position` is its index among its speaker's words."""

    midpoint: Seconds
    speaker_index: int
    position: int
    word: str


type _Row = tuple[str, Seconds, Seconds]  # A reference word and its interval, with the collar.
type _Block = tuple[list[_Row], list[_Candidate]]


def count_time_constrained_errors(
    reference: Sequence[TimedWords], hypothesis: Sequence[TimedWords], collar: Seconds
) -> int:
    """Return the minimum number of errors over one-to-one mappings of the speakers."""
    candidates = sorted(
        _Candidate((start + end) / 2, speaker_index, position, word)
        for speaker_index, stream in enumerate(hypothesis)
        for position, (word, start, end) in enumerate(zip(*stream, strict=True))
    )
    midpoints = [candidate.midpoint for candidate in candidates]
    gains = {}
    for reference_index, stream in enumerate(reference):
        blocks: dict[int, list[_Block]] = defaultdict(list)
        for rows in _split_blocks(stream, collar):
            first = bisect_right(midpoints, min(map(itemgetter(1), rows)))
            stop = bisect_left(midpoints, max(map(itemgetter(2), rows)))
            by_speaker = defaultdict(list)
            for candidate in candidates[first:stop]:
                by_speaker[candidate.speaker_index].append(candidate)
            for hypothesis_index, speaker_candidates in by_speaker.items():
                blocks[hypothesis_index].append((rows, speaker_candidates))
        for hypothesis_index, pair_blocks in blocks.items():
            gains[reference_index, hypothesis_index] = _compute_lcs_length(pair_blocks)
    word_count = sum(len(stream.words) for stream in [*reference, *hypothesis])
    return word_count - sum(gains[pair] for pair in maximize_gain(gains).items())


def _split_blocks(stream: TimedWords, collar: Seconds) -> Iterator[list[_Row]]:
    """Yield runs of words whose collars leave no gap, and that mostly share their candidates."""
    margin = collar - TIME_TOLERANCE
    rows: list[_Row] = []
    block_start = previous_end = 0.0
    for word, start, end in zip(*stream, strict=True):
        if not rows:
            block_start = start
        elif (
            start - previous_end > 2 * collar + 1
            or (len(rows) >= MIN_BLOCK_WORDS and start - block_start > 2 * collar)
            or len(rows) == MAX_BLOCK_WORDS
        ):
            yield rows
            rows, block_start = [], start
        rows.append((word, start - margin, end + margin))
        previous_end = end
    if rows:
        yield rows


def _compute_lcs_length(blocks: list[_Block]) -> int:
    """Return L for one pair of speakers.

    `state` has two bits per hypothesis word from position `offset` on, cleared where L grows.
    Positions that no later block can match are counted and shifted out.
    """
    positions = [list(map(attrgetter("position"), candidates)) for _, candidates in blocks]
    offsets = list(accumulate(map(min, reversed(positions)), min))[::-1]
    length = offset = state = bit_count = 0
    for (rows, candidates), block_positions, new_offset in zip(
        blocks, positions, offsets, strict=True
    ):
        shift, offset = 2 * (new_offset - offset), new_offset
        length += count_zeros(state, min(shift, bit_count))
        state = state >> shift | -1 << max(bit_count - shift, 0)
        bit_count = max(bit_count - shift, 2 * (max(block_positions) - offset + 1))
        state &= (1 << bit_count) - 1
        midpoints = list(map(attrgetter("midpoint"), candidates))
        bits = [1 << 2 * (position - offset) for position in block_positions]
        cumulative_bits = list(accumulate(bits, or_, initial=0))
        word_bits: dict[str, int] = {}
        for word, bit in zip(map(attrgetter("word"), candidates), bits, strict=True):
            word_bits[word] = word_bits[word] | bit if word in word_bits else bit
        earliest, latest = midpoints[0], midpoints[-1]
        for word, start, end in rows:
            if start < latest and earliest < end and start < end:
                allowed = cumulative_bits[-1 if end > latest else bisect_left(midpoints, end)]
                if start >= earliest:
                    allowed ^= cumulative_bits[bisect_right(midpoints, start)]
                matches = state & allowed
                state = (state + matches) | (state ^ matches)
                if word in word_bits:
                    matches = state & (word_bits[word] & allowed) << 1
                    state = (state + matches) | (state ^ matches)
    return length + count_zeros(state, bit_count)
