"""The OpenAI API's default `json` response: text without times, usable only for scoring."""

from typing import Any

from duologue.transcripts.readers.fields import convert_document
from duologue.transcripts.tokens import split_text
from duologue.transcripts.types import AsrSegment, Transcript

# Any other key might hold times in a layout that no reader knows.
_KEYS = {"text", "language", "languages", "logprobs", "usage"}


def matches_document(document: Any) -> bool:
    return isinstance(document, dict) and "text" in document and document.keys() <= _KEYS


def parse_document(document: Any) -> Transcript:
    words = split_text(convert_document(document["text"], str))
    return Transcript([AsrSegment(words)], convert_document(document.get("language") or "", str))
