"""Paired, two-sided significance tests. A difference is system A's errors minus system B's."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from duologue.scoring.wer.alignment import CORRECT_EDITS, Alignment

RESAMPLE_COUNT = 10_000
RESAMPLE_BATCH_COUNT = 20
MAX_EXACT_RANKS = 50
MAX_EXACT_SEGMENTS = 1000  # segments with a nonzero difference
MAX_EXACT_TOTAL = 1_000_000  # sum of the absolute differences


class McNemar(NamedTuple):
    """`only_a` counts the sentences that only system A has entirely correct."""

    only_a: int
    only_b: int
    p: float
    p_holm: float = 1.0


class MatchedPairs(NamedTuple):
    """`z` is None if every segment has the same nonzero difference."""

    segments: int
    z: float | None
    p: float
    p_holm: float = 1.0


class Sign(NamedTuple):
    a_better: int
    b_better: int
    p: float
    p_holm: float = 1.0


class Wilcoxon(NamedTuple):
    """`statistic` is the smaller of the two rank sums over the `n` units that differ."""

    n: int
    statistic: float
    p: float
    p_holm: float = 1.0


class Bootstrap(NamedTuple):
    """The 95% confidence interval of the difference in error rate, resampling whole units."""

    unit: str
    units: int
    low: float | None
    high: float | None
    p: float
    p_holm: float = 1.0


def compute_binomial_p(count_a: int, count_b: int) -> float:
    """Return the exact p of `count_a` successes and `count_b` failures at probability 1/2."""
    n, k = count_a + count_b, min(count_a, count_b)
    if 2 * k + 1 >= n:
        return 1.0
    if n <= 10_000:
        term = math.comb(n, k) / 2**n
    else:
        log_combinations = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
        term = math.exp(log_combinations - n * math.log(2))
    tail = 0.0
    for success_count in range(k, -1, -1):
        tail += term
        term = term * success_count / (n - success_count + 1)
    return min(1.0, 2 * tail)


def compute_permutation_p(magnitudes: Sequence[int], smaller_sum: int) -> float:
    """Return the exact p of a sign-flip permutation test.

    Args:
        magnitudes: The positive integers that each get a random sign.
        smaller_sum: The observed sum of the magnitudes with one sign, whichever is smaller.
    """
    probabilities = np.zeros(smaller_sum + 1)  # of each sum of the positive ones
    probabilities[0] = 1.0
    for magnitude in magnitudes:
        probabilities[magnitude:] += probabilities[:-magnitude]
        probabilities /= 2
    return min(1.0, 2 * float(probabilities.sum()))


def run_mcnemar_test(a: Sequence[Alignment], b: Sequence[Alignment]) -> McNemar:
    """Compare sentence errors, given both systems' alignments of the same utterances."""
    outcomes = Counter((x.is_correct, y.is_correct) for x, y in zip(a, b, strict=True))
    only_a, only_b = outcomes[True, False], outcomes[False, True]
    return McNemar(only_a, only_b, compute_binomial_p(only_a, only_b))


def run_matched_pairs_test(
    a: Sequence[Alignment], b: Sequence[Alignment], *, exact: bool = True
) -> MatchedPairs:
    """Run NIST's MAPSSWE test (Gillick and Cox 1989) on alignments of the same utterances.

    With `exact`, p comes from a permutation test up to MAX_EXACT_SEGMENTS. Otherwise it comes
    from the normal approximation, as in sc_stats, which is too small for few segments.
    """
    differences = [d for x, y in zip(a, b, strict=True) for d in _iterate_segment_differences(x, y)]
    n, magnitudes = len(differences), [abs(d) for d in differences if d]
    if not magnitudes:
        return MatchedPairs(n, 0.0, 1.0)
    if len(set(differences)) == 1:
        return MatchedPairs(n, None, run_sign_test(differences).p)
    mean = sum(differences) / n
    deviation = math.sqrt(sum((d - mean) ** 2 for d in differences) / (n - 1))
    z = mean / (deviation / math.sqrt(n))
    if exact and len(magnitudes) <= MAX_EXACT_SEGMENTS and sum(magnitudes) <= MAX_EXACT_TOTAL:
        smaller_sum = (sum(magnitudes) - abs(sum(differences))) // 2
        return MatchedPairs(n, z, compute_permutation_p(magnitudes, smaller_sum))
    return MatchedPairs(n, z, math.erfc(abs(z) / math.sqrt(2)))


class _ReferenceWord(NamedTuple):
    word: str
    error_count: int
    insertion_count: int  # after the word


def _group_by_item(alignment: Alignment) -> dict[int, list[_ReferenceWord]]:
    """Return the words of each reference item by index; -1 holds the leading insertions."""
    indices = alignment.item_indices
    item_indices = iter(indices.reference if indices else range(len(alignment.edits)))
    words = [_ReferenceWord("", 0, 0)]
    items = {-1: words}
    for edit, word, _ in alignment.steps():
        if edit == "I":
            words[-1] = words[-1]._replace(insertion_count=words[-1].insertion_count + 1)
        elif edit != "i":
            words = items.setdefault(next(item_indices), [])
            words.append(_ReferenceWord(word, edit not in CORRECT_EDITS, 0))
    return items


def _iterate_segment_differences(a: Alignment, b: Alignment) -> Iterator[int]:
    """A segment ends at two consecutive words that both systems have correct."""
    if a.is_correct and b.is_correct:
        return
    items_a, items_b = _group_by_item(a), _group_by_item(b)
    steps = []  # whether both systems are correct, A's errors, B's errors
    for index in sorted(items_a.keys() | items_b.keys()):
        words_a, words_b = items_a.get(index, []), items_b.get(index, [])
        if [w.word for w in words_a] != [w.word for w in words_b]:  # different branches
            errors_a, errors_b = (
                sum(w.error_count + w.insertion_count for w in words)
                for words in (words_a, words_b)
            )
            steps.append((False, errors_a, errors_b))
            continue
        for x, y in zip(words_a, words_b, strict=True):
            if index >= 0:
                steps.append(
                    (not x.error_count and not y.error_count, x.error_count, y.error_count)
                )
            if x.insertion_count or y.insertion_count:
                steps.append((False, x.insertion_count, y.insertion_count))
    total_a = total_b = run_length = 0
    for is_correct, errors_a, errors_b in [*steps, (True, 0, 0), (True, 0, 0)]:
        run_length = run_length + 1 if is_correct else 0
        total_a, total_b = total_a + errors_a, total_b + errors_b
        if run_length == 2 and (total_a or total_b):
            yield total_a - total_b
            total_a = total_b = 0


def run_sign_test(differences: Sequence[float]) -> Sign:
    """Run the exact sign test; zeros are dropped."""
    a_better, b_better = sum(d < 0 for d in differences), sum(d > 0 for d in differences)
    return Sign(a_better, b_better, compute_binomial_p(a_better, b_better))


def run_wilcoxon_test(differences: Sequence[float]) -> Wilcoxon:
    """Run the signed-rank test; zeros are dropped and ties get their mean rank."""
    ranks: list[int] = []  # doubled, so that mean ranks are integers
    positive_sum = 0
    for _, group in groupby(sorted(filter(None, differences), key=abs), abs):
        ties = list(group)
        rank = 2 * len(ranks) + len(ties) + 1
        ranks += [rank] * len(ties)
        positive_sum += rank * sum(d > 0 for d in ties)
    smaller_sum = min(positive_sum, sum(ranks) - positive_sum)
    if len(ranks) <= MAX_EXACT_RANKS:
        p = compute_permutation_p(ranks, smaller_sum)
    else:
        z = (sum(ranks) - 2 * smaller_sum) / math.sqrt(sum(rank**2 for rank in ranks))
        p = math.erfc(z / math.sqrt(2))
    return Wilcoxon(len(ranks), smaller_sum / 2, p)


def run_bootstrap(differences: Sequence[float], sizes: Sequence[float], unit: str) -> Bootstrap:
    """Resample the summed difference over the summed size (Bisani and Ney 2004), with seed 0.

    Args:
        differences: Each unit's difference in errors.
        sizes: Each unit's reference words or seconds.
        unit: The name of the unit, such as `speaker`.
    """
    n = len(sizes)
    if n < 2 or not any(sizes):
        return Bootstrap(unit, n, None, None, 1.0)
    rng = np.random.default_rng(0)
    # Sampling the count of each distinct unit costs the same for any number of units.
    units, counts = np.unique(np.column_stack([differences, sizes]), axis=0, return_counts=True)
    batch_size = RESAMPLE_COUNT // RESAMPLE_BATCH_COUNT
    sums = np.vstack(
        [rng.multinomial(n, counts / n, batch_size) @ units for _ in range(RESAMPLE_BATCH_COUNT)]
    )
    sums = sums[sums[:, 1] > 0]
    rates = sums[:, 0] / sums[:, 1]
    low, high = np.percentile(rates, [2.5, 97.5])
    tail_count = int(min(np.sum(rates <= 0), np.sum(rates >= 0)))
    # With n units, no resampling of signs or units supports a p below the sign test's minimum.
    p = min(1.0, max(2 * (tail_count + 1) / (len(rates) + 1), 2.0 ** (1 - n)))
    return Bootstrap(unit, n, float(low), float(high), p)


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` adjusted for multiple comparisons (Holm 1979)."""
    adjusted, maximum = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        maximum = min(1.0, max(maximum, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = maximum
    return adjusted
