"""Assembling and running the application."""

import asyncio
import logging
import socket
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from duologue.core.errors import DuologueError, InputError, UsageError
from duologue.review.indexing import ProgressCallback
from duologue.review.library import CallLibrary
from duologue.review.playback import AudioCache
from duologue.review.web import call_routes, check_routes, list_routes
from duologue.review.web.rendering import get_library, render_page
from duologue.service.security import AccessControl
from duologue.view.templates import ASSET_DIRECTORY

MAX_BODY_BYTES = 32 << 20  # The corrections of a 24-hour call take about 6 MB.
STARTUP_WAIT_SECONDS = 0.7  # A small directory is indexed before its first page is served.
_CONTENT_SECURITY_POLICY = (
    b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    b"base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


class SecurityHeaders:
    """ASGI middleware that confines pages to this server and keeps calls out of disk caches."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_asset = scope["path"].startswith(("/assets/", "/editor/"))
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"content-security-policy", _CONTENT_SECURITY_POLICY),
                    (b"x-content-type-options", b"nosniff"),
                    (b"cache-control", b"no-cache" if is_asset else b"no-store"),
                ]
            await send(message)

        await self._app(scope, receive, send_with_headers)


def _handle_error(request: Request, error: Exception) -> Response:
    status, message = 500, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        status, message = 400, f"{problem['loc'][-1]}: {problem['msg']}"
    elif isinstance(error, DuologueError):
        status = (
            400 if isinstance(error, UsageError) else 422 if isinstance(error, InputError) else 500
        )
        message = error.format(flags=True)
    elif isinstance(error, sqlite3.Error):
        get_library(request).report_index_error(error)
        status, message = 503, f"The index cannot be read ({error}). Try again in a few seconds."
    if request.url.path.startswith(("/api/", "/audio")):
        body = {"error": message.encode("utf-8", "replace").decode()}
        return JSONResponse({**body, "line": getattr(error, "line", None)}, status)
    return render_page(request, "error.html", status, message=message)


def _get_status(request: Request) -> dict[str, Any]:
    library = get_library(request)
    return {"progress": library.progress, "revision": library.table.fingerprint}


def create_app(library: CallLibrary, *, api_key: str | None = None) -> FastAPI:
    """Return the application.

    Args:
        library: The calls to serve.
        api_key: If set, every request needs it. Otherwise the Host header must be loopback.
    """
    app = FastAPI(openapi_url=None)
    app.state.library = library
    app.state.audio_cache = AudioCache()
    for module in list_routes, check_routes, call_routes:
        app.include_router(module.router)
    app.add_api_route("/api/status", _get_status)
    app.mount("/assets", StaticFiles(directory=Path(__file__).with_name("assets")))
    app.mount("/editor", StaticFiles(directory=ASSET_DIRECTORY))
    for error_type in HTTPException, RequestValidationError, DuologueError, sqlite3.Error:
        app.add_exception_handler(error_type, _handle_error)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(SecurityHeaders)
    app.add_middleware(AccessControl, api_key=api_key)
    return app


@contextmanager
def watch_in_background(library: CallLibrary, on_progress: ProgressCallback) -> Iterator[None]:
    """Keep `library` up to date in a thread for the duration of the block."""
    thread = threading.Thread(target=library.watch, args=(on_progress,), daemon=True)
    thread.start()
    try:
        if len(library.table) < 10_000:  # A larger index is served at once, and updated after.
            library.is_synchronized.wait(STARTUP_WAIT_SECONDS)
        yield
    finally:
        library.stop()
        thread.join()


def _is_unexpected(record: logging.LogRecord) -> bool:
    """Return False for a request cancelled at shutdown: a paused player never ends its download."""
    is_cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return not is_cancelled and "graceful shutdown" not in str(record.msg)


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Serve on `listener` until SIGINT or SIGTERM, which is then raised again."""
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=1
    )
    logging.getLogger("uvicorn.error").addFilter(_is_unexpected)
    uvicorn.Server(config).run([listener])
