"""Pairing CTM words with their reference, which is STM or CTM."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.types import Seconds
from duologue.formats.ctm import CtmAlternation, CtmChannels, CtmItem, CtmWord, iterate_words
from duologue.formats.rttm import ChannelKey
from duologue.formats.stm import StmSegment, is_ignored
from duologue.formats.word_escapes import escape_braces
from duologue.scoring.messages import format_id_list
from duologue.scoring.wer.alignment import Location, Utterance
from duologue.scoring.wer.chunking import find_chunk_boundaries
from duologue.scoring.wer.normalization import NormalizerPair, TextNormalizer, parse_alternations
from duologue.scoring.wer.tokens import Alternation, Item, create_token


def normalize_channels(
    channels: Mapping[ChannelKey, list[CtmItem]],
    normalizer: TextNormalizer,
    order_tolerance: Seconds = 0.0,
) -> tuple[CtmChannels, list[str]]:
    """Return the channels with folded IDs, sorted and rewritten, and the names of unsorted ones.

    A channel whose start times never decrease by more than `order_tolerance` keeps its order.
    """
    fold_case, unsorted_names = normalizer.config.fold_case, []
    normalized: CtmChannels = {}
    for (recording, channel), items in channels.items():
        normalized.setdefault((fold_case(recording), fold_case(channel)), []).extend(items)
    for key, items in normalized.items():
        starts, start = [], 0.0
        for item in items:
            if isinstance(item, CtmWord):
                start = item.start
            else:
                start = min((word.start for word in _list_words(item)), default=start)
            starts.append(start)
        if any(
            a > b + order_tolerance for a, b in zip(accumulate(starts, max), starts, strict=True)
        ):
            unsorted_names.append(" ".join(key))
            items = [items[index] for index in sorted(range(len(items)), key=starts.__getitem__)]
        normalized[key] = list(_rewrite_items(items, normalizer)) if normalizer.rewriters else items
    return normalized, unsorted_names


def _rewrite_items(items: Iterable[CtmItem], normalizer: TextNormalizer) -> Iterator[CtmItem]:
    """A GLM applies to one CTM word at a time. A brace in that word is a character."""
    for item in items:
        if isinstance(item, CtmAlternation):
            yield CtmAlternation([list(_rewrite_items(b, normalizer)) for b in item.branches])
        else:
            text = normalizer.rewrite_text(escape_braces(item.word))
            yield from _divide_duration(parse_alternations(text), item)


def _divide_duration(parts: Sequence[Item], word: CtmWord) -> Iterator[CtmItem]:
    for index, part in enumerate(parts):
        duration = word.duration / len(parts)
        row = word._replace(start=word.start + index * duration, duration=duration)
        if isinstance(part, Alternation):
            yield CtmAlternation([list(_divide_duration(branch, row)) for branch in part])
        else:
            yield row._replace(word=part)


def tokenize_ctm(items: Iterable[CtmItem], normalizer: TextNormalizer) -> list[Item]:
    """Return the text of CTM items, each token with its times and confidence."""
    text: list[Item] = []
    for item in items:
        if isinstance(item, CtmAlternation):
            text.append(Alternation(tokenize_ctm(branch, normalizer) for branch in item.branches))
            continue
        start, parts = item.start, normalizer[normalizer.config.fold_case(item.word)]
        for part in parts:
            end = start + item.duration / len(parts)
            text.append(create_token(part, start=start, end=end, confidence=item.confidence))
            start = end
    return text


def has_confidences(channels: CtmChannels, path: StrPath) -> bool:
    """Return whether every word has a confidence; warn of missing or out-of-range ones."""
    words = [w for items in channels.values() for w in iterate_words(items, every_branch=True)]
    confidences = [word.confidence for word in words if word.confidence is not None]
    if 0 < len(confidences) < len(words):
        cause = f"{len(words) - len(confidences)} words lack a confidence, so there is no NCE"
        warn(cause, code="missing_confidence", path=path)
    elif invalid_count := sum(not 0 <= confidence <= 1 for confidence in confidences):
        cause = f"{invalid_count} confidences are not between 0 and 1, which NCE assumes"
        warn(cause, code="invalid_confidence", path=path)
    return 0 < len(confidences) == len(words)


def _list_words(item: CtmItem) -> list[CtmWord]:
    return list(iterate_words([item], every_branch=True))


def get_midpoint(item: CtmItem) -> Seconds:
    """Return a word's midpoint, or the latest midpoint in an alternation."""
    if isinstance(item, CtmWord):
        return item.start + item.duration / 2
    return max(map(get_midpoint, _list_words(item)), default=0.0)


def _round_to_float32(seconds: Seconds) -> Seconds:
    """sclite stores segment times as float32, which matters for a word centered on a boundary."""
    return struct.unpack("f", struct.pack("f", seconds))[0]


def _validate_channels(
    references: Mapping[ChannelKey, object], hypotheses: CtmChannels, path: StrPath
) -> None:
    if unknown := [" ".join(key) for key in hypotheses if key not in references]:
        cause = f"the reference lacks the recording and channel {format_id_list(unknown)}"
        raise InputError(cause, path=path, hint="use the reference's names")
    if missing := [" ".join(key) for key in references if key not in hypotheses]:
        cause = f"no words for {format_id_list(missing)}"
        warn(cause, code="missing_hypothesis", path=path, hint="scored as all deletions")


def pair_with_segments(
    segments: Sequence[StmSegment],
    hypotheses: CtmChannels,
    normalizers: NormalizerPair,
    paths: tuple[StrPath, StrPath],
    *,
    trim_reference: bool = False,
    trim_hypothesis: bool = False,
) -> list[Utterance]:
    """Return one utterance per scored STM segment.

    A segment takes the remaining words whose midpoint is before its end; the last takes all.
    `trim_reference` and `trim_hypothesis` limit that side to the time span of the other.

    Raises:
        InputError: Markup is malformed, or a hypothesis channel has no reference.
    """
    reference_normalizer, hypothesis_normalizer = normalizers
    reference_path, hypothesis_path = paths
    fold_case = reference_normalizer.config.fold_case
    texts = reference_normalizer.normalize_texts(
        [segment.text for segment in segments], reference_path, (s.line for s in segments)
    )
    channels: dict[ChannelKey, list[int]] = {}
    for index, segment in enumerate(segments):
        key = fold_case(segment.recording), fold_case(segment.channel)
        channels.setdefault(key, []).append(index)
    _validate_channels(channels, hypotheses, hypothesis_path)

    utterances: list[Utterance] = []
    segment_counts: Counter[str] = Counter()
    for key, indices in channels.items():
        indices.sort(key=lambda index: segments[index].start)
        intervals = {
            index: (
                _round_to_float32(segments[index].start),
                _round_to_float32(segments[index].end),
            )
            for index in indices
        }
        items = hypotheses.get(key, [])
        if trim_reference and (words := list(iterate_words(items, every_branch=True))):
            first, last = words[0].start, words[-1].start + words[-1].duration
            intervals = {
                index: (start, end)
                for index, (start, end) in intervals.items()
                if end > first and start < last
            }
        if trim_hypothesis and intervals:
            first = min(start for start, _ in intervals.values())
            last = max(end for _, end in intervals.values())
            items = [
                item
                for item in items
                if any(w.start <= last and w.start + w.duration >= first for w in _list_words(item))
            ]
        stop = 0
        for index, (start, end) in intervals.items():
            first_item, segment = stop, segments[index]
            while stop < len(items) and (index == indices[-1] or get_midpoint(items[stop]) < end):
                stop += 1
            if not is_ignored(segment):
                speaker = fold_case(segment.speaker)
                utterance_id = f"{speaker}-{segment_counts[speaker]:03}"
                segment_counts[speaker] += 1
                location = Location(*key, fold_case(segment.labels), (start, end))
                hypothesis = tokenize_ctm(items[first_item:stop], hypothesis_normalizer)
                utterances.append((utterance_id, speaker, texts[index], hypothesis, location))
    return utterances


def pair_with_ctm(
    references: CtmChannels, hypotheses: CtmChannels, normalizers: NormalizerPair, path: StrPath
) -> list[Utterance]:
    """Return one utterance per chunk of about 50 words between common pauses.

    Raises:
        InputError: A channel of the hypothesis file `path` has no reference.
    """
    _validate_channels(references, hypotheses, path)
    reference_normalizer, hypothesis_normalizer = normalizers
    utterances: list[Utterance] = []
    for key, reference in references.items():
        hypothesis, speaker, i, j = hypotheses.get(key, []), "-".join(key), 0, 0
        for index, (next_i, next_j) in enumerate(find_chunk_boundaries(reference, hypothesis)):
            texts = (
                tokenize_ctm(reference[i:next_i], reference_normalizer),
                tokenize_ctm(hypothesis[j:next_j], hypothesis_normalizer),
            )
            utterances.append((f"{speaker}-{index:04}", speaker, *texts, Location(*key)))
            i, j = next_i, next_j
    return utterances
