"""The parts of the OpenAPI schema that FastAPI cannot infer from handlers that parse forms."""

from collections.abc import Mapping
from typing import Any

import msgspec

from duologue.formats.result_schema import ResultDocument

DESCRIPTION = """Who spoke when on a phone call, and which speaker is the customer.

OpenAPI cannot describe the WebSockets: `/v1/stream` takes raw audio and sends events as JSON,
`/v1/twilio` takes a Twilio Media Stream, and `/v1/events` sends the events of all streams."""


class ErrorDetail(msgspec.Struct):
    """The cause and the fix, a stable code, and the parameter at fault."""

    message: str
    type: str
    param: str | None
    code: str


class ErrorBody(msgspec.Struct):
    """The body of every error response."""

    error: ErrorDetail


(RESULT_SCHEMA, _ERROR_SCHEMA), COMPONENT_SCHEMAS = msgspec.json.schema_components(
    [ResultDocument, ErrorBody], ref_template="#/components/schemas/{name}"
)


def describe_upload(
    fields: Mapping[str, Any], response_schema: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the OpenAPI operation fields of a multipart endpoint."""
    form_schema = {"type": "object", "required": ["file"], "properties": fields}
    error = {"description": "An error", "content": {"application/json": {"schema": _ERROR_SCHEMA}}}
    return {
        "requestBody": {
            "required": True,
            "content": {"multipart/form-data": {"schema": form_schema}},
        },
        "responses": {
            "200": {"content": {"application/json": {"schema": response_schema}}},
            "default": error,
        },
    }
