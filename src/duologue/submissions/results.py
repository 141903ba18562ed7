"""Scoring an evaluation: a table for each condition, and each site's progress on the retest."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.formats.submission import Section, parse_utterance_id, read_section, read_submission
from duologue.formats.text_file import enumerate_lines, read_text
from duologue.formats.trn import get_speaker_id, parse_trn
from duologue.scoring.comparison import Comparison, build_word_system, compare_systems
from duologue.scoring.messages import format_id_list
from duologue.scoring.wer.aligner import align_utterances
from duologue.scoring.wer.id_pairing import index_by_id
from duologue.scoring.wer.normalization import NormalizationConfig, TextNormalizer
from duologue.scoring.wer.result import WordScore
from duologue.submissions.evaluation import GRAMMARS, SETS, Evaluation, TestRun


class SystemRow(NamedTuple):
    """`is_repeat` means that this configuration was already run on this test set."""

    name: str
    score: WordScore
    is_repeat: bool = False


class ResultTable(NamedTuple):
    """`comparison` excludes repeats. A retest has its site's `declaration`."""

    title: str
    rows: Sequence[SystemRow]
    comparison: Comparison
    declaration: str | None = None


def tabulate_results(evaluation: Evaluation) -> list[ResultTable]:
    """Return a table per condition, then one per reduced training against full training."""
    scorer = _Scorer(evaluation)
    runs = sorted(scorer.rows, key=lambda pair: _get_sort_key(pair[0]))
    conditions: dict[str, list[SystemRow]] = {}
    for run, row in runs:
        conditions.setdefault(run.condition, []).append(row)
    tables = [_build_table(title, rows) for title, rows in conditions.items()]
    first_runs = {_get_configuration_key(run): row for run, row in runs if not row.is_repeat}
    for run, row in runs:
        full_training_row = first_runs.get(_get_configuration_key(run._replace(training="full")))
        if full_training_row and run.training != "full" and not row.is_repeat:
            rows = [full_training_row._replace(name="full"), row._replace(name=run.training)]
            tables.append(
                _build_table(f"{run.name} against its full training: {run.condition}", rows)
            )
    return tables


def tabulate_retests(evaluation: Evaluation) -> list[ResultTable]:
    """Return a table per retest, which compares it with the site's February output."""
    scorer, tables = _Scorer(evaluation), []
    for run, row in scorer.rows:
        if run.february:
            february_score = scorer.score_run(run, run.february, run.february_number)
            rows = [SystemRow("February", february_score), row._replace(name="October")]
            tables.append(_build_table(f"{run.name}: {run.condition}", rows, run.declaration))
    if not tables:
        raise InputError(
            "has no retest", path=evaluation.path, hint="add a test of sd-retest or si-retest"
        )
    return tables


def _build_table(
    title: str, rows: Sequence[SystemRow], declaration: str | None = None
) -> ResultTable:
    systems = [build_word_system(row.name, row.score) for row in rows if not row.is_repeat]
    # These are NIST's tables, so they keep the normal approximation of sc_stats.
    return ResultTable(title, rows, compare_systems(systems, "wer", exact=False), declaration)


def _get_sort_key(run: TestRun) -> tuple[int, int, int]:
    trainings = list(SETS[run.set].trainings)
    return (
        list(SETS).index(run.set),
        trainings.index(run.training),
        list(GRAMMARS).index(run.grammar),
    )


def _get_configuration_key(run: TestRun) -> tuple[str, ...]:
    """Return what may be run on a test set only once. A site has one retest in all."""
    settings = () if run.is_retest else (run.system, run.training, run.grammar)
    return tuple(" ".join(part.lower().split()) for part in (run.site, run.set, *settings))


def _normalize_words(words: str) -> list[str]:
    return words.lower().replace("+", "'").split()


def _read_homophones(path: Path) -> dict[str, str]:
    """Return each word's canonical spelling. A line is a group; overlapping groups merge."""
    groups: dict[str, set[str]] = {}
    for _, line in enumerate_lines(read_text(path), (";", "#")):
        words = _normalize_words(line.replace(",", " "))
        group = set(words).union(*(groups.get(word, ()) for word in words))
        groups |= dict.fromkeys(group, group)
    return {word: min(group) for word, group in groups.items()}


class _Scorer:
    """Reads each file once. `rows` has every test of the evaluation, scored."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.submission = evaluation, cache(read_submission)
        path = evaluation.reference
        normalizer = TextNormalizer(NormalizationConfig(), "lines", literal_braces=True)
        self.sentences = index_by_id(parse_trn(read_text(path), path), normalizer, path)
        self.homophones = _read_homophones(evaluation.homophones) if evaluation.homophones else {}
        self.sets = {name: self._list_utterances(name) for name in {e.set for e in evaluation.runs}}
        self.rows: list[tuple[TestRun, SystemRow]] = []
        run_counts: Counter[tuple[str, ...]] = Counter()
        for run in evaluation.runs:
            if is_repeat := _get_configuration_key(run) in run_counts:
                warn(
                    f"{run.name} repeats its use of a test set ({run.condition})",
                    code="repeated_test",
                    path=evaluation.path,
                    hint="only the first run is tested for significance",
                )
            run_counts[_get_configuration_key(run)] += 1
            score = self.score_run(run, run.submission, run.number)
            self.rows.append((run, SystemRow(run.name, score, is_repeat)))

    def _get_section(self, path: Path, number: int | None) -> Section:
        if number is None:
            return read_section("", path)
        if number not in (sections := self.submission(path)):
            raise InputError(
                f"has no test {number}", path=path, hint=f"use {format_id_list(sections)}"
            )
        return sections[number]

    def _list_utterances(self, name: str) -> list[str]:
        """Return the IDs in the set's list or, without one, all that any site submitted."""
        if path := self.evaluation.set_lists.get(name):
            lines = enumerate_lines(read_text(path), (";", "#"))
            return sorted(
                {parse_utterance_id(line.rpartition("/")[2]).lower() for _, line in lines}
            )
        tests = [(e.submission, e.number) for e in self.evaluation.runs if e.set == name]
        utterance_ids = sorted(
            {key for test in tests for key in self._get_section(*test).hypotheses}
        )
        sizes = Counter(map(get_speaker_id, utterance_ids))
        speaker_count, sentence_count = SETS[name].speaker_count, SETS[name].sentence_count
        if list(sizes.values()) != [sentence_count] * speaker_count:
            warn(
                f"the set {name} has {len(utterance_ids)} utterances of "
                f"{len(sizes)} speakers, not {speaker_count} x {sentence_count}",
                code="unexpected_set_size",
                path=self.evaluation.path,
                hint="list it under [sets]",
            )
        return utterance_ids

    def score_run(self, run: TestRun, path: Path, number: int | None) -> WordScore:
        hypotheses, utterance_ids = self._get_section(path, number).hypotheses, self.sets[run.set]
        for unknown_id in sorted(hypotheses.keys() - utterance_ids):
            raise InputError(
                f"{unknown_id} is not in the set {run.set}",
                path=path,
                line=hypotheses[unknown_id].line,
                hint="check the id, and the test's set",
            )
        if missing_ids := [name for name in utterance_ids if name not in hypotheses]:
            cause = f"no hypothesis for {format_id_list(missing_ids)}"
            warn(cause, code="missing_hypothesis", path=path, hint="scored as all deletions")
        spellings = self.homophones if run.grammar == "none" else {}
        utterances = []
        for name in utterance_ids:
            speaker, _, sentence = name.partition("-")
            if sentence not in self.sentences:
                raise InputError(
                    f"{self.evaluation.reference} has no sentence {sentence}",
                    path=path if name in hypotheses else self.evaluation.set_lists.get(run.set),
                    line=hypotheses[name].line if name in hypotheses else None,
                    hint="check the id",
                )
            hypothesis_text = hypotheses[name].text if name in hypotheses else ""
            reference_words = _normalize_words(str(self.sentences[sentence]))
            utterances.append(
                (
                    name,
                    speaker,
                    _respell_words(spellings, reference_words),
                    _respell_words(spellings, _normalize_words(hypothesis_text)),
                    None,
                )
            )
        return WordScore(align_utterances(utterances))


def _respell_words(spellings: Mapping[str, str], words: Iterable[str]) -> str:
    return " ".join(spellings.get(word, word) for word in words)
