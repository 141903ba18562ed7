"""Reading and writing the result JSON."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.result import AudioInfo, CallResult
from duologue.core.types import CallWarning, Redaction, Sound, Speaker, Turn, Word
from duologue.formats.json_text import parse_json
from duologue.formats.result_schema import ResultDocument
from duologue.formats.text_file import read_text

FORMAT_VERSION = 1

_encode_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode


def read_result(path: StrPath) -> CallResult:
    """Read a result JSON, raising `InputError` if it is invalid or of a later format."""
    return parse_result(read_text(path), path)


def parse_result(text: str, path: StrPath) -> CallResult:
    """Parse the text of a result JSON; `path` names it in an `InputError`."""
    return convert_result(parse_json(text, path), path)


def convert_result(document: object, path: StrPath) -> CallResult:
    """Validate and convert a decoded result JSON; `path` names it in an `InputError`."""
    if not isinstance(document, dict) or not isinstance(document.get("format"), int | float):
        raise InputError(
            "not a duologue result", path=path, hint="make one with `duologue diarize`"
        )
    if document["format"] > FORMAT_VERSION:
        raise InputError(
            f"result of format {document['format']}, newer than format {FORMAT_VERSION}",
            path=path,
            hint="upgrade duologue",
        )
    try:
        return _convert_document(msgspec.convert(document, ResultDocument, strict=False))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(
            f"damaged result ({str(error)[:160]})", path=path, hint="correct it or diarize again"
        ) from None


def _convert_document(document: ResultDocument) -> CallResult:
    turns = sorted(Turn(t.start, t.end, t.speaker, t.confidence) for t in document.turns)
    words = tuple(
        Word(w.start, w.end, w.word, w.speaker, w.confidence, w.channel)
        for w in document.words or ()
    )
    speakers = {
        s.id: Speaker(s.id, s.role, s.role_evidence, s.channel, s.role_confidence)
        for s in document.speakers
    }
    labels = [turn.speaker for turn in turns] + [word.speaker for word in document.words or ()]
    for label in labels:
        if label not in speakers:  # A turn was relabeled in a text editor.
            speakers[label] = Speaker(label)
    null_reasons = (document.metrics or {}).get("null_reasons")
    null_reason = null_reasons.get("interruptions") if isinstance(null_reasons, dict) else None
    return CallResult(
        recording=document.recording,
        duration=document.duration,
        turns=tuple(turns),
        speakers=tuple(speakers.values()),
        sounds=tuple(Sound(s.start, s.end, s.kind) for s in document.sounds),
        words=None if document.words is None else words,
        agent_name=next((s.name for s in document.speakers if s.name), document.agent_name),
        audio=AudioInfo(document.audio.rate, document.audio.channels) if document.audio else None,
        provenance=document.provenance,
        language=document.language,
        redactions=tuple(Redaction(r.start, r.end, r.kind) for r in document.redactions),
        warnings=tuple(CallWarning(w.code, w.message) for w in document.warnings),
        interruptions_null_reason=str(null_reason) if null_reason else None,
    )


def build_document(result: CallResult, metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return the result JSON as built-in types, in the layout of `ResultDocument`."""
    agent = result.party("agent")
    document: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "recording": result.recording,
        "duration": result.duration,
        "audio": result.audio and {"rate": result.audio.rate, "channels": result.audio.channels},
        "agent_name": result.agent_name,
        "language": result.language,
        "speakers": [
            speaker._asdict()
            | {"name": result.agent_name if speaker is agent else None}
            | {"role_confidence": speaker.role_confidence}
            for speaker in result.speakers
        ],
        "turns": [turn._asdict() for turn in result.turns],
        "sounds": [sound._asdict() for sound in result.sounds],
    }
    if result.words is not None:
        document["words"] = [_build_word_entry(word) for word in result.words]
    return document | {
        "redactions": [redaction._asdict() for redaction in result.redactions],
        "warnings": [warning._asdict() for warning in result.warnings],
        "metrics": metrics,
        "provenance": dict(result.provenance),
    }


def _build_word_entry(word: Word) -> dict[str, Any]:
    entry = {"start": word.start, "end": word.end, "word": word.word, "speaker": word.speaker}
    if word.confidence is not None:
        entry["confidence"] = word.confidence
    if word.channel is not None:
        entry["channel"] = word.channel
    return entry


def format_result(result: CallResult, metrics: Mapping[str, Any]) -> str:
    """Return the result JSON, with one turn or word per line so that it diffs well."""
    return _escape_surrogates(_format_value(build_document(result, metrics), "\n") + "\n")


def format_json_line(value: object) -> str:
    """Return `value` as one line of JSON."""
    return _escape_surrogates(_encode_json(value))


def _escape_surrogates(text: str) -> str:
    """Escape the bytes of a file name that is not UTF-8, so that the JSON itself is valid UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


def _format_value(value: object, line_prefix: str) -> str:
    """Indent objects recursively, and write each element of an array on one line."""
    inner_prefix = line_prefix + "  "
    if isinstance(value, dict) and value:
        opening, closing = "{}"
        items = [
            f"{_encode_json(key)}: {_format_value(item, inner_prefix)}"
            for key, item in value.items()
        ]
    elif isinstance(value, list) and value:
        opening, closing = "[]"
        items = list(map(_encode_json, value))
    else:
        return _encode_json(value)
    return opening + inner_prefix + f",{inner_prefix}".join(items) + line_prefix + closing
