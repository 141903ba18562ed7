"""`compare`: significance tests on every pair of systems."""

import os
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, NamedTuple, Unpack

from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import find_files
from duologue.scoring import significance
from duologue.scoring.der.score import TurnOptions, score_turns
from duologue.scoring.der.sources import TurnSource
from duologue.scoring.rates import compute_ratio
from duologue.scoring.system_output import is_result_file
from duologue.scoring.wer.alignment import Alignment
from duologue.scoring.wer.format_detection import is_path
from duologue.scoring.wer.result import WordScore
from duologue.scoring.wer.score import WordOptions, score_words
from duologue.scoring.wer.sources import WordSource

type Metric = Literal["wer", "cpwer", "tcpwer", "wder", "der"]

SIGNIFICANCE_LEVEL = 0.05
MIN_BOOTSTRAP_SPEAKERS = 5  # With fewer, the bootstrap resamples utterances.
MAX_SYSTEMS = 100
METRIC_TITLES = {"wer": "WER", "cpwer": "cpWER", "tcpwer": "tcpWER", "wder": "WDER", "der": "DER"}
TEST_NAMES = ("mcnemar", "matched_pairs", "sign", "wilcoxon", "bootstrap")


class ComparisonOptions(WordOptions, TurnOptions, total=False):
    """The keyword arguments that `compare` passes to `score_words` or `score_turns`."""


class System(NamedTuple):
    """One system's errors.

    Attributes:
        blocks: For each speaker or recording, the errors and the reference words or seconds.
        utterances: The alignments, for WER only.
    """

    name: str
    blocks: Mapping[str, tuple[float, float]]
    utterances: Sequence[Alignment] | None = None

    @property
    def rate(self) -> float | None:
        blocks = self.blocks.values()
        return compute_ratio(sum(errors for errors, _ in blocks), sum(size for _, size in blocks))


class Pair(NamedTuple):
    """`difference` is A's error rate minus B's. Only WER has `mcnemar` and `matched_pairs`."""

    a: str
    b: str
    difference: float | None
    mcnemar: significance.McNemar | None
    matched_pairs: significance.MatchedPairs | None
    sign: significance.Sign
    wilcoxon: significance.Wilcoxon
    bootstrap: significance.Bootstrap

    @property
    def p(self) -> float:
        """The adjusted p that decides `significant`: of matched pairs, or else of Wilcoxon."""
        return (self.matched_pairs or self.wilcoxon).p_holm

    @property
    def significant(self) -> bool:
        return self.p < SIGNIFICANCE_LEVEL


class Comparison(NamedTuple):
    """`rates` is each system's error rate by name."""

    metric: str
    rates: Mapping[str, float | None]
    pairs: Sequence[Pair]

    def format_verdict(self, pair: Pair) -> str:
        """Return a sentence that gives the better system, the difference and its significance."""
        metric = METRIC_TITLES[self.metric]
        if pair.difference is None:
            return f"{pair.a} and {pair.b} cannot be ranked: the reference is empty."
        better, worse = (pair.a, pair.b) if pair.difference < 0 else (pair.b, pair.a)
        rates = [f"{100 * (self.rates[name] or 0):.2f}%" for name in (better, worse)]
        if not pair.difference:
            return f"{pair.a} and {pair.b} have the same {metric}, {rates[0]}: neither is better."
        test_name = "matched pairs" if pair.matched_pairs else "Wilcoxon"
        conclusion = "is unlikely to explain" if pair.significant else "could explain"
        sentence = (
            f"{better} is better than {worse} by {100 * abs(pair.difference):.2f} points of "
            f"{metric} ({rates[0]} against {rates[1]}); chance {conclusion} it "
            f"({test_name}, {'adjusted ' * (len(self.pairs) > 1)}p = {pair.p:.2g})"
        )
        low, high = pair.bootstrap.low, pair.bootstrap.high
        if pair.significant and low is not None and high is not None and low <= 0 <= high:
            sentence += f", though another choice of {pair.bootstrap.unit}s could reverse it"
        return sentence + "."

    def as_dict(self) -> dict[str, Any]:
        """Return the document that `compare --json` prints."""
        pairs = [
            pair._asdict()
            | {name: (result := getattr(pair, name)) and result._asdict() for name in TEST_NAMES}
            | {"significant": pair.significant, "verdict": self.format_verdict(pair)}
            for pair in self.pairs
        ]
        return {"metric": self.metric, "rates": self.rates, "pairs": pairs}

    def __str__(self) -> str:
        return "\n".join(map(self.format_verdict, self.pairs))


def compare(
    reference: WordSource | TurnSource,
    *hypotheses: WordSource | TurnSource,
    metric: Metric | None = None,
    names: Sequence[str] | None = None,
    **options: Unpack[ComparisonOptions],
) -> Comparison:
    """Score two or more systems and test every pair for a significant difference.

    Args:
        reference: As for `score_words` or `score_turns`.
        hypotheses: One per system.
        metric: By default `der` if the reference is RTTM, a result or turns, and else `wer`.
        names: One per system; by default the paths, or `system 1`, `system 2` and so on.
        options: Those of `score_turns` for `der`, and of `score_words` for the other metrics.

    Raises:
        InputError: An input is unreadable or malformed, or lacks what `metric` needs.
        UsageError: An argument is invalid or does not apply to `metric`.
    """
    if not 2 <= len(hypotheses) <= MAX_SYSTEMS:
        raise UsageError(f"compare takes a reference and 2 to {MAX_SYSTEMS} hypotheses")
    metric = metric or ("der" if _contains_turns(reference, hypotheses[0]) else "wer")
    if metric not in METRIC_TITLES:
        hint = f"use {', '.join(METRIC_TITLES)}"
        raise UsageError(t"{Option('metric', metric)} is unknown", hint=hint)
    valid_options = (TurnOptions if metric == "der" else WordOptions).__optional_keys__
    if metric not in ("der", "tcpwer"):
        valid_options -= {"collar"}
    if invalid_options := [name for name in options if name not in valid_options]:
        cause = t"{Option(invalid_options[0])} does not apply to {METRIC_TITLES[metric]}"
        raise UsageError(cause, hint=t"see {Option('metric')}")
    names = list(names or _generate_names(reference, hypotheses))
    if len(set(names)) != len(hypotheses):
        raise UsageError(t"{Option('names')} must have one distinct name per hypothesis")
    systems = [
        _score_system(name, reference, hypothesis, metric, options)
        for name, hypothesis in zip(names, hypotheses, strict=True)
    ]
    return compare_systems(systems, metric)


def _score_system(
    name: str, reference: Any, hypothesis: Any, metric: Metric, options: Mapping[str, Any]
) -> System:
    if metric == "der":
        scores = score_turns(reference, hypothesis, **options).recordings
        return System(name, {key: (score.errors, score.scored) for key, score in scores.items()})
    score = score_words(reference, hypothesis, **options)
    if metric == "wer":
        return build_word_system(name, score)
    if not score.recordings:
        cause = f"{METRIC_TITLES[metric]} needs speaker labels on both sides"
        raise InputError(cause, path=name, hint="give STM, results or diarized transcripts")
    blocks = {}
    for key, errors in score.recordings.items():
        error_count, word_count = errors.get_counts(metric)
        if error_count is None:
            cause = f"tcpWER needs times on both sides, and recording {key} has none"
            raise InputError(cause, path=name, hint=t"use {Option('metric', 'cpwer')}")
        blocks[key] = error_count, word_count
    return System(name, blocks)


def _contains_turns(reference: Any, hypothesis: Any) -> bool:
    if isinstance(reference, str | os.PathLike):
        if not is_path(reference, hypothesis):
            return False
        suffix = Path(reference).suffix.lower()
        if suffix in (".rttm", ".json"):
            return suffix == ".rttm" or is_result_file(reference)
        return Path(reference).is_dir() and bool(find_files(reference, (".rttm",)))
    values = reference.values() if isinstance(reference, Mapping) else reference
    return hasattr(reference, "turns") or not all(isinstance(value, str) for value in values)


def _generate_names(reference: Any, hypotheses: Sequence[Any]) -> list[str]:
    names = [
        os.fspath(hypothesis) if is_path(hypothesis, reference) else f"system {number}"
        for number, hypothesis in enumerate(hypotheses, 1)
    ]
    return [f"{name} ({k + 1})" if name in names[:k] else name for k, name in enumerate(names)]


def build_word_system(name: str, score: WordScore) -> System:
    """Return a System whose blocks are the speakers or, without speakers, the utterances."""
    counts = score.speakers or {alignment.id: alignment.counts for alignment in score.utterances}
    return System(name, {key: (c.errors, c.words) for key, c in counts.items()}, score.utterances)


def compare_systems(systems: Sequence[System], metric: str, *, exact: bool = True) -> Comparison:
    """Test every pair of `systems`. See `run_matched_pairs_test` for `exact`."""
    pairs = [_compare_pair(a, b, exact) for a, b in combinations(systems, 2)]
    for name in TEST_NAMES:
        results = [getattr(pair, name) for pair in pairs]
        if all(results):
            p_values = significance.adjust_holm([result.p for result in results])
            pairs = [
                pair._replace(**{name: result._replace(p_holm=p)})
                for pair, result, p in zip(pairs, results, p_values, strict=True)
            ]
    return Comparison(metric, {system.name: system.rate for system in systems}, pairs)


def _compare_pair(a: System, b: System, exact: bool) -> Pair:
    keys = sorted(a.blocks.keys() | b.blocks.keys())
    blocks = [(*a.blocks.get(key, (0, 0)), *b.blocks.get(key, (0, 0))) for key in keys]
    # Rounding makes equal differences tie, and equal durations cancel.
    rate_differences = [
        round(errors_a / size_a - errors_b / size_b, 10)
        for errors_a, size_a, errors_b, size_b in blocks
        if size_a and size_b
    ]
    unit, mcnemar, matched_pairs = "recording", None, None
    if a.utterances is not None and b.utterances is not None:
        if [x.id for x in a.utterances] != [y.id for y in b.utterances]:
            cause = f"its utterances differ from those of {a.name}"
            raise InputError(cause, path=b.name, hint=t"use {Option('whole_recordings')}")
        mcnemar = significance.run_mcnemar_test(a.utterances, b.utterances)
        matched_pairs = significance.run_matched_pairs_test(a.utterances, b.utterances, exact=exact)
        unit = "speaker"
        if len(blocks) < MIN_BOOTSTRAP_SPEAKERS or not a.utterances[0].speaker:
            unit = "utterance"
            counts = ((x.counts, y.counts) for x, y in zip(a.utterances, b.utterances, strict=True))
            blocks = [(x.errors, x.words, y.errors, y.words) for x, y in counts]
    differences = [round(errors_a - errors_b, 6) for errors_a, _, errors_b, _ in blocks]
    sizes = [(size_a + size_b) / 2 for _, size_a, _, size_b in blocks]
    return Pair(
        a.name,
        b.name,
        difference=None if a.rate is None or b.rate is None else round(a.rate - b.rate, 15),
        mcnemar=mcnemar,
        matched_pairs=matched_pairs,
        sign=significance.run_sign_test(rate_differences),
        wilcoxon=significance.run_wilcoxon_test(rate_differences),
        bootstrap=significance.run_bootstrap(differences, sizes, unit),
    )
