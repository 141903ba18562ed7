"""Aligned utterances and their error counts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from duologue.core.intervals import Interval
from duologue.scoring.rates import compute_ratio
from duologue.scoring.wer.tokens import Text

CORRECT_EDITS = "Cdi"  # d and i are optional words that the other side lacks.
REFERENCE_EDITS, HYPOTHESIS_EDITS = "CSDd", "CSIi"  # The edits that consume a word of each side.
MIN_CONFIDENCE = 1e-7


class Location(NamedTuple):
    """An utterance's recording and channel, and its STM segment's labels and interval."""

    recording: str
    channel: str
    labels: str = ""
    interval: Interval | None = None


type Utterance = tuple[str, str, Text, Text, Location | None]  # ID, speaker, reference, hypothesis


class ItemIndices(NamedTuple):
    """For each aligned word, the index of the word or alternation in the text that it is from."""

    reference: Sequence[int]
    hypothesis: Sequence[int]


class Counts(NamedTuple):
    correct: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    sentences: int = 0
    sentence_errors: int = 0

    @classmethod
    def from_alignments(cls, alignments: Iterable[Alignment]) -> Self:
        """Return the totals of `alignments`."""
        sentences = [alignment.edits for alignment in alignments]
        edits = "".join(sentences)
        errors = edits.count("S"), edits.count("D"), edits.count("I")
        sentence_errors = sum([bool(sentence.strip(CORRECT_EDITS)) for sentence in sentences])
        return cls(len(edits) - sum(errors), *errors, len(sentences), sentence_errors)

    @classmethod
    def from_parts(cls, parts: Iterable[Counts]) -> Self:
        """Return the sum of `parts`."""
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def words(self) -> int:
        return self.correct + self.substitutions + self.deletions

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float | None:
        return compute_ratio(self.errors, self.words)

    def get_edit_counts(self) -> tuple[int, int, int, int]:
        """Return the counts in the order of NIST's reports: C, S, D, I."""
        return self.correct, self.substitutions, self.deletions, self.insertions

    def as_dict(self) -> dict[str, Any]:
        """Return the counts and the WER, for JSON."""
        return {"words": self.words, **self._asdict(), "errors": self.errors, "wer": self.wer}


class Alignment(NamedTuple):
    """One aligned utterance.

    Attributes:
        edits: One letter per step: C, S, D or I, or d or i for a skipped optional word.
        reference: The words along the chosen branches, as a sequence or whitespace-separated.
        hypothesis: As `reference`.
        item_indices: None unless the utterance has markup.
    """

    id: str
    speaker: str
    edits: str
    reference: str | Sequence[str]
    hypothesis: str | Sequence[str]
    location: Location | None = None
    item_indices: ItemIndices | None = None

    @property
    def counts(self) -> Counts:
        return Counts.from_alignments([self])

    @property
    def is_correct(self) -> bool:
        return not self.edits.strip(CORRECT_EDITS)

    def split_words(self) -> tuple[Sequence[str], Sequence[str]]:
        """Return the reference words and the hypothesis words."""
        reference, hypothesis = self.reference, self.hypothesis
        return (
            reference.split() if isinstance(reference, str) else reference,
            hypothesis.split() if isinstance(hypothesis, str) else hypothesis,
        )

    def steps(self) -> Iterator[tuple[str, str, str]]:
        """Yield (edit, reference word, hypothesis word); an absent word is empty."""
        reference, hypothesis = map(iter, self.split_words())
        for edit in self.edits:
            yield (
                edit,
                next(reference) if edit in REFERENCE_EDITS else "",
                next(hypothesis) if edit in HYPOTHESIS_EDITS else "",
            )


def group_by_speaker(alignments: Iterable[Alignment]) -> dict[str, list[Alignment]]:
    """Return each speaker's alignments, with the speakers in order of first appearance."""
    speakers: dict[str, list[Alignment]] = {}
    for alignment in alignments:
        speakers.setdefault(alignment.speaker, []).append(alignment)
    return speakers


def count_errors(alignments: Iterable[Alignment]) -> Counter[tuple[str, str, str]]:
    """Return the count of each erroneous (edit, reference word, hypothesis word)."""
    return Counter(
        (edit, reference_word, hypothesis_word)
        for alignment in alignments
        if not alignment.is_correct
        for edit, reference_word, hypothesis_word in alignment.steps()
        if edit not in CORRECT_EDITS
    )


def compute_nce(alignments: Sequence[Alignment]) -> float | None:
    """Return the normalized cross entropy of the word confidences, or None if it is undefined.

    As in sclite, a skipped optional word counts as a correct word.
    """
    counts = Counts.from_alignments(alignments)
    correct_count, error_count = counts.correct, counts.substitutions + counts.insertions
    if not correct_count or not error_count:
        return None
    prior = correct_count / (correct_count + error_count)
    entropy = -correct_count * math.log2(prior) - error_count * math.log2(1 - prior)
    information = entropy
    for alignment in alignments:
        for edit, _, word in alignment.steps():
            if edit in HYPOTHESIS_EDITS:
                confidence = getattr(word, "confidence", 0) or 0
                confidence = min(max(confidence, MIN_CONFIDENCE), 1 - MIN_CONFIDENCE)
                information += math.log2(confidence if edit in CORRECT_EDITS else 1 - confidence)
    return information / entropy
