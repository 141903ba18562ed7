"""SegLST, the segment list of MeetEval and the CHiME challenges. It may hold many recordings."""

from typing import Any

from msgspec import Struct

from duologue.transcripts.readers.fields import (
    Label,
    convert_document,
    convert_speaker,
    convert_time,
    get_first_entry,
)
from duologue.transcripts.tokens import split_text
from duologue.transcripts.types import AsrSegment, Transcript


class _Segment(Struct):
    words: str
    session_id: str | int | None = None
    speaker: Label = None
    start_time: float | None = None
    end_time: float | None = None


def matches_document(document: Any) -> bool:
    entry = get_first_entry(document)
    return isinstance(entry.get("words"), str) and bool(entry.keys() & {"session_id", "start_time"})


def parse_document(document: Any) -> dict[str | None, Transcript]:
    entries = document if isinstance(document, list) else [document]
    sessions: dict[str | None, list[AsrSegment]] = {}
    for source in convert_document(entries, list[_Segment]):
        start, end = convert_time(source.start_time), convert_time(source.end_time)
        segment = AsrSegment(split_text(source.words), start, end, convert_speaker(source.speaker))
        session_id = None if source.session_id is None else str(source.session_id)
        sessions.setdefault(session_id, []).append(segment)
    if None in sessions and len(sessions) > 1:
        raise ValueError("only some segments have a `session_id`")
    return {
        session_id: Transcript(sorted(segments, key=lambda segment: segment.start or 0.0))
        for session_id, segments in sessions.items()
    }
