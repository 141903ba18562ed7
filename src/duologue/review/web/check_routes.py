"""The page of the checks, and saving their file."""

import hashlib
import threading
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import JSONResponse

from duologue.core.errors import InputError
from duologue.core.files import write_text
from duologue.review.checks import CheckState, parse_checks, read_checks_text
from duologue.review.web.list_routes import select_calls
from duologue.review.web.rendering import get_library, render_page

router = APIRouter()
_save_lock = threading.Lock()


def _compute_version(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


@router.get("/checks")
def show_checks(request: Request) -> Response:
    table, rows, context = select_calls(request)
    counts = [np.bincount(states[rows], minlength=len(CheckState)) for states in table.check_states]
    try:
        text = read_checks_text(get_library(request).checks_path)
    except InputError:  # The library's errors have the cause.
        text = ""
    return render_page(
        request,
        "checks.html",
        checks=zip(table.checks, (array.tolist() for array in counts), strict=True),
        text=text,
        text_version=_compute_version(text),
        **context,
    )


@router.put("/api/checks")
def save_checks(
    request: Request, text: Annotated[str, Body()], version: Annotated[str, Body()]
) -> Response:
    library = get_library(request)
    parse_checks(text, library.checks_path.name)
    with _save_lock:
        if _compute_version(read_checks_text(library.checks_path)) != version:
            message = "the checks were changed elsewhere; copy your text, then reload the page"
            return JSONResponse({"error": message}, 409)
        write_text(library.checks_path, text)
    library.reload_checks()
    library.reload_table()
    library.request_refresh()
    return JSONResponse({"version": _compute_version(text)})
