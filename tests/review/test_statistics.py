"""Intervals against SciPy's, histograms, and the dates of calls."""

from datetime import date, datetime

import numpy as np
import pytest
from review_helpers import build_call
from scipy import stats

from duologue.review.dates import find_call_date
from duologue.review.metrics import METRICS
from duologue.review.statistics import compute_histogram, estimate_means, estimate_rates


def test_mean_intervals_match_scipy_and_exclude_nan():
    rng = np.random.default_rng(0)
    values, groups = rng.normal(size=40), np.append(rng.integers(2, size=39), 2)
    values[:6] = np.nan
    estimates = estimate_means(values, groups, 4)
    for group in 0, 1:
        sample = values[(groups == group) & ~np.isnan(values)]
        expected = len(sample), sample.mean(), *stats.ttest_1samp(sample, 0).confidence_interval()
        assert [array[group] for array in estimates] == pytest.approx(expected)
    np.testing.assert_equal(estimates.mean[2:], [values[-1], np.nan])
    assert np.isnan(estimates.low[2:]).all()


@pytest.mark.parametrize(("successes", "count"), [(0, 3), (3, 3), (7, 40)])
def test_rate_intervals_match_scipy(successes, count):
    estimates = estimate_rates(np.array([successes]), np.array([count]))
    expected = stats.binomtest(successes, count).proportion_ci(method="exact")
    assert (*estimates.low, *estimates.high) == pytest.approx(expected)


@pytest.mark.parametrize("unit", ["seconds", "clock", "ratio", "count"])
@pytest.mark.parametrize("values", [[0], [-0.3, 0.2, 1], [*range(300), 86400]])
def test_histogram_counts_every_value(unit, values):
    edges, counts = compute_histogram(np.array(values, float), unit)
    assert counts == np.histogram(values, [-np.inf, *edges[1:], np.inf])[0].tolist()
    assert len(edges) <= 17


def test_every_numeric_column_of_calls_csv_is_a_metric():
    row = build_call("a").row()
    assert {name for name, value in row.items() if isinstance(value, int | float)} <= METRICS.keys()


@pytest.mark.parametrize(
    ("columns", "name", "expected"),
    [
        ({"Call Date": "2027-01-05 23:10:00"}, "20260101", date(2027, 1, 5)),
        ({"start_time": "2027-01-05T23:10:00Z"}, "a", date(2027, 1, 5)),
        ({"StartTime": "Tue, 05 Jan 2027 10:00:00 +0000"}, "a", date(2027, 1, 5)),
        ({"date": "5.1.2027"}, "a", date(2027, 1, 5)),
        ({"date": "2027年1月5日"}, "a", date(2027, 1, 5)),
        ({"timestamp": "1799150400"}, "a", date.fromtimestamp(1799150400)),
        ({"date": "01/05/2027"}, "a", None),
        ({"date": "2027-13-45"}, "a", None),
        ({"time": "10:30"}, "in-20270105-103000", date(2027, 1, 5)),
        ({}, "2027/01/05/a", date(2027, 1, 5)),
        ({}, "a20270105b", date(2026, 6, 1)),
        ({}, "4420270105", date(2026, 6, 1)),
    ],
)
def test_call_date_sources(columns, name, expected):
    assert find_call_date(columns, name, datetime(2026, 6, 1, 12).timestamp()) == expected
