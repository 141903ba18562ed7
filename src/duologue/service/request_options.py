"""The options that a client may set, and how they combine with the operator's."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, get_type_hints

import msgspec

from duologue.calls.metrics_config import MetricsConfig
from duologue.pipeline.options import CHOICES, COUNT_OPTIONS, Options
from duologue.service.config import ServiceConfig, uses_recognizer
from duologue.service.errors import ServiceError

# Allowlists. No option here names a file, a URL or a model.
STREAM_OPTIONS = (
    *COUNT_OPTIONS,
    *("raw", "channels", "first", "agent_channel", "direction", "agent_name"),
    *MetricsConfig._fields,
)
UPLOAD_OPTIONS = (*STREAM_OPTIONS, "method", "transcribe", "language", "redact", "redact_kinds")
SIDECAR_OPTIONS = ("transcript", "turns", "cues")  # Accepted only as uploaded files.

_WORD_OPTIONS = (
    "transcribe",
    "whisper",
    "language",
    "cues",
    "redact",
    "redact_kinds",
    "redact_patterns",
)

OPTION_TYPES = get_type_hints(Options) | {"redact_kinds": str}
MAX_SPEAKER_COUNT = 100
MAX_VALUE_LENGTH = 200


def parse_value[Value](name: str, text: str, value_type: type[Value]) -> Value:
    """Convert the text of the parameter `name`; raise a 400 ServiceError if it is invalid."""
    try:
        if len(text) > MAX_VALUE_LENGTH:
            raise msgspec.ValidationError(f"the limit is {MAX_VALUE_LENGTH} characters")
        return msgspec.convert(text, value_type, strict=False)
    except msgspec.ValidationError as error:
        raise ServiceError(400, "invalid_value", f"{name} is invalid: {error}", name) from None


def parse_options(
    parameters: Iterable[tuple[str, str]], allowed: Collection[str]
) -> dict[str, Any]:
    """Convert form or query parameters to keyword arguments. Empty values are skipped.

    Raises:
        ServiceError: A name is not in `allowed`, or a value has the wrong type.
    """
    options: dict[str, Any] = {}
    for spelling, text in parameters:
        name = spelling.replace("-", "_")
        if name not in allowed:
            message = f"{name[:40]} is not an option of this request; use {', '.join(allowed)}"
            raise ServiceError(400, "unknown_parameter", message, name[:40])
        if not text:
            continue
        # `Options` validates the choices, with a message that lists them.
        options[name] = parse_value(name, text, str if name in CHOICES else OPTION_TYPES[name])
        if name in COUNT_OPTIONS and (options[name] or 0) > MAX_SPEAKER_COUNT:
            raise ServiceError(400, "invalid_value", f"{name} exceeds {MAX_SPEAKER_COUNT}", name)
    return options


def merge_options(config: ServiceConfig, requested: Mapping[str, Any]) -> dict[str, Any]:
    """Return `requested` with those of the operator's options that it does not contradict.

    Raises:
        ServiceError: `requested` needs a recognizer that is not loaded, or weakens the redaction.
        UsageError: The redaction options are invalid.
    """
    defaults = dict(config.options)
    if defaults.get("redact") and ("redact_kinds" in requested or requested.get("redact") is False):
        message = "this server redacts every request; drop redact and redact_kinds"
        raise ServiceError(400, "invalid_value", message, "redact")
    if "turns" in requested:
        defaults |= dict.fromkeys(("method", "model", "voices"))
    if requested.keys() & {*COUNT_OPTIONS, "turns"}:
        defaults |= dict.fromkeys(COUNT_OPTIONS)
    if requested.get("channels") == "mix" or requested.get("first") == "none":
        defaults["agent_channel"] = None
    if "transcript" in requested:
        defaults["transcribe"] = False
    options = defaults | dict(requested)
    if not uses_recognizer(options):
        defaults["whisper"] = None
        if not options.get("redact"):
            defaults["language"] = None
        if "transcript" not in requested:
            defaults["cues"] = None
    elif not config.has_recognizer:  # Otherwise a client could make it download a model.
        message = (
            "this server has no speech recognizer; send a transcript, or start it with --whisper"
        )
        raise ServiceError(400, "transcription_unavailable", message, "transcribe")
    return defaults | dict(requested)


def remove_word_options(config: ServiceConfig) -> ServiceConfig:
    """Return `config` without the options that need words. A stream returns no words or audio."""
    options = {name: value for name, value in config.options.items() if name not in _WORD_OPTIONS}
    return replace(config, options=options)


def sanitize_name(name: str) -> str:
    """Return a client's file name or call id as one short path component."""
    base_name = re.split(r"[/\\]", name)[-1][-MAX_VALUE_LENGTH:]
    return "".join(filter(str.isprintable, base_name)).lstrip(".") or "audio"
