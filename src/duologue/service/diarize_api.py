"""The request of `POST /v1/diarize`."""

from functools import partial
from typing import Any

import msgspec
from starlette.datastructures import FormData

from duologue.formats.catalog import SUFFIXES, parse_formats
from duologue.service.errors import ServiceError
from duologue.service.jobs import PAGE_FORMAT, render_job
from duologue.service.request_options import (
    OPTION_TYPES,
    SIDECAR_OPTIONS,
    UPLOAD_OPTIONS,
    parse_options,
    parse_value,
)
from duologue.service.uploads import AUDIO_FIELDS
from duologue.service.worker import JobHandler

_FILE_FIELDS = (*AUDIO_FIELDS, *SIDECAR_OPTIONS)


def parse_diarize_form(form: FormData) -> tuple[dict[str, Any], JobHandler]:
    """Return the client's options and the job's handler; raise an error for a bad field."""
    parameters = []
    for name, value in form.multi_items():
        if name not in _FILE_FIELDS:
            if not isinstance(value, str):
                message = f"{name[:40]} cannot be a file; only {', '.join(_FILE_FIELDS)} can"
                raise ServiceError(400, "unknown_parameter", message, name[:40])
            if name not in ("format", "recording"):
                parameters.append((name, value))
    format_name = parse_value("format", str(form.get("format") or "json"), str).lower()
    if format_name != PAGE_FORMAT:
        (format_name,) = parse_formats([format_name])
    return parse_options(parameters, UPLOAD_OPTIONS), partial(render_job, format_name=format_name)


def build_diarize_schema() -> dict[str, Any]:
    """Return the JSON Schema of each form field."""
    return {
        **{name: {"type": "string", "format": "binary"} for name in _FILE_FIELDS},
        "format": {"enum": [*SUFFIXES, PAGE_FORMAT], "default": "json"},
        "recording": {"type": "string"},
        **{name: msgspec.json.schema(OPTION_TYPES[name]) for name in UPLOAD_OPTIONS},
    }
