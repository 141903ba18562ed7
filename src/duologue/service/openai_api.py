"""The request of `POST /v1/audio/transcriptions`, OpenAI's transcription API."""

import base64
from functools import partial
from typing import Any, cast

from starlette.datastructures import FormData

from duologue.service.errors import ServiceError
from duologue.service.openai_responses import (
    RESPONSE_FORMATS,
    TranscriptionRequest,
    render_transcription,
)
from duologue.service.request_options import STREAM_OPTIONS, parse_options, parse_value
from duologue.service.worker import JobHandler

MAX_KNOWN_SPEAKERS = 4
_OWN_OPTIONS = (*STREAM_OPTIONS, "redact", "redact_kinds")  # Clients send them as `extra_body`.


def parse_transcription_form(
    form: FormData, *, has_recognizer: bool
) -> tuple[dict[str, Any], JobHandler]:
    """Return the client's options and the job's handler; raise ServiceError for a bad field.

    `model` and the hints that the local recognizer does not take, such as `prompt`, are ignored.
    """
    response_format = _get_text(form, "response_format") or "json"
    if response_format not in RESPONSE_FORMATS:
        message = f"response_format must be one of {', '.join(RESPONSE_FORMATS)}"
        raise ServiceError(400, "invalid_value", message, "response_format")
    options = parse_options(((name, _get_text(form, name)) for name in _OWN_OPTIONS), _OWN_OPTIONS)
    if "transcript" not in form and has_recognizer:
        options["transcribe"] = True
        languages = _get_list(form, "languages")
        if language := _get_text(form, "language") or (len(languages) == 1 and languages[0]):
            options["language"] = parse_value("language", language, str)
    elif "transcript" not in form and response_format != "diarized_json":
        message = (
            "this server has no speech recognizer; start it with --whisper MODEL, "
            "or use diarized_json for speakers and times alone"
        )
        raise ServiceError(400, "transcription_unavailable", message, "response_format")
    request = TranscriptionRequest(
        response_format=response_format,
        is_streamed=parse_value("stream", _get_text(form, "stream") or "false", bool),
        granularities=tuple(_get_list(form, "timestamp_granularities")) or ("segment",),
        references=_parse_known_speakers(form),
    )
    return options, partial(render_transcription, request=request)


def build_transcription_schema() -> dict[str, Any]:
    """Return the JSON Schema of each form field."""
    string, strings = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
    return {
        "file": {"type": "string", "format": "binary"},
        "model": string | {"description": "Ignored: the operator chooses the model."},
        "response_format": {"enum": RESPONSE_FORMATS, "default": "json"},
        "language": string,
        "stream": {"type": "boolean"},
        "timestamp_granularities[]": strings,
        "known_speaker_names[]": strings,
        "known_speaker_references[]": strings,
    }


def _get_list(form: FormData, name: str) -> list[str]:
    values = [*form.getlist(name), *form.getlist(f"{name}[]")]
    if not all(isinstance(value, str) for value in values):
        raise ServiceError(400, "invalid_value", f"{name} must be text, not a file", name)
    return cast(list[str], values)


def _get_text(form: FormData, name: str) -> str:
    return next(reversed(_get_list(form, name)), "")


def _parse_known_speakers(form: FormData) -> tuple[tuple[str, bytes], ...]:
    names_field, references_field = "known_speaker_names", "known_speaker_references"
    names = [parse_value(names_field, name, str) for name in _get_list(form, names_field)]
    urls = _get_list(form, references_field)
    if len(names) != len(urls) or len(names) > MAX_KNOWN_SPEAKERS or not all(names):
        message = (
            f"there are {len(names)} {names_field} and {len(urls)} {references_field}; "
            f"give one non-empty name per reference, and at most {MAX_KNOWN_SPEAKERS}"
        )
        raise ServiceError(400, "invalid_value", message, names_field)
    references = []
    for name, url in zip(names, urls, strict=True):
        header, _, payload = url.partition(",")
        try:
            if not (header.startswith("data:") and header.endswith(";base64")):
                raise ValueError("not a data URL")
            references.append((name, base64.b64decode(payload)))
        except ValueError:
            message = "each reference must be a base64 data URL; the server reads no path or URL"
            raise ServiceError(400, "invalid_value", message, references_field) from None
    return tuple(references)
