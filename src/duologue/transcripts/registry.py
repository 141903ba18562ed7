"""Selecting the reader of a transcript, and the normalization that all readers share.

To support another JSON layout, add a module that satisfies `DocumentReader` to `DOCUMENT_READERS`.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.json_text import parse_json
from duologue.formats.text_file import read_text
from duologue.transcripts.readers import (
    amazon,
    assemblyai,
    azure,
    ctm,
    deepgram,
    duologue,
    google,
    openai_text,
    seglst,
    speechmatics,
    subtitles,
    transformers,
    vosk,
    whisper,
    whisper_cpp,
)
from duologue.transcripts.responses import reject_job_response
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript, interleave_channels

type Transcripts = dict[str | None, Transcript]


class DocumentReader(Protocol):
    """A reader of one JSON layout."""

    def matches_document(self, document: Any) -> bool:
        """Return whether the parsed JSON has this layout's identifying keys."""

    def parse_document(self, document: Any) -> Transcript | Transcripts:
        """Return the transcript, or one per recording id. Raise ValueError for invalid content."""


# In order of detection. Whisper's keys are the least specific.
DOCUMENT_READERS: dict[str, DocumentReader] = {
    "duologue": duologue,
    "whisper.cpp": whisper_cpp,
    "Transformers": transformers,
    "Amazon Transcribe": amazon,
    "Deepgram": deepgram,
    "AssemblyAI": assemblyai,
    "Azure": azure,
    "Speechmatics": speechmatics,
    "Google": google,
    "SegLST": seglst,
    "Vosk": vosk,
    "OpenAI text": openai_text,
    "Whisper": whisper,
}
FILE_READERS: dict[str, tuple[str, Callable[[StrPath], Transcript | Transcripts]]] = {
    ".ctm": ("CTM", ctm.read_file),
    ".srt": ("SRT", subtitles.read_file),
    ".vtt": ("WebVTT", subtitles.read_file),
}
JSON_SUFFIXES = (".json", ".jsonl", ".seglst")

_SURROGATE = re.compile("[\ud800-\udfff]")


def read_transcripts(path: StrPath) -> Transcripts:
    """Read a transcript file in any supported layout.

    Returns:
        The transcripts by recording id. Only CTM and SegLST name recordings; any other file has
        the single key None.

    Raises:
        InputError: The file is unreadable, truncated, an error response or in an unknown layout.
    """
    suffix = Path(path).suffix.lower()
    if suffix in FILE_READERS:
        layout, read_file = FILE_READERS[suffix]
        transcripts = _normalize_transcripts(read_file(path), layout)
    elif suffix in JSON_SUFFIXES:
        transcripts = _parse_document(_read_document(path), path)
    else:
        hint = "give a .json, .ctm, .srt or .vtt file"
        raise InputError("does not have a transcript's suffix", path=path, hint=hint)
    return {key: replace(value, path=os.fspath(path)) for key, value in transcripts.items()}


def convert_transcripts(result: Any, name: str = "transcript") -> Transcripts:
    """Convert a recognizer's result in memory: parsed JSON, or the objects of its Python API.

    Args:
        result: For example Whisper's dictionary, or faster-whisper's `(segments, info)`.
        name: The name of `result` in messages.

    Returns:
        As for `read_transcripts`.

    Raises:
        InputError: `result` is an error response or has an unknown layout.
    """
    if isinstance(result, tuple) and len(result) == 2 and hasattr(result[1], "language"):
        result = {"segments": result[0], "language": result[1].language}
    try:
        document = _convert_to_builtins(result)
    except RecursionError:
        hint = "pass the recognizer's JSON or dictionary"
        raise InputError("not a transcript (it refers to itself)", path=name, hint=hint) from None
    return _parse_document(document, name)


def _read_document(path: StrPath) -> Any:
    """Parse a JSON file. Consecutive objects, as in JSON Lines, become a list."""
    # Invalid bytes are kept as surrogates, because whisper.cpp divides characters between tokens.
    text = read_text(path, "latin-1").encode("latin-1").decode("utf-8-sig", "surrogateescape")
    text, separator_count = re.subn(r"\}(?=[ \t\n]*\n\{)", "},", text)
    return parse_json(f"[{text}]" if separator_count else text, path)


def _convert_to_builtins(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if hasattr(value, "tolist"):  # NumPy and PyTorch values.
        return value.tolist()
    if isinstance(value, str | bytes):
        return str(value)
    if hasattr(value, "json_response"):  # AssemblyAI's SDK.
        value = value.json_response
    elif hasattr(value, "model_dump"):  # Pydantic, in the SDKs of OpenAI and Deepgram.
        value = value.model_dump(exclude_none=True)
    elif hasattr(value, "_fields"):
        value = dict(zip(value._fields, value, strict=True)) | getattr(value, "__dict__", {})
    if isinstance(value, Mapping):
        return {key: _convert_to_builtins(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_convert_to_builtins(item) for item in value]
    return _convert_to_builtins(vars(value)) if hasattr(value, "__dict__") else value


def _parse_document(document: Any, path: StrPath) -> Transcripts:
    reject_job_response(document, path)
    for layout, reader in DOCUMENT_READERS.items():
        if not reader.matches_document(document):
            continue
        try:
            transcripts = _normalize_transcripts(reader.parse_document(document), layout)
        except (ValueError, IndexError, OverflowError, RecursionError) as error:
            raise InputError(
                f"not a transcript in the {layout} layout that it resembles ({str(error)[:160]})",
                path=path,
                hint="give the recognizer's complete output, with timestamps",
            ) from None
        if any(_SURROGATE.search("".join(w.word for w in t.words)) for t in transcripts.values()):
            raise InputError("not UTF-8 text", path=path, hint="save it with the UTF-8 encoding")
        return transcripts
    raise InputError(
        "not a transcript in a known layout",
        path=path,
        hint="convert it to a list of segments with `start`, `end` and `text`",
    )


def _normalize_transcripts(parsed: Transcript | Transcripts, layout: str) -> Transcripts:
    transcripts: Transcripts = {None: parsed} if isinstance(parsed, Transcript) else parsed
    return {
        key: Transcript(_normalize_segments(value.segments), value.language or None, layout)
        for key, value in transcripts.items()
    }


def _normalize_segments(segments: Sequence[AsrSegment]) -> list[AsrSegment]:
    """Copy each segment's speaker to its words, and merge separate channels by time."""
    channels = {word.channel for segment in segments for word in segment.words}
    is_mono = channels == {0}

    def normalize_word(word: AsrWord, segment: AsrSegment) -> AsrWord:
        if is_mono or (word.speaker is None and segment.speaker is not None):
            channel = None if is_mono else word.channel
            return word._replace(speaker=word.speaker or segment.speaker, channel=channel)
        return word

    segments = [
        segment._replace(words=[normalize_word(word, segment) for word in segment.words])
        for segment in segments
        if segment.words or segment.speaker
    ]
    if len(channels - {None}) < 2:
        return segments
    words_by_channel: dict[int | None, list[AsrWord]] = {}
    for segment in segments:
        if any(word.start is None for word in segment.words) and segment.start is not None:
            return sorted(segments, key=lambda segment: segment.start or 0.0)
        for word in segment.words:
            words_by_channel.setdefault(word.channel, []).append(word)
    return interleave_channels(words_by_channel.values())
