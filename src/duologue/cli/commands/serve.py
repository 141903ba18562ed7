"""`duologue serve`."""

import os
from functools import partial
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import click

from duologue.cli.options import add_diarize_options
from duologue.core.errors import UsageError
from duologue.service.config import ServiceConfig

_EXTRA_MODULES = ("fastapi", "prometheus_client", "python_multipart", "uvicorn", "websockets")
_POSITIVE = click.FloatRange(0, min_open=True)


def _validate_url(
    context: click.Context, parameter: click.Parameter, url: str | None
) -> str | None:
    try:
        parts = urlsplit(url or "")
        is_valid = parts.scheme in ("http", "https") and parts.hostname and not parts.username
    except ValueError:
        is_valid = False
    if url is not None and not is_valid:
        raise click.BadParameter("give an http or https URL without a user name.")
    return url


def _add_setting(name: str, value_type: click.ParamType, metavar: str, help_text: str) -> Any:
    default = getattr(ServiceConfig, name)
    flag = "--" + name.replace("_", "-")
    return click.option(
        flag, type=value_type, metavar=metavar, default=default, show_default=True, help=help_text
    )


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="Any address but loopback requires DUOLOGUE_API_KEY.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0: a free one."
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="Processes that diarize uploads.  [default: one per core]",
)
@_add_setting("max_upload_mb", _POSITIVE, "MB", "The largest request.")
@_add_setting("max_duration", _POSITIVE, "S", "The longest recording or stream.")
@_add_setting("max_queue", click.IntRange(0), "N", "Uploads that may wait for a worker.")
@_add_setting("max_streams", click.IntRange(0), "N", "Concurrent live calls.")
@_add_setting("idle_timeout", _POSITIVE, "S", "Disconnect a client that stalls this long.")
@_add_setting("job_timeout", _POSITIVE, "S", "Stop an upload's job after this long.")
@_add_setting("drain_timeout", click.FloatRange(0), "S", "Let calls run this long at shutdown.")
@click.option("--webhook", metavar="URL", callback=_validate_url, help="POST stream events here.")
@click.option(
    "--public-url", metavar="URL", callback=_validate_url, help="The URL of a reverse proxy."
)
@partial(add_diarize_options, exclude=("turns", "transcript"))
def command(host: str, port: int, workers: int | None, **keywords: Any) -> None:
    """Diarize uploads and live calls over HTTP and WebSocket.

    The options of `diarize` set the defaults of every request. With --whisper, requests can ask for
    a transcription.
    """
    if not all(map(find_spec, _EXTRA_MODULES)):
        raise UsageError(
            "serve needs more packages", hint="install duologue with the extra `serve`"
        )
    from loky import cpu_count

    from duologue.service.security import create_listener, read_api_key
    from duologue.service.server import run_server

    settings = {
        name: keywords.pop(name) for name in keywords.keys() & ServiceConfig.__annotations__
    }
    config = ServiceConfig(
        options=keywords,
        workers=workers or cpu_count(),  # It observes a container's CPU quota.
        api_key=read_api_key(host),
        twilio_auth_token=os.environ.get("TWILIO_AUTH_TOKEN") or None,
        webhook_secret=os.environ.get("DUOLOGUE_WEBHOOK_SECRET") or None,
        **settings,
    )
    with create_listener(host, port) as listener:
        run_server(config, listener)
