"""Google Cloud Speech-to-Text, V1 and V2, with keys in camel case or snake case."""

import re
from typing import Any

from msgspec import Struct

from duologue.core.types import Seconds
from duologue.transcripts.readers.fields import (
    convert_confidence,
    convert_document,
    convert_speaker,
    convert_time,
    get_first_entry,
)
from duologue.transcripts.tokens import build_words
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript

# V2 renamed V1's times.
_V1_KEYS = {
    "start_offset": "start_time",
    "end_offset": "end_time",
    "result_end_offset": "result_end_time",
}


class _Duration(Struct):
    seconds: float = 0
    nanos: float = 0


class _Word(Struct):
    word: str
    start_time: str | _Duration | None = None
    end_time: str | _Duration | None = None
    confidence: float | None = None
    speaker_tag: int = 0
    speaker_label: str = ""


class _Alternative(Struct):
    transcript: str = ""
    words: list[_Word] = []


class _Result(Struct):
    alternatives: list[_Alternative] = []
    channel_tag: int = 0  # Counts from 1; 0 if channels were not recognized separately.
    result_end_time: str | _Duration | None = None
    language_code: str | None = None


def matches_document(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    response = _get_response(document)
    first_keys = get_first_entry(response.get("results")).keys()
    return (
        isinstance(response.get("results"), list)
        and bool(first_keys & {"alternatives", "resultEndTime", "resultEndOffset", "languageCode"})
        and "start_time" not in first_keys
    ) or bool(response.keys() & {"totalBilledTime", "total_billed_time"})


def parse_document(document: Any) -> Transcript:
    entries = _normalize_keys(_get_response(document).get("results", []))
    results = convert_document(entries, list[_Result])
    segments: list[AsrSegment] = []
    previous_ends: dict[int, Seconds | None] = {}
    for result in results:
        best = result.alternatives[0] if result.alternatives else _Alternative()
        channel = result.channel_tag - 1 if result.channel_tag else None
        tokens = [_convert_word(word, channel) for word in best.words]
        if _repeats_earlier_words(tokens, segments):
            segments = [s for s in segments if s.words[0].channel != channel]
            words = build_words(tokens)
        else:
            words = [w._replace(channel=channel) for w in build_words(tokens, best.transcript)]
        end = _convert_duration(result.result_end_time)
        if words:
            start = None if end is None else previous_ends.get(result.channel_tag, 0.0)
            segments.append(AsrSegment(words, start, end))
        previous_ends[result.channel_tag] = end
    return Transcript(segments, next((r.language_code for r in results if r.language_code), None))


def _get_response(document: dict[str, Any]) -> dict[str, Any]:
    """Unwrap a long-running operation, and V2's inline result for a single file."""
    response = get_first_entry(document.get("response")) or document
    if isinstance(files := response.get("results"), dict) and len(files) == 1:
        file = get_first_entry(list(files.values()))
        inline = get_first_entry(file.get("inlineResult") or file.get("inline_result")) or file
        return get_first_entry(inline.get("transcript")) or response
    return response


def _normalize_keys(value: Any) -> Any:
    """Rename keys to those of V1 in snake case."""
    if isinstance(value, list):
        return [_normalize_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    keys = (re.sub("(?=[A-Z])", "_", key).lower() for key in value)
    return {
        _V1_KEYS.get(key, key): _normalize_keys(item)
        for key, item in zip(keys, value.values(), strict=True)
    }


def _convert_duration(duration: str | _Duration | None) -> Seconds | None:
    if isinstance(duration, _Duration):
        return convert_time(duration.seconds + duration.nanos / 1e9)
    return convert_time(float(duration.removesuffix("s"))) if duration else None


def _convert_word(word: _Word, channel: int | None) -> AsrWord:
    start, end = _convert_duration(word.start_time), _convert_duration(word.end_time)
    label = word.speaker_label
    # Protocol Buffers omit zero, or write it for a field that is not set.
    return AsrWord(
        word.word,
        0.0 if start is None and end is not None else start,
        end,
        convert_confidence(word.confidence or None),
        convert_speaker(int(label) if label.isdecimal() else label or word.speaker_tag or None),
        channel,
    )


def _repeats_earlier_words(tokens: list[AsrWord], segments: list[AsrSegment]) -> bool:
    """Return whether this is V1's diarization result, which repeats all words with speakers."""
    if not tokens or tokens[0].speaker is None:
        return False
    first_words = (s.words[0] for s in segments if s.words[0].channel == tokens[0].channel)
    first_word = next(first_words, None)
    return first_word is not None and first_word.start == tokens[0].start
