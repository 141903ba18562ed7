"""The text report of a Comparison."""

from collections.abc import Iterator

from duologue.core.tables import format_percent, format_table
from duologue.core.text import escape_control_characters
from duologue.scoring.comparison import METRIC_TITLES, Comparison, Pair


def format_comparison(comparison: Comparison) -> str:
    """Return a table of error rates, a table of tests per pair, and the verdicts."""
    rates = [[name, format_percent(rate)] for name, rate in comparison.rates.items()]
    sections = [format_table([["System", f"{METRIC_TITLES[comparison.metric]} %"], *rates])]
    for pair in comparison.pairs:
        rows = [["Test", "Finding", "p", "Holm p"]]
        rows += [
            [name, text, f"{p:.3g}", f"{p_holm:.3g}"]
            for name, text, p, p_holm in _describe_tests(pair)
        ]
        name_a, name_b = map(escape_control_characters, (pair.a, pair.b))
        sections.append(f"A: {name_a}\nB: {name_b}\n{format_table(rows, '<<')}")
    return "\n\n".join([*sections, format_verdicts(comparison)])


def format_verdicts(comparison: Comparison) -> str:
    """Return one line per pair."""
    verdicts = map(comparison.format_verdict, comparison.pairs)
    return "\n".join(map(escape_control_characters, verdicts))


def _describe_tests(pair: Pair) -> Iterator[tuple[str, str, float, float]]:
    """Yield each test's name, finding, p and adjusted p."""
    if mcnemar := pair.mcnemar:
        text = f"only A right in {mcnemar.only_a} sentences, only B in {mcnemar.only_b}"
        yield "McNemar", text, mcnemar.p, mcnemar.p_holm
    if matched := pair.matched_pairs:
        z = "undefined" if matched.z is None else f"{matched.z:.3f}"
        yield "Matched pairs", f"{matched.segments} segments, z {z}", matched.p, matched.p_holm
    sign, wilcoxon, bootstrap = pair.sign, pair.wilcoxon, pair.bootstrap
    yield "Sign", f"A better in {sign.a_better}, B in {sign.b_better}", sign.p, sign.p_holm
    text = f"rank sum {wilcoxon.statistic:g} of {wilcoxon.n} that differ"
    yield "Wilcoxon", text, wilcoxon.p, wilcoxon.p_holm
    low, high = format_percent(bootstrap.low), format_percent(bootstrap.high)
    text = f"A - B from {low} to {high} points (95%), by {bootstrap.unit}"
    yield "Bootstrap", text, bootstrap.p, bootstrap.p_holm
