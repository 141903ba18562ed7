"""Scoring plain lines, which are paired by position."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.scoring.wer.aligner import align_utterances
from duologue.scoring.wer.alignment import Alignment, Counts, Utterance
from duologue.scoring.wer.normalization import NormalizerPair, TextNormalizer
from duologue.scoring.wer.result import WordScore
from duologue.scoring.wer.sources import Corpus
from duologue.scoring.wer.tokens import Text, is_plain, split_items
from duologue.scoring.wer.utterance_score import score_utterances

MIN_BULK_LINES = 20_000  # Python aligns fewer before NumPy has loaded.
BATCH_LINES = 10_000


class _Lines(NamedTuple):
    """The lines of one side that are scored, with their numbers."""

    path: str
    texts: Sequence[str]
    numbers: Sequence[int]
    normalizer: TextNormalizer

    def select(self, indices: slice) -> _Lines:
        return self._replace(texts=self.texts[indices], numbers=self.numbers[indices])

    def normalize(self) -> list[Text]:
        return self.normalizer.normalize_texts(self.texts, self.path, self.numbers)

    def join(self) -> str | None:
        """Return the normalized texts in the form of `count_plain_errors`; None with markup."""
        text = "\n".join([*self.texts, ""])
        if (
            text.isascii()
            and text.count("\n") == len(self.texts)
            and self.normalizer.is_plain(text)
        ):
            return self.normalizer.config.fold_case(text)
        if not all(map(is_plain, texts := self.normalize())):
            return None
        return "".join([" ".join(split_items(text)) + "\n" for text in texts])  # type: ignore[arg-type]


class _BulkWordScore(WordScore):
    """A score of many lines, whose alignments are computed on first access."""

    def __init__(self, reference: _Lines, hypothesis: _Lines) -> None:
        self._sides = reference, hypothesis
        super().__init__((), total=Counts.from_parts(_count_batches(reference, hypothesis)))
        self.speakers = {}

    @cached_property
    def utterances(self) -> Sequence[Alignment]:
        return align_utterances(_list_utterances(*self._sides))


def score_lines(references: Corpus, hypotheses: Corpus, normalizers: NormalizerPair) -> WordScore:
    """Score line k of `hypotheses` against line k of `references`.

    Raises:
        InputError: The line counts differ, or markup is malformed.
    """
    reference, hypothesis = (
        _Lines(corpus.name, corpus.select_lines(numbers), numbers, normalizer)
        for corpus, numbers, normalizer in zip(
            (references, hypotheses), _pair_lines(references, hypotheses), normalizers, strict=True
        )
    )
    if len(reference.texts) >= MIN_BULK_LINES:
        return _BulkWordScore(reference, hypothesis)
    return score_utterances(_list_utterances(reference, hypothesis))


def _pair_lines(references: Corpus, hypotheses: Corpus) -> tuple[Sequence[int], Sequence[int]]:
    """Return the line numbers to pair on each side."""
    line_counts = len(references.lines), len(hypotheses.lines)
    pair_count = min(line_counts)
    if not any(map(str.strip, [*references.lines[pair_count:], *hypotheses.lines[pair_count:]])):
        return range(1, pair_count + 1), range(1, pair_count + 1)
    reference_numbers, hypothesis_numbers = (
        [number for number, line in enumerate(corpus.lines, 1) if line.strip()]
        for corpus in (references, hypotheses)
    )
    if len(reference_numbers) != len(hypothesis_numbers):
        raise InputError(
            f"{line_counts[1]} lines against the reference's {line_counts[0]}",
            path=hypotheses.name,
            hint="give one line per utterance, blank if nothing was recognized",
        )
    cause = "the line counts match only without blank lines, which are skipped"
    warn(cause, code="blank_lines", path=hypotheses.name)
    return reference_numbers, hypothesis_numbers


def _list_utterances(reference: _Lines, hypothesis: _Lines) -> list[Utterance]:
    ids, texts = map(str, reference.numbers), (reference.normalize(), hypothesis.normalize())
    return list(zip(ids, repeat(""), *texts, repeat(None), strict=False))


def _count_batches(reference: _Lines, hypothesis: _Lines) -> Iterator[Counts]:
    from duologue.scoring.wer.bulk_counts import count_plain_errors  # loads NumPy

    for start in range(0, len(reference.texts), BATCH_LINES):
        batch = [side.select(slice(start, start + BATCH_LINES)) for side in (reference, hypothesis)]
        references, hypotheses = (side.join() for side in batch)
        if references is None or hypotheses is None:
            yield score_utterances(_list_utterances(*batch)).total
            continue
        counts, skipped_indices = count_plain_errors(references, hypotheses)
        yield counts
        for index in skipped_indices:
            pair = (side.select(slice(index, index + 1)) for side in batch)
            yield score_utterances(_list_utterances(*pair)).total
