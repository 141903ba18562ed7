import itertools

import numpy as np
import pytest
from scipy import stats

from duologue import Turn, UsageError, compare
from duologue.scoring import significance
from duologue.scoring.sclite.sgml import parse_sgml
from duologue.scoring.sclite.system import ScliteConfig


def test_librispeech(data, duologue):
    files = (
        data / f"scoring/librispeech/test-other.{name}.trn" for name in ("ref", "s1", "s1_500")
    )
    (pair,) = duologue("compare", *files, "--json").json["pairs"]
    assert [*pair["mcnemar"].values()][:3] == [46, 21, pytest.approx(0.003065, abs=5e-7)]
    assert [*pair["matched_pairs"].values()][:2] == [2985, pytest.approx(-5.709, abs=5e-4)]
    assert pair["bootstrap"]["unit"] == "speaker"
    assert pair["verdict"].startswith(f"{pair['a']} is better than {pair['b']} by 0.25 points")


def test_matched_pairs_on_nist_sample(data):
    a, b = (
        parse_sgml((data / f"scoring/sctk/sclite/file{k}.sgml").read_text(), "", ScliteConfig())[0]
        for k in (1, 2)
    )
    assert significance.run_matched_pairs_test(a.alignments, b.alignments)[:2] == (
        3,
        pytest.approx(2),
    )
    assert significance.run_matched_pairs_test(b.alignments, a.alignments)[:2] == (
        3,
        pytest.approx(-2),
    )


@pytest.mark.parametrize(("a", "b"), [(34, 20), (14, 7), (0, 5), (3, 4), (5, 5), (50_400, 49_600)])
def test_binomial_is_exact(a, b):
    assert significance.compute_binomial_p(a, b) == pytest.approx(stats.binomtest(a, a + b).pvalue)


def test_wilcoxon():
    rng = np.random.default_rng(0)
    untied, tied = rng.normal(0.3, size=40), rng.integers(-4, 7, size=200).astype(float)
    for values, method in (untied, "exact"), (tied, "approx"):
        expected = stats.wilcoxon(values, method=method)
        assert significance.run_wilcoxon_test(values.tolist())[1:3] == pytest.approx(
            tuple(expected)
        )
    small_sample = np.array([1, 1, -1, 2, 2, 3, -3, 4, 5])
    ranks = stats.rankdata(abs(small_sample))
    sums = np.array([*itertools.product([-1, 1], repeat=9)]) @ ranks
    assert significance.run_wilcoxon_test([0, *small_sample]).p == np.mean(
        abs(sums) >= abs(np.sign(small_sample) @ ranks)
    )


def test_bootstrap_interval_matches_scipy():
    rng = np.random.default_rng(0)
    sample = rng.integers(-3, 6, size=60), rng.integers(10, 14, size=60)
    expected = stats.bootstrap(
        sample, lambda d, n, axis: d.sum(axis) / n.sum(axis), paired=True, method="percentile"
    )
    actual = significance.run_bootstrap(*sample, "speaker")
    assert actual[2:4] == pytest.approx(tuple(expected.confidence_interval), abs=0.005)
    assert actual == significance.run_bootstrap(*sample, "speaker")


def test_holm():
    assert significance.adjust_holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )


def test_zero_variance_and_no_difference():
    correct, incorrect = ["a b c"] * 30, ["a b x"] * 30
    comparison = compare(correct, correct, incorrect, correct, names=["A", "B", "C"])
    different_pair, equal_pair, _ = comparison.pairs
    assert different_pair.matched_pairs == (30, None, 2 / 2**30, 6 / 2**30)
    assert equal_pair.matched_pairs[:3] == (0, 0, 1)
    assert "A is better than B by 33.33 points" in comparison.format_verdict(different_pair)
    assert "neither is better" in comparison.format_verdict(equal_pair)


def test_different_branches_stay_inside_one_segment():
    reference = "a { b c / d e } f"
    assert compare(reference, "x b c x", "a b c f").pairs[0].matched_pairs.segments == 2
    assert compare(reference, "x b c x", "a d e f").pairs[0].matched_pairs.segments == 1


def test_der_by_recording():
    reference = {f"r{k}": [Turn(0, 10, "a")] for k in range(6)}
    short = {f"r{k}": [Turn(0, 9 - k, "b")] for k in range(6)}
    comparison = compare(reference, short, reference, collar=0)
    (pair,) = comparison.pairs
    assert (comparison.metric, pair.difference, pair.mcnemar) == ("der", 0.35, None)
    assert (pair.sign[:3], pair.wilcoxon.p) == ((0, 6, 2 / 64), 2 / 64)
    with pytest.raises(UsageError, match="normalize does not apply to DER"):
        compare(reference, short, short, normalize=True)


def test_cpwer_by_recording(write, duologue):
    stm = "x 1 a 0 1 one two\nx 1 {} 1 2 three four\n"
    files = write("r.stm", stm.format("b")), write("a.stm", stm.format("a")), "r.stm"
    assert duologue("compare", *files, "--json").json["rates"] == {"a.stm": 0, "r.stm": 0}
    last_line = duologue("compare", *files, "--metric", "cpwer").stdout.splitlines()[-1]
    assert last_line.startswith("r.stm is better than a.stm by 100.00 points of cpWER")
    assert "chance could explain it" in last_line


def compare_error_counts(differences):
    """Each utterance is one segment, in which system A has this many more errors than B."""
    a, b = (
        [" ".join("x" * max(sign * d, 0) + "abc"[max(sign * d, 0) :]) for d in differences]
        for sign in (1, -1)
    )
    return compare(["a b c"] * len(differences), a, b).pairs[0]


@pytest.mark.parametrize("differences", [[1, 2], [2, 2], [1, 2, -1, 3, 3, 1, -2, 2, 1, 1], [1, -1]])
def test_matched_pairs_is_exact_on_small_samples(differences):
    signs = np.array([*itertools.product([-1, 1], repeat=len(differences))])
    expected = np.mean(abs(signs @ differences) >= abs(sum(differences)))
    pair = compare_error_counts(differences)
    assert pair.matched_pairs.p == pytest.approx(expected)
    assert pair.bootstrap.p >= 2 / len(signs)
