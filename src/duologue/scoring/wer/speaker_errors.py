"""Speaker-attributed word errors of one recording: cpWER, tcpWER and WDER."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, groupby
from typing import NamedTuple

from duologue.core.types import Seconds
from duologue.scoring.assignment import maximize_gain, solve_assignment
from duologue.scoring.wer.alignment import (
    CORRECT_EDITS,
    HYPOTHESIS_EDITS,
    REFERENCE_EDITS,
    Alignment,
)
from duologue.scoring.wer.recordings import RecordingText
from duologue.scoring.wer.result import SpeakerErrors
from duologue.scoring.wer.time_constrained import TimedWords, count_time_constrained_errors
from duologue.scoring.wer.tokens import get_spelling

MAX_PYTHON_PAIRS = 20_000  # More speaker pairs are worth loading NumPy for.


class _ResolvedText(NamedTuple):
    """The words that an alignment chose, with the item index, speaker and edit of each."""

    words: Sequence[str]
    item_indices: Sequence[int]
    speakers: list[str]
    edits: str


def count_speaker_errors(
    alignment: Alignment, reference: RecordingText, hypothesis: RecordingText, collar: Seconds
) -> SpeakerErrors:
    """Count the errors, with markup resolved as in `alignment`; `collar` is tcpWER's."""
    resolved_reference, resolved_hypothesis = _resolve_markup(alignment, reference, hypothesis)
    paired_speakers = (
        compress(text.speakers, map("CS".__contains__, text.edits))
        for text in (resolved_reference, resolved_hypothesis)
    )
    pair_counts = Counter[tuple[str, str]](zip(*paired_speakers, strict=True))  # type: ignore[arg-type]
    attributed_count = sum(pair_counts[pair] for pair in maximize_gain(pair_counts).items())
    reference_streams = _group_by_speaker(resolved_reference, reference)
    hypothesis_streams = _group_by_speaker(resolved_hypothesis, hypothesis)
    error_count, mapping = _minimize_edit_distance(reference_streams, hypothesis_streams)
    time_constrained_errors = None
    if _has_times(reference) and _has_times(hypothesis):
        time_constrained_errors = count_time_constrained_errors(
            list(reference_streams.values()), list(hypothesis_streams.values()), collar
        )
    return SpeakerErrors(
        errors=error_count,
        words=len(resolved_reference.words),
        misattributed=pair_counts.total() - attributed_count,
        paired=pair_counts.total(),
        mapping=mapping,
        time_constrained_errors=time_constrained_errors,
    )


def _has_times(text: RecordingText) -> bool:
    """Return False if all words have one time, which is a placeholder."""
    times = {time for span in text.spans for time in (span.start, span.end)}
    return len(times) > 1 or not text.text


def _resolve_markup(
    alignment: Alignment, reference: RecordingText, hypothesis: RecordingText
) -> Iterator[_ResolvedText]:
    """Yield the reference, then the hypothesis."""
    reference_words, hypothesis_words = alignment.split_words()
    if alignment.item_indices:
        # A correct fragment takes the spelling of the word that it matches.
        reference_words = [
            get_spelling(hypothesis_word if edit == "C" else reference_word)
            for edit, reference_word, hypothesis_word in alignment.steps()
            if edit in REFERENCE_EDITS
        ]
        hypothesis_words = list(map(get_spelling, hypothesis_words))
    indices = alignment.item_indices or (range(len(reference_words)), range(len(hypothesis_words)))
    for text, words, item_indices, side_edits in zip(
        (reference, hypothesis),
        (reference_words, hypothesis_words),
        indices,
        (REFERENCE_EDITS, HYPOTHESIS_EDITS),
        strict=True,
    ):
        segment_speakers = [segment.speaker for segment in text.segments]
        speakers = [segment_speakers[text.segment_indices[index]] for index in item_indices]
        edits = "".join([edit for edit in alignment.edits if edit in side_edits])
        yield _ResolvedText(words, item_indices, speakers, edits)


def _group_by_speaker(resolved: _ResolvedText, text: RecordingText) -> dict[str, TimedWords]:
    """Return each speaker's words. The words of a span divide its time by their lengths."""
    span_indices = [k for k, span in enumerate(text.spans) for _ in range(span.item_count)]
    word_spans = [span_indices[index] for index in resolved.item_indices]
    # Skipped optional words are neither errors nor available for pairing.
    positions = [k for k, edit in enumerate(resolved.edits) if edit not in CORRECT_EDITS[1:]]
    streams: dict[str, TimedWords] = defaultdict(lambda: TimedWords([], [], []))
    for span_index, group in groupby(positions, word_spans.__getitem__):
        span, span_positions = text.spans[span_index], list(group)
        words = [resolved.words[position] for position in span_positions]
        offsets = list(accumulate(map(len, words), initial=0))
        seconds_per_character = (span.end - span.start) / (offsets[-1] or 1)
        boundaries = [span.start + offset * seconds_per_character for offset in offsets]
        stream = streams[resolved.speakers[span_positions[0]]]
        stream.words.extend(words)
        stream.starts.extend(boundaries[:-1])
        stream.ends.extend(boundaries[1:])
    return streams


def _minimize_edit_distance(
    reference: dict[str, TimedWords], hypothesis: dict[str, TimedWords]
) -> tuple[int, dict[str, str]]:
    """Return the minimum sum of unit-cost edit distances over speaker mappings, and the mapping."""
    from rapidfuzz import process
    from rapidfuzz.distance import Levenshtein

    codes: dict[str, int] = {}  # Given strings, RapidFuzz would compare their hashes.
    rows, columns = (
        [[codes.setdefault(word, len(codes)) for word in stream.words] for stream in side.values()]
        for side in (reference, hypothesis)
    )
    # An unmapped speaker's words are all errors, so a pair's cost is relative to that.
    if len(rows) * len(columns) <= MAX_PYTHON_PAIRS:
        costs = [[Levenshtein.distance(x, y) - len(x) - len(y) for y in columns] for x in rows]
    else:
        distances = process.cdist(rows, columns, scorer=Levenshtein.distance, dtype="int32")
        costs = distances - [[len(x)] for x in rows] - [len(y) for y in columns]
    pairs = solve_assignment(costs)
    error_count = sum(map(len, rows + columns)) + sum(int(costs[i][j]) for i, j in pairs)
    reference_speakers, hypothesis_speakers = list(reference), list(hypothesis)
    return error_count, {reference_speakers[i]: hypothesis_speakers[j] for i, j in pairs}
