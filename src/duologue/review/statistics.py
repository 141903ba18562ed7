"""Group means with confidence intervals, and histograms. NaN values are excluded throughout."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

from duologue.review.metrics import Unit
from duologue.review.table import Floats

CONFIDENCE = 0.95
MAX_BIN_COUNT = 16
_HISTOGRAM_QUANTILE = 0.99  # Larger values share the last bin.
_ROUND_STEPS = [factor * 10**power for power in range(-1, 9) for factor in (1, 2, 5)]
_CLOCK_STEPS: list[float] = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200]
_BIN_WIDTHS: dict[Unit, list[float]] = {
    "ratio": [0.1],
    "count": _ROUND_STEPS[3:],
    "seconds": [0.1, 0.2, 0.5, *_CLOCK_STEPS],
    "clock": _CLOCK_STEPS,
}


class Estimates(NamedTuple):
    """Arrays with an element per group; NaN where `call_count` is too small."""

    call_count: NDArray[np.intp]
    mean: Floats
    low: Floats
    high: Floats


def estimate_means(values: Floats, groups: NDArray[np.integer], group_count: int) -> Estimates:
    """Return each group's mean with Student's t interval. `groups` has the group of each value."""
    is_valid = ~np.isnan(values)
    values, groups = values[is_valid], groups[is_valid]
    counts = np.bincount(groups, minlength=group_count)
    distinct_counts, inverse = np.unique(counts, return_inverse=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.bincount(groups, values, group_count) / counts
        variances = np.bincount(groups, (values - means[groups]) ** 2, group_count) / (counts - 1)
        quantiles = stdtrit(distinct_counts - 1, (1 + CONFIDENCE) / 2)[inverse]
        margins = quantiles * np.sqrt(variances / counts)
    return Estimates(counts, means, means - margins, means + margins)


def estimate_rates(successes: NDArray[np.intp], counts: NDArray[np.intp]) -> Estimates:
    """Return `successes / counts` with the Clopper-Pearson interval.

    Wilson's narrower interval would present one failure in six calls as a difference.
    """
    base = counts.max(initial=0) + 1
    pairs, inverse = np.unique(counts * base + successes, return_inverse=True)
    n, k = np.divmod(pairs, base)
    tail = (1 - CONFIDENCE) / 2
    low = np.where(k > 0, betaincinv(k, n - k + 1, tail), np.where(n > 0, 0, np.nan))
    high = np.where(k < n, betaincinv(k + 1, n - k, 1 - tail), np.where(n > 0, 1, np.nan))
    with np.errstate(invalid="ignore"):
        return Estimates(counts, successes / counts, low[inverse], high[inverse])


def compute_histogram(values: Floats, unit: Unit) -> tuple[list[float], list[int]]:
    """Return the lower edges and the counts of bins of a round width.

    The first bin also holds smaller values, and the last bin larger ones. `values` must not be
    empty or contain NaN.
    """
    if unit == "ratio":
        low, high = 0.0, 0.95
    else:
        low, high = np.quantile(
            values, [1 - _HISTOGRAM_QUANTILE, _HISTOGRAM_QUANTILE], method="nearest"
        )
        low = min(low, 0)
    widths = _BIN_WIDTHS[unit]
    width = next((w for w in widths if (high - low) / w < MAX_BIN_COUNT), widths[-1])
    first = math.floor(low / width)
    last = min(max(math.floor(high / width), first + 5), first + MAX_BIN_COUNT)
    edges = [round(step * width, 6) for step in range(first, last + 1)]
    bins = np.searchsorted(edges[1:], values, side="right")
    return edges, np.bincount(bins, minlength=len(edges)).tolist()
