"""The ASGI application: routes, error handlers and middleware."""

from functools import partial
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import WebSocketRoute

from duologue.core.errors import DuologueError
from duologue.service import openapi
from duologue.service.config import ServiceConfig
from duologue.service.diarize_api import build_diarize_schema, parse_diarize_form
from duologue.service.errors import ServiceError
from duologue.service.metrics import Metrics, RequestObserver
from duologue.service.openai_api import build_transcription_schema, parse_transcription_form
from duologue.service.security import AccessControl
from duologue.service.streams import StreamService
from duologue.service.twilio import TWILIO_PATH, has_valid_signature
from duologue.service.uploads import UploadService
from duologue.version import __version__
from duologue.view.templates import create_environment


def create_app(
    config: ServiceConfig, metrics: Metrics, uploads: UploadService, streams: StreamService
) -> FastAPI:
    """Return the application. The caller drains and closes `uploads` and `streams`."""
    # FastAPI's documentation pages load their scripts from a CDN.
    app = FastAPI(
        title="duologue",
        version=__version__,
        description=openapi.DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    template = create_environment(Path(__file__).parent).get_template("drop_page.html")
    drop_page = template.render(max_upload_mb=config.max_upload_mb)
    parse_transcription = partial(parse_transcription_form, has_recognizer=config.has_recognizer)

    @app.post(
        "/v1/diarize",
        openapi_extra=openapi.describe_upload(build_diarize_schema(), openapi.RESULT_SCHEMA),
    )
    async def diarize_upload(request: Request) -> Response:
        """Diarize one recording. The response is the result JSON, unless `format` names another."""
        return await uploads.handle_request(request, parse_diarize_form)

    @app.post(
        "/v1/audio/transcriptions",
        openapi_extra=openapi.describe_upload(build_transcription_schema(), {"type": "object"}),
    )
    async def create_transcription(request: Request) -> Response:
        """OpenAI's transcription API. `diarized_json` gives the speakers."""
        return await uploads.handle_request(request, parse_transcription)

    @app.get("/health")
    async def get_health() -> Response:
        """200 while the server takes work, and 503 while it shuts down. No key is needed."""
        if uploads.limit.is_closed:
            return JSONResponse({"status": "draining"}, HTTPStatus.SERVICE_UNAVAILABLE)
        return JSONResponse({"status": "ok"})

    @app.get("/metrics", response_class=Response)
    async def get_metrics() -> Response:
        """Metrics in the Prometheus text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def get_drop_page() -> Response:
        return HTMLResponse(drop_page)

    app.router.routes += [
        WebSocketRoute("/v1/stream", streams.serve_raw_stream),
        WebSocketRoute(TWILIO_PATH, streams.serve_twilio_stream),
        WebSocketRoute("/v1/events", streams.serve_subscriber),
    ]
    for error_type in (ServiceError, DuologueError, HTTPException, Exception):
        app.add_exception_handler(error_type, _handle_error)

    def is_signed(connection: HTTPConnection) -> bool:
        token = config.twilio_auth_token
        return token is not None and has_valid_signature(connection, token, config.public_url)

    app.add_middleware(
        AccessControl,
        api_key=config.api_key,
        public_paths=("/health",),
        public_url=config.public_url,
        is_signed=is_signed,
    )
    app.add_middleware(RequestObserver, metrics=metrics)
    schema = app.openapi()  # FastAPI caches and serves this object.
    schema["components"] = {
        "schemas": openapi.COMPONENT_SCHEMAS,
        "securitySchemes": {"apiKey": {"type": "http", "scheme": "bearer"}},
    }
    schema["security"] = [{"apiKey": []}] if config.api_key else []
    return app


async def _handle_error(connection: HTTPConnection, error: Exception) -> Response:
    if isinstance(error, ServiceError):
        return error.to_response()
    if isinstance(error, DuologueError):
        return ServiceError.from_diagnostic(error).to_response()
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return ServiceError(error.status_code, code, error.detail).to_response(error.headers)
    return ServiceError(500, "internal_error", "the request failed; see the log").to_response()
