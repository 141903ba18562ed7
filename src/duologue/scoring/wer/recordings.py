"""Pairing whole recordings, for inputs whose segments do not correspond."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from duologue.core.intervals import IntervalSet
from duologue.core.types import Seconds
from duologue.formats.stm import StmSegment, is_ignored
from duologue.scoring.assignment import validate_speaker_count
from duologue.scoring.wer.alignment import Alignment, ItemIndices, Location
from duologue.scoring.wer.id_pairing import index_by_id
from duologue.scoring.wer.normalization import NormalizerPair, TextNormalizer
from duologue.scoring.wer.sources import Corpus
from duologue.scoring.wer.time_pairing import (
    get_midpoint,
    normalize_channels,
    tokenize_ctm,
)
from duologue.scoring.wer.tokens import Item, Text, split_items

_EMPTY_SEGMENT = StmSegment("", "", "", 0.0, 0.0, "")


class TimedSpan(NamedTuple):
    """`item_count` consecutive items of a text, and the interval in which they were spoken."""

    start: Seconds
    end: Seconds
    item_count: int


class RecordingText(NamedTuple):
    """One side of one recording, in time order.

    Attributes:
        segment_indices: For each item of `text`, the index of its segment in `segments`.
        spans: The most precise times that the source gives, by word or by segment.
    """

    text: Text = ""
    segment_indices: Sequence[int] = ()
    segments: Sequence[StmSegment] = ()
    spans: Sequence[TimedSpan] = ()


def pair_recordings(
    references: Corpus, hypotheses: Corpus, normalizers: NormalizerPair
) -> tuple[dict[str, RecordingText], dict[str, RecordingText]]:
    """Return both sides by recording ID. Single recordings match unless both have an ID.

    Raises:
        InputError: An ID is repeated, markup is malformed, or there are too many speakers.
    """
    reference_normalizer, hypothesis_normalizer = normalizers
    fold_case = reference_normalizer.config.fold_case
    ignored = defaultdict(list)
    for segment in filter(is_ignored, references.segments):
        ignored[fold_case(segment.recording)].append((segment.start, segment.end))
    reference_rows = _group_by_recording(references, reference_normalizer)
    hypothesis_rows = _group_by_recording(hypotheses, hypothesis_normalizer)
    if len(reference_rows) == len(hypothesis_rows) == 1 and not (
        references.has_ids and hypotheses.has_ids
    ):
        is_named_by_hypothesis = hypotheses.has_ids or references.format == "lines"
        (name,) = hypothesis_rows if is_named_by_hypothesis else reference_rows
        reference_rows = dict.fromkeys([name], *reference_rows.values())
        hypothesis_rows = dict.fromkeys([name], *hypothesis_rows.values())
    if references.has_speakers and hypotheses.has_speakers:
        for name, segments in [*reference_rows.items(), *hypothesis_rows.items()]:
            speakers = {fold_case(segment.speaker) for segment in segments}
            validate_speaker_count(len(speakers), name, "check the speaker field")
    return (
        {
            name: _build_text(rows, references, reference_normalizer, IntervalSet([]))
            for name, rows in reference_rows.items()
        },
        {
            name: _build_text(rows, hypotheses, hypothesis_normalizer, IntervalSet(ignored[name]))
            for name, rows in hypothesis_rows.items()
        },
    )


def _group_by_recording(corpus: Corpus, normalizer: TextNormalizer) -> dict[str, list[Any]]:
    """Return each recording's CTM items or segments. An utterance ID is a recording ID."""
    fold_case = normalizer.config.fold_case
    index_by_id(corpus.utterances, normalizer, corpus.name)  # Raises on a repeated ID.
    untimed = [*corpus.utterances, *(("text", text, k) for k, text in enumerate(corpus.lines, 1))]
    segments = list(_restore_leading_tags(corpus.segments))
    segments += [StmSegment(name, "", "", 0, 0, text, line=line) for name, text, line in untimed]
    recordings: dict[str, list[Any]] = defaultdict(list)
    for segment in segments:
        recordings[fold_case(segment.recording)].append(segment)
    for (recording, _), items in corpus.channels.items():
        recordings[fold_case(recording)] += items
    return recordings


def _restore_leading_tags(segments: Sequence[StmSegment]) -> Iterator[StmSegment]:
    """If most segments have no labels, a label such as `<inaudible>` is the first word."""
    has_labels = 2 * sum(bool(segment.labels) for segment in segments) > len(segments)
    for segment in segments:
        if has_labels or len(segment.labels) <= len("<a>") or "," in segment.labels:
            yield segment
        else:
            yield segment._replace(labels="", text=f"{segment.labels} {segment.text}")


def _build_text(
    rows: list[Any], corpus: Corpus, normalizer: TextNormalizer, ignored: IntervalSet
) -> RecordingText:
    """Concatenate CTM items or segments, except those whose midpoint is in `ignored`."""

    def is_scored(time: Seconds) -> bool:
        if not ignored.starts or not corpus.is_timed:
            return True
        start, end = ignored.find_nearest(time)
        return not start <= time < end

    if corpus.format == "ctm":
        items = [item for item in rows if is_scored(get_midpoint(item))]
        channels, _ = normalize_channels({("", ""): items}, normalizer)
        tokens = tokenize_ctm(channels["", ""], normalizer)
        return RecordingText(tokens, [0] * len(tokens), [_EMPTY_SEGMENT])
    rows = [
        row
        for row in sorted(rows, key=attrgetter("start"))
        if not is_ignored(row) and is_scored((row.start + row.end) / 2)
    ]
    fold_case = normalizer.config.fold_case
    if corpus.is_word_level:  # Join each run of one speaker, so that GLM rules can span words.
        runs = [list(run) for _, run in groupby(rows, lambda row: fold_case(row.speaker))]
    else:
        runs = [[row] for row in rows]
    segments = [
        run[0]._replace(
            speaker=fold_case(run[0].speaker),
            end=run[-1].end,
            text=" ".join([row.text for row in run]),
        )
        for run in runs
    ]
    line_numbers = (segment.line for segment in segments)
    texts = normalizer.normalize_texts([s.text for s in segments], corpus.name, line_numbers)
    text: list[Item] = []
    segment_indices, spans = [], []
    for index, (segment, run) in enumerate(zip(segments, runs, strict=True)):
        items = list(split_items(texts[index]))
        text += items
        segment_indices += [index] * len(items)
        word_spans = (
            _list_word_spans(run, normalizer) if len(run) > 1 and corpus.has_speakers else []
        )
        if sum(span.item_count for span in word_spans) == len(items):
            spans += word_spans
        else:
            spans.append(TimedSpan(segment.start, segment.end, len(items)))
    return RecordingText(text, segment_indices, segments or [_EMPTY_SEGMENT], spans)


def _list_word_spans(words: Iterable[StmSegment], normalizer: TextNormalizer) -> list[TimedSpan]:
    return [
        TimedSpan(word.start, word.end, len(split_items(normalizer.normalize_text(word.text))))
        for word in words
    ]


def split_by_segment(
    alignment: Alignment, reference: RecordingText, segment_counts: Counter[str]
) -> Iterator[Alignment]:
    """Split a recording's alignment at the reference's segment boundaries.

    An insertion belongs to the preceding word. `segment_counts` holds the number of segments of
    each speaker so far, which numbers the utterance IDs, and is updated.
    """
    reference_words, hypothesis_words = alignment.split_words()
    indices, segment_indices = alignment.item_indices, reference.segment_indices
    word_counts = Counter(
        map(segment_indices.__getitem__, indices.reference) if indices else segment_indices
    )
    word_steps = [step for step, edit in enumerate(alignment.edits) if edit not in "Ii"]
    word_steps.append(len(alignment.edits))
    i = j = step = 0
    for index, segment in enumerate(reference.segments):
        next_i = i + word_counts[index]
        edits = alignment.edits[step : word_steps[next_i]]
        next_j = j + len(edits) - edits.count("D") - edits.count("d")
        speaker = segment.speaker or alignment.id
        yield Alignment(
            f"{speaker}-{segment_counts[speaker]:03}",
            speaker,
            edits,
            reference_words[i:next_i],
            hypothesis_words[j:next_j],
            Location(alignment.id, segment.channel, segment.labels, (segment.start, segment.end)),
            indices and ItemIndices(indices.reference[i:next_i], indices.hypothesis[j:next_j]),
        )
        segment_counts[speaker] += 1
        i, j, step = next_i, next_j, step + len(edits)
