"""Error counts of long plain texts, mostly without aligning them. Importing this loads RapidFuzz.

With C matches and S substitutions, sclite maximizes C + (2C + S). The LCS maximizes the first term
and the unit-cost edit distance the second. If one path maximizes both, so does every minimum-cost
path, and the counts do not depend on how ties are broken.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from rapidfuzz.distance import LCSseq, Levenshtein

from duologue.core.errors import InputError
from duologue.scoring.wer.aligner import add_utterance_id, align_utterances
from duologue.scoring.wer.alignment import Alignment, Counts, Utterance
from duologue.scoring.wer.plain_alignment import align_segment, split_long_texts
from duologue.scoring.wer.result import WordScore
from duologue.scoring.wer.tokens import Segment

MAX_COUNTED_CELLS = 250_000  # Weighted distances take quadratic time.
_COSTS = (3, 3, 4)  # insertion, deletion, substitution


class LongWordScore(WordScore):
    """A score whose long utterances are aligned on first access to `utterances`.

    Args:
        utterances: All utterances.
        long_indices: The indices of those that are long and have no markup.
    """

    def __init__(self, utterances: Sequence[Utterance], long_indices: Sequence[int]) -> None:
        self._segments: dict[int, list[Segment | str]] = {index: [] for index in long_indices}
        short_alignments = iter(
            align_utterances(u for index, u in enumerate(utterances) if index not in self._segments)
        )
        alignments, speaker_counts = [], defaultdict(list)
        for index, (utterance_id, speaker, reference, hypothesis, location) in enumerate(
            utterances
        ):
            if index in self._segments:
                alignment = Alignment(utterance_id, speaker, "", reference, hypothesis, location)  # type: ignore[arg-type]
                try:
                    segments = split_long_texts(*alignment.split_words())
                except InputError as error:
                    raise add_utterance_id(error, utterance_id) from None
                counts, self._segments[index] = _count_segments(segments)
            else:
                alignment = next(short_alignments)
                counts = alignment.counts
            alignments.append(alignment)
            speaker_counts[speaker].append(counts)
        totals = {speaker: Counts.from_parts(counts) for speaker, counts in speaker_counts.items()}
        super().__init__(alignments, total=Counts.from_parts(totals.values()))
        self.speakers = {speaker: counts for speaker, counts in totals.items() if speaker}

    @cached_property
    def utterances(self) -> Sequence[Alignment]:
        alignments = list(self._utterances)
        for index, segments in self._segments.items():
            edits = [item if isinstance(item, str) else align_segment(*item) for item in segments]
            alignments[index] = alignments[index]._replace(edits="C".join(edits))
        return alignments


def _count_segments(segments: Sequence[Segment]) -> tuple[Counts, list[Segment | str]]:
    """Return a text's counts, and its segments with the edits in place of each that was aligned."""
    results: list[Segment | str] = []
    reference_length = hypothesis_length = correct = len(segments) - 1  # the anchors
    substitutions = 0
    for reference, hypothesis in segments:
        reference_length += len(reference)
        hypothesis_length += len(hypothesis)
        result: Segment | str
        counts: tuple[int, int] | None
        if reference == hypothesis:
            counts, result = (len(reference), 0), "C" * len(reference)
        elif counts := _count_pairings(reference, hypothesis):
            result = reference, hypothesis
        else:
            result = align_segment(reference, hypothesis)
            counts = result.count("C"), result.count("S")
        correct += counts[0]
        substitutions += counts[1]
        results.append(result)
    paired = correct + substitutions
    errors = substitutions, reference_length - paired, hypothesis_length - paired
    return Counts(correct, *errors, 1, int(any(errors))), results


def _count_pairings(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int] | None:
    """Return C and S if all minimum-cost paths are shown to have the same; otherwise None."""
    n, m = len(reference), len(hypothesis)
    # Given words in place of codes, RapidFuzz would compare their hashes.
    if n * m > MAX_COUNTED_CELLS or not isinstance(reference, str):
        return None
    correct = LCSseq.similarity(reference, hypothesis)
    distance = Levenshtein.distance(reference, hypothesis)
    substitutions = n + m - distance - 2 * correct
    # Only a path with all matches of an LCS can have a distance as low as max(n, m) - correct.
    if distance == max(n, m) - correct or (
        Levenshtein.distance(reference, hypothesis, weights=_COSTS) == 3 * distance + substitutions
    ):
        return correct, substitutions
    return None
