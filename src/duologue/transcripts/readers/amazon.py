"""Amazon Transcribe batch output, with speaker partitioning or channel identification."""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import (
    append_token,
    convert_confidence,
    convert_document,
    convert_speaker,
    convert_time,
    get_first_entry,
)
from duologue.transcripts.types import AsrSegment, AsrWord, Transcript


class _Alternative(Struct):
    content: str
    confidence: float | None = None


class _Item(Struct):
    type: str = "pronunciation"
    alternatives: list[_Alternative] = []
    start_time: float | None = None
    end_time: float | None = None
    speaker_label: str | None = None
    channel_label: str | None = None


class _ItemGroup(Struct):
    items: list[_Item] = []
    channel_label: str | None = None


class _Labels(Struct):
    segments: list[_ItemGroup] = []
    channels: list[_ItemGroup] = []


class _Results(Struct):
    items: list[_Item] | None = None
    speaker_labels: _Labels | None = None
    channel_labels: _Labels | None = None
    language_code: str | None = None


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and "transcripts" in get_first_entry(document.get("results"))


def parse_document(document: Any) -> Transcript:
    results = convert_document(document["results"], _Results)
    if results.channel_labels:
        groups = results.channel_labels.channels
    elif results.items is not None:
        groups = [_ItemGroup(results.items)]
    else:
        raise ValueError("`results` has no `items`")
    # Older output has speakers only in a separate list, whose items repeat the words' times.
    labeled_groups = results.speaker_labels.segments if results.speaker_labels else []
    speakers = {i.start_time: i.speaker_label for group in labeled_groups for i in group.items}
    segments = []
    for group in groups:
        words: list[AsrWord] = []
        for item in group.items:
            channel_label = item.channel_label or group.channel_label
            token = AsrWord(
                item.alternatives[0].content,
                convert_time(item.start_time),
                convert_time(item.end_time),
                convert_confidence(item.alternatives[0].confidence),
                convert_speaker(item.speaker_label or speakers.get(item.start_time)),
                int(channel_label.removeprefix("ch_")) if channel_label else None,
            )
            append_token(words, token, is_suffix=item.type == "punctuation")
        segments.append(AsrSegment(words))
    return Transcript(segments, results.language_code)
