"""The words of duologue's own result JSON."""

from dataclasses import replace
from typing import Any

from duologue.transcripts.readers import whisper
from duologue.transcripts.readers.fields import get_first_entry
from duologue.transcripts.types import Transcript


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and get_first_entry(document).keys() >= {"recording", "turns"}


def parse_document(document: Any) -> Transcript:
    if document.get("words") is None:
        raise ValueError("the result was made without a transcript and has no words")
    transcript = whisper.parse_document({"words": document["words"]})
    return replace(transcript, language=document.get("language"))
