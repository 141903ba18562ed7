"""Parsing JSON, with errors that name the file and the line."""

import json
from typing import Any

from duologue.core.errors import InputError
from duologue.core.files import StrPath


def parse_json(text: str, path: StrPath) -> Any:
    """Return the JSON document `text`, raising `InputError` for `path` if it is malformed."""
    try:
        return json.loads(text, strict=False)  # Older whisper.cpp leaves line breaks unescaped.
    except json.JSONDecodeError as error:
        raise InputError(
            f"not JSON ({error.msg})",
            path=path,
            line=error.lineno,
            hint="check that the file is complete",
        ) from None
    except RecursionError, ValueError:
        raise InputError(
            "JSON nested too deeply or with a number of thousands of digits",
            path=path,
            hint="check that it is the right file",
        ) from None
