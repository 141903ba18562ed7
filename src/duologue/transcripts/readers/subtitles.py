"""SRT and WebVTT. Text that players show repeatedly is read once."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from duologue.core.files import StrPath
from duologue.formats.subtitles import Cue, read_subtitles
from duologue.transcripts.tokens import build_words, split_text
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript


def read_file(path: StrPath) -> Transcript:
    segments: list[AsrSegment] = []
    for _, group in groupby(read_subtitles(path), key=lambda cue: (cue.speaker, cue.text)):
        cues = list(group)
        if len(cues) > 1 and any(cue.highlight for cue in cues):
            segments += map(_merge_highlighted_cues, _split_repetitions(cues))
        else:
            segments += map(_convert_cue, cues)
    return Transcript(list(_merge_simultaneous_segments(segments)))


def _convert_cue(cue: Cue) -> AsrSegment:
    tokens = [AsrWord(span.text, span.start, span.end) for span in cue.timed_spans]
    words = build_words(tokens, cue.text) if tokens else split_text(cue.text)
    return AsrSegment(words, cue.start, cue.end, cue.speaker)


def _split_repetitions(cues: Sequence[Cue]) -> list[list[Cue]]:
    """Group the highlighted cues of one text. If the highlight moves back, it was said again."""
    repetitions: list[list[Cue]] = []
    previous_offset = None
    for cue in cues:
        if cue.highlight:
            if previous_offset is None or cue.highlight.start <= previous_offset:
                repetitions.append([])
            repetitions[-1].append(cue)
            previous_offset = cue.highlight.start
    return repetitions


def _merge_highlighted_cues(cues: Sequence[Cue]) -> AsrSegment:
    """Return the text once, timing each word by the cue that highlights it."""
    tokens = [AsrWord(cue.text[cue.highlight], cue.start, cue.end) for cue in cues if cue.highlight]
    words = build_words(tokens, cues[0].text)
    return AsrSegment(words, cues[0].start, cues[-1].end, cues[0].speaker)


def _merge_simultaneous_segments(segments: Sequence[AsrSegment]) -> Iterator[AsrSegment]:
    """Join the voices of one cue, which speak one after the other within its times."""
    for (start, end), group in groupby(segments, key=lambda segment: (segment.start, segment.end)):
        parts = list(group)
        if len(parts) == 1 or not all(part.words for part in parts):
            yield from parts
        else:
            words = [word._replace(speaker=part.speaker) for part in parts for word in part.words]
            yield AsrSegment(words, start, end)
