"""HTML and CSV responses, and the links that keep a page's state."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, StreamingResponse

from duologue.formats.delimited import format_csv
from duologue.review.library import CallLibrary
from duologue.review.metrics import METRICS, format_clock
from duologue.review.selection import STATUS_LABELS, Parameters, get_heading_label
from duologue.view.templates import create_environment

_FILTER_PARAMETER = re.compile(r"(column|min|below)\..*|from|to|name|q|role|failed|status", re.S)

_environment = create_environment(Path(__file__).with_name("templates"))
_environment.globals |= {"METRICS": METRICS, "STATUS_LABELS": STATUS_LABELS}
_environment.filters |= {
    "clock": format_clock,
    "heading_label": get_heading_label,
    "thousands": "{:,}".format,
    "plural": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
}


def get_library(request: Request) -> CallLibrary:
    """Return the library that the application serves."""
    return request.app.state.library


def build_url(path: str, parameters: dict[str, Any]) -> str:
    """Return `path` with a query of the `parameters` that are not None."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{path}?{query}" if query else path


class Links:
    """Builds URLs relative to the page at `path` with the query `parameters`."""

    def __init__(self, path: str, parameters: Parameters) -> None:
        self.path, self.parameters = path, dict(parameters)
        self.filters = {k: v for k, v in parameters.items() if _FILTER_PARAMETER.fullmatch(k)}

    def change(self, changes: dict[str, Any]) -> str:
        """Return this page's URL with `changes`, on its first page; None removes a parameter."""
        return build_url(self.path, self.parameters | {"page": None} | changes)

    def navigate(self, path: str, changes: dict[str, Any] | None = None) -> str:
        """Return the URL of another page with the same filters."""
        return build_url(path, self.filters | (changes or {}))

    def open_call(self, key: str, **parameters: Any) -> str:
        """Return the URL of the editor, which links back to this page."""
        list_url = build_url(self.path, self.parameters)
        return build_url("/call", {"key": key, **parameters, "list": list_url})


def render_page(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """Render `template`, which also gets `library`, `links` and `parameters`."""
    links = Links(request.url.path, request.query_params)
    text = _environment.get_template(template).render(
        library=get_library(request), links=links, parameters=links.parameters, **context
    )
    return HTMLResponse(text.encode("utf-8", "replace"), status)


def stream_csv(name: str, records: Iterator[Sequence[Any]]) -> StreamingResponse:
    """Return a download of `records`, whose first is the header. Formulas are escaped."""

    def encode_batches() -> Iterator[bytes]:
        yield "\N{BYTE ORDER MARK}".encode()  # Without it, Excel does not decode UTF-8.
        for first, *rest in batched(records, 1000, strict=False):
            yield format_csv(first, rest).encode("utf-8", "replace")

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(encode_batches(), media_type="text/csv", headers=headers)
