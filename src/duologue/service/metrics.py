"""Prometheus metrics, and the middleware that counts and logs HTTP requests."""

import time
import uuid

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from duologue.service.logs import log_event

_LATENCY_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)
_POLLED_ROUTES = ("/health", "/metrics")


class Metrics:
    """The metrics of one server. No label holds a value that a client chooses."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"duologue_{name}", description, labels, registry=registry)

        def create_gauge(name: str, description: str) -> Gauge:
            return Gauge(f"duologue_{name}", description, registry=registry)

        self.requests = create_counter("requests", "HTTP requests", "route", "status")
        self.request_seconds = Histogram(
            "duologue_request_seconds",
            "Duration of HTTP requests",
            ["route"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self.audio_seconds = create_counter("audio_seconds", "Audio diarized", "source")
        self.streams = create_counter("streams", "Ended streams", "outcome")
        self.worker_restarts = create_counter("worker_restarts", "Crashed or timed-out workers")
        self.dropped_events = create_counter("dropped_events", "Events that the webhook missed")
        self.active_uploads = create_gauge("active_uploads", "Uploads arriving, queued or running")
        self.active_streams = create_gauge("active_streams", "Open streams")
        self.active_subscribers = create_gauge("active_subscribers", "Open subscriptions")


class RequestObserver:
    """ASGI middleware that gives each HTTP request an id, a log record and metrics."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_id, status, start_time = uuid.uuid4().hex, 500, time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(
                    {
                        "X-Request-Id": request_id,
                        "Cache-Control": "no-store",
                        "X-Content-Type-Options": "nosniff",
                    }
                )
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            seconds = time.perf_counter() - start_time
            self._metrics.requests.labels(route, status).inc()
            self._metrics.request_seconds.labels(route).observe(seconds)
            if route not in _POLLED_ROUTES:
                log_event(
                    "request", id=request_id, route=route, status=status, seconds=round(seconds, 3)
                )
