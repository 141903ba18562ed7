"""Speechmatics: the `json-v2` transcript, and the output of its V1 API."""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import (
    append_token,
    convert_confidence,
    convert_document,
    convert_time,
    get_first_entry,
)
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript

_UNKNOWN_SPEAKER = "UU"


class _Alternative(Struct):
    content: str
    confidence: float | None = None
    language: str | None = None
    speaker: str = _UNKNOWN_SPEAKER


class _Item(Struct):
    type: str
    start_time: float
    end_time: float
    alternatives: list[_Alternative] = []
    attaches_to: str | None = None
    channel: str | None = None


class _V1Item(Struct):
    name: str
    time: float
    duration: float
    confidence: float | None = None


class _V1Job(Struct):
    lang: str | None = None


class _V1Result(Struct):
    job: _V1Job
    words: list[_V1Item]
    speakers: list[_V1Item] = []


def matches_document(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    if "job" in document:
        return "words" in document or "results" in document
    return get_first_entry(document.get("results")).keys() >= {"type", "start_time"}


def parse_document(document: Any) -> Transcript:
    if "results" not in document:
        return _parse_v1_result(convert_document(document, _V1Result))
    items = [i for i in convert_document(document["results"], list[_Item]) if i.alternatives]
    words_by_channel: dict[str | None, list[AsrWord]] = {}
    prefixes: dict[str | None, str] = {}
    for item in items:
        best = item.alternatives[0]
        text = prefixes.pop(item.channel, "") + best.content
        if item.attaches_to == "next":
            prefixes[item.channel] = text
            continue
        # A channel has either a default label such as `channel_1`, or the speaker's role or name.
        number = (item.channel or "").removeprefix("channel_")
        speaker = None if best.speaker == _UNKNOWN_SPEAKER else best.speaker
        token = AsrWord(
            text,
            convert_time(item.start_time),
            convert_time(item.end_time),
            convert_confidence(best.confidence),
            speaker if number.isdecimal() else speaker or item.channel,
            max(int(number) - 1, 0) if number.isdecimal() else None,
        )
        is_suffix = item.type == "punctuation" and item.attaches_to != "none"
        append_token(words_by_channel.setdefault(item.channel, []), token, is_suffix=is_suffix)
    words = [word for group in words_by_channel.values() for word in group]
    if len(words_by_channel) > 1:
        words.sort(key=lambda word: word.start or 0.0)
    return Transcript([AsrSegment(words)], items[0].alternatives[0].language if items else None)


def _parse_v1_result(result: _V1Result) -> Transcript:
    pending_turns = sorted(result.speakers, key=lambda turn: turn.time, reverse=True)
    words: list[AsrWord] = []
    speaker = None
    for item in result.words:
        while pending_turns and pending_turns[-1].time <= item.time:
            speaker = pending_turns.pop().name
        start, end = convert_time(item.time), convert_time(item.time + item.duration)
        token = AsrWord(item.name, start, end, convert_confidence(item.confidence), speaker)
        append_token(words, token, is_suffix=item.name in (".", ",", "?", "!"))
    return Transcript([AsrSegment(words)], result.job.lang)
