"""whisper.cpp's `--output-json` and `--output-json-full`. Offsets are in milliseconds.

Tokens are byte sequences, so a UTF-8 character may be divided between tokens or segments. Such
bytes arrive here as surrogate escapes.
"""

import codecs
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from duologue.core.text import SENTENCE_ENDS
from duologue.transcripts.readers.fields import convert_confidence, convert_document, convert_time
from duologue.transcripts.tokens import build_words, is_unspaced_boundary
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript

_SPECIAL_TOKEN = re.compile(r"\[_\w+\]|<\|[^|]*\|>")
_TIME_TOLERANCE_SECONDS = 0.1


class _Offsets(Struct):
    start: float | None = field(default=None, name="from")
    end: float | None = field(default=None, name="to")


class _Token(Struct):
    text: str
    offsets: _Offsets = field(default_factory=_Offsets)
    p: float | None = None


class _Segment(Struct):
    text: str
    offsets: _Offsets
    tokens: list[_Token] = []
    speaker: str | None = None  # With `--diarize`: the louder channel, or `?`.


class _Summary(Struct):
    language: str | None = None


class _Result(Struct):
    transcription: list[_Segment]
    result: _Summary = field(default_factory=_Summary)


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("transcription"), list)


def parse_document(document: Any) -> Transcript:
    result = convert_document(document, _Result)
    sources = result.transcription
    texts = list(_decode_pieces([segment.text for segment in sources]))
    token_texts = _decode_pieces([token.text for segment in sources for token in segment.tokens])
    has_leading_spaces = any(text.startswith(" ") for text in texts)
    segments: list[AsrSegment] = []
    previous_text = ""
    for source, text in zip(sources, texts, strict=True):
        start, end = (convert_time(t, 1000) for t in (source.offsets.start, source.offsets.end))
        tokens = [_convert_token(token, next(token_texts)) for token in source.tokens]
        tokens = _fit_to_segment([token for token in tokens if token.word], start, end)
        speaker = f"speaker_{source.speaker}" if source.speaker not in (None, "?") else None
        segment = AsrSegment(build_words(tokens, text) if text.strip() else [], start, end, speaker)
        if has_leading_spaces and segments and _continues_word(previous_text, text):
            segments[-1:] = _join_split_word(segments[-1], segment)
        elif segment.words:
            segments.append(segment)
        previous_text = text or previous_text
    return Transcript(segments, result.result.language)


def _decode_pieces(pieces: list[str]) -> Iterator[str]:
    """Decode consecutive pieces as one UTF-8 stream. Bytes of incomplete characters are dropped."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    for piece in pieces:
        yield decoder.decode(_SPECIAL_TOKEN.sub("", piece).encode("utf-8", "surrogateescape"))


def _convert_token(token: _Token, text: str) -> AsrWord:
    start, end = convert_time(token.offsets.start, 1000), convert_time(token.offsets.end, 1000)
    return AsrWord(text, start, end, convert_confidence(token.p))


def _fit_to_segment(tokens: list[AsrWord], start: float | None, end: float | None) -> list[AsrWord]:
    """Map token times that precede their segment linearly onto it.

    With `--vad`, token times omit the removed silence, while segment times are correct.
    """
    times = [time for token in tokens for time in (token.start, token.end) if time is not None]
    if not times or start is None or end is None or min(times) >= start - _TIME_TOLERANCE_SECONDS:
        return tokens
    first, span = min(times), max(times) - min(times)

    def map_time(time: float | None) -> float | None:
        return None if time is None or not span else start + (time - first) / span * (end - start)

    return [t._replace(start=map_time(t.start), end=map_time(t.end)) for t in tokens]


def _continues_word(previous_text: str, text: str) -> bool:
    """Return whether `--max-len` divided a word between two segments."""
    if not (previous_text[-1:].strip() and text[:1].strip()):
        return False
    is_new_sentence = previous_text.endswith(SENTENCE_ENDS) and text[0].isupper()
    return not is_new_sentence and not is_unspaced_boundary(previous_text, text)


def _join_split_word(previous: AsrSegment, segment: AsrSegment) -> list[AsrSegment]:
    """Move the first word of `segment` onto the last word of `previous`."""
    *leading_words, prefix = previous.words
    suffix, *trailing_words = segment.words
    is_spoken = any(map(str.isalnum, suffix.word))
    word = prefix._replace(
        word=prefix.word + suffix.word, end=suffix.end if is_spoken else prefix.end
    )
    joined = previous._replace(words=[*leading_words, word])
    if trailing_words:
        return [joined, segment._replace(words=trailing_words)]
    return [joined._replace(end=segment.end) if is_spoken else joined]
