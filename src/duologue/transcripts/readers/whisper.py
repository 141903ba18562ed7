"""Segments and words with `start` and `end` in seconds.

This is the layout of openai-whisper, faster-whisper, WhisperX, whisper-timestamped, stable-ts, and
the OpenAI API's `verbose_json` and `diarized_json`. A bare list of segments or words is accepted.
"""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import (
    Label,
    convert_confidence,
    convert_document,
    convert_speaker,
    convert_time,
    get_first_entry,
)
from duologue.transcripts.tokens import build_words
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript


class _Word(Struct):
    word: str | int | None = None
    text: str | None = None
    start: float | None = None
    end: float | None = None
    probability: float | None = None
    score: float | None = None
    confidence: float | None = None
    speaker: Label = None
    channel: int | None = None


class _Segment(Struct):
    text: str | None = None
    start: float | None = None
    end: float | None = None
    words: list[_Word] | None = None
    speaker: Label = None


class _Result(Struct):
    text: str | None = None
    segments: list[_Segment] | None = None
    words: list[_Word] | None = None
    word_segments: list[_Word] | None = None
    language: str | None = None


def matches_document(document: Any) -> bool:
    if isinstance(document, list):
        return not document or bool(get_first_entry(document).keys() & {"text", "word", "words"})
    keys = get_first_entry(document).keys()
    return bool(keys & {"segments", "words", "word_segments"}) or keys >= {"text", "start", "end"}


def parse_document(document: Any) -> Transcript:
    if isinstance(document, list):
        # Items with `text` are words, not segments, if they have a confidence of their own.
        is_word_list = bool(get_first_entry(document).keys() & {"word", "probability"})
        document = {"words" if is_word_list else "segments": document}
    elif "start" in document and "segments" not in document:
        document = {"segments": [document]}
    result = convert_document(document, _Result)
    sources = result.segments or []
    words = result.word_segments or result.words
    if words and not any(segment.words for segment in sources):
        text = result.text or " ".join(segment.text or "" for segment in sources)
        segments = [AsrSegment(build_words([_convert_word(word) for word in words], text))]
    else:
        segments = [_convert_segment(segment) for segment in sources]
    transcript = Transcript(segments, result.language)
    if not segments and (result.text or "").strip():
        raise ValueError("it has `text` but no segments or words")
    if transcript.words and all(item.end is None for item in transcript.list_items()):
        raise ValueError("no segment or word has `start` and `end`")
    return transcript


def _convert_segment(segment: _Segment) -> AsrSegment:
    if segment.text is None and segment.words is None:
        raise ValueError("a segment has neither `text` nor `words`")
    words = build_words([_convert_word(word) for word in segment.words or ()], segment.text)
    start, end = convert_time(segment.start), convert_time(segment.end)
    return AsrSegment(words, start, end, convert_speaker(segment.speaker))


def _convert_word(word: _Word) -> AsrWord:
    if (text := word.text if word.word is None else word.word) is None:
        raise ValueError("a word has neither `word` nor `text`")
    confidences = (word.probability, word.score, word.confidence)
    return AsrWord(
        str(text),
        convert_time(word.start),
        convert_time(word.end),
        convert_confidence(next((value for value in confidences if value is not None), None)),
        convert_speaker(word.speaker),
        word.channel,
    )
