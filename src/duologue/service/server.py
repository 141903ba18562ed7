"""Running the service under uvicorn, from start-up to graceful shutdown."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing

import uvicorn

from duologue.service.app import create_app
from duologue.service.config import ServiceConfig
from duologue.service.logs import configure_logging, log_event
from duologue.service.metrics import Metrics
from duologue.service.security import format_listener_url
from duologue.service.streams import StreamService
from duologue.service.uploads import UploadService

MAX_MESSAGE_BYTES = 2**22


class _DrainingServer(uvicorn.Server):
    """Awaits `drain` before uvicorn's shutdown, which closes every WebSocket at once."""

    def __init__(self, config: uvicorn.Config, drain: Callable[[], Awaitable[None]]) -> None:
        super().__init__(config)
        self._drain = drain

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log_event("draining")
        drain_task = asyncio.ensure_future(self._drain())
        while not (drain_task.done() or self.force_exit):  # A second SIGINT forces the exit.
            await asyncio.wait([drain_task], timeout=0.1)
        await super().shutdown(sockets)


def run_server(config: ServiceConfig, listener: socket.socket) -> None:
    """Serve on `listener` until SIGINT or SIGTERM, then finish the work in progress.

    Raises:
        DuologueError: The options are invalid, or a model, voices or cues file cannot be loaded.
    """
    configure_logging()
    metrics = Metrics()
    streams = StreamService(config, metrics)
    uploads = UploadService(config, metrics)

    async def drain() -> None:
        uploads.limit.is_closed = True
        await streams.drain()
        await uploads.limit.wait_until_idle(config.job_timeout)

    with closing(uploads.pool):
        uvicorn_config = uvicorn.Config(
            create_app(config, metrics, uploads, streams),
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,  # Longer than the usual 60 s of a load balancer.
            timeout_graceful_shutdown=10,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # Audio barely compresses.
            ws_ping_timeout=None,  # `idle_timeout` applies instead.
        )
        server = _DrainingServer(uvicorn_config, drain)
        # uvicorn raises the signal again after its shutdown; these handlers make the exit code 0.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, server.handle_exit)
        sys.setswitchinterval(0.001)  # The longest that a result thread keeps the GIL from calls.
        gc.freeze()  # A full collection would otherwise traverse every module while calls wait.
        log_event("listening", url=format_listener_url(listener), workers=config.workers)
        server.run([listener])
    log_event("stopped")
