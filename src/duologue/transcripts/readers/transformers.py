"""The Transformers speech recognition pipeline, called with `return_timestamps`."""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import (
    Label,
    convert_document,
    convert_speaker,
    convert_time,
)
from duologue.transcripts.tokens import build_words, split_text
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript


class _Chunk(Struct):
    text: str
    timestamp: tuple[float | None, float | None]
    language: str | None = None
    speaker: Label = None


class _Result(Struct):
    chunks: list[_Chunk]
    text: str | None = None
    speakers: list[_Chunk] | None = None  # insanely-fast-whisper repeats the chunks with labels.


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and "chunks" in document


def parse_document(document: Any) -> Transcript:
    result = convert_document(document, _Result)
    # The labeled copy omits the chunks after the last turn, so it supplies only the labels.
    speakers = {chunk.timestamp: chunk.speaker for chunk in result.speakers or ()}
    tokens = [
        AsrWord(
            chunk.text,
            convert_time(chunk.timestamp[0]),
            convert_time(chunk.timestamp[1]),
            speaker=convert_speaker(speakers.get(chunk.timestamp, chunk.speaker)),
        )
        for chunk in result.chunks
    ]
    language = next((chunk.language for chunk in result.chunks if chunk.language), None)
    if all(len(split_text(token.word)) <= 1 for token in tokens):  # Word or character timestamps.
        return Transcript([AsrSegment(build_words(tokens, result.text))], language)
    segments = [AsrSegment(split_text(t.word), t.start, t.end, t.speaker) for t in tokens]
    return Transcript(segments, language)
