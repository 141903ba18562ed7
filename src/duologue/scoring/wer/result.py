"""The result of `score_words`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from duologue.scoring.rates import compute_ratio
from duologue.scoring.wer.alignment import Alignment, Counts, count_errors, group_by_speaker


class SpeakerErrors(NamedTuple):
    """The speaker-attributed error counts of one recording.

    Attributes:
        errors: cpWER's errors.
        words: The reference words.
        misattributed: The `paired` words that have the wrong speaker.
        paired: The correct and substituted words.
        mapping: cpWER's hypothesis speaker for each reference speaker.
        time_constrained_errors: tcpWER's errors; None if a side has no usable times.
    """

    errors: int
    words: int
    misattributed: int
    paired: int
    mapping: Mapping[str, str]
    time_constrained_errors: int | None

    def get_counts(self, metric: str) -> tuple[int | None, int]:
        """Return the numerator and denominator of `cpwer`, `tcpwer` or `wder`."""
        if metric == "wder":
            return self.misattributed, self.paired
        return self.errors if metric == "cpwer" else self.time_constrained_errors, self.words


def _pool_metrics(recordings: Sequence[SpeakerErrors]) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for metric in "cpwer", "wder", "tcpwer":
        counts = [recording.get_counts(metric) for recording in recordings]
        errors = [error_count for error_count, _ in counts if error_count is not None]
        is_defined = len(errors) == len(counts)
        word_count = sum(count for _, count in counts)
        metrics[metric] = compute_ratio(sum(errors), word_count) if is_defined else None
        metrics[f"{metric}_errors"] = sum(errors) if is_defined else None
    return metrics


class WordScore:
    """Word error counts. The fields of `total` are also attributes, as are `words` and `wer`.

    Attributes:
        nce: The normalized cross entropy, if every hypothesis word has a confidence.
        recordings: By recording ID; empty unless both sides have speakers.
    """

    def __init__(
        self,
        utterances: Sequence[Alignment],
        *,
        total: Counts | None = None,
        nce: float | None = None,
        recordings: Mapping[str, SpeakerErrors] | None = None,
    ) -> None:
        self._utterances, self.nce, self.recordings = utterances, nce, recordings or {}
        self.total = total = total or Counts.from_alignments(utterances)
        self.correct, self.substitutions, self.deletions, self.insertions = total.get_edit_counts()
        self.words, self.errors, self.wer = total.words, total.errors, total.wer

    @cached_property
    def utterances(self) -> Sequence[Alignment]:
        """The alignments, in the reference's order."""
        return self._utterances

    @cached_property
    def speakers(self) -> dict[str, Counts]:
        """The counts of each reference speaker. Plain lines have no speakers."""
        speakers = group_by_speaker(self.utterances).items()
        return {name: Counts.from_alignments(alignments) for name, alignments in speakers if name}

    @cached_property
    def _speaker_metrics(self) -> dict[str, Any]:
        return _pool_metrics(list(self.recordings.values()))

    @property
    def cpwer(self) -> float | None:
        """The concatenated minimum-permutation WER; None without speakers."""
        return self._speaker_metrics["cpwer"]

    @property
    def tcpwer(self) -> float | None:
        """The time-constrained minimum-permutation WER; None without speakers or times."""
        return self._speaker_metrics["tcpwer"]

    @property
    def wder(self) -> float | None:
        """The word diarization error rate; None without speakers."""
        return self._speaker_metrics["wder"]

    def confusions(self, most: int | None = 10) -> list[tuple[str, str, int]]:
        """Return the `most` frequent (reference word, hypothesis word, count); "" is no word."""
        errors = count_errors(self.utterances).most_common(most)
        return [(reference, hypothesis, count) for (_, reference, hypothesis), count in errors]

    def _get_totals(self) -> dict[str, Any]:
        totals = self.total.as_dict() | ({} if self.nce is None else {"nce": self.nce})
        return totals | self._speaker_metrics if self.recordings else totals

    def as_dict(self, *, utterances: bool = False, confusions: int = 0) -> dict[str, Any]:
        """Return the document that `score words --json` prints with these options."""
        speakers = {name: counts.as_dict() for name, counts in self.speakers.items()}
        document: dict[str, Any] = {"total": self._get_totals(), "speakers": speakers}
        if self.recordings:
            document["recordings"] = {
                name: {"words": errors.words, **_pool_metrics([errors]), "mapping": errors.mapping}
                for name, errors in self.recordings.items()
            }
        if confusions:
            document["confusions"] = [
                {"reference": reference, "hypothesis": hypothesis, "count": count}
                for reference, hypothesis, count in self.confusions(confusions)
            ]
        if utterances:
            document["utterances"] = {
                alignment.id: {
                    "speaker": alignment.speaker,
                    **alignment.counts.as_dict(),
                    "alignment": list(alignment.steps()),
                }
                for alignment in self.utterances
            }
        return document

    def __repr__(self) -> str:
        return f"WordScore({self._get_totals()})"
