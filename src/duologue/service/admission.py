"""Limits on concurrent work."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prometheus_client import Gauge

from duologue.core.types import Seconds
from duologue.service.errors import ServiceError


class ConcurrencyLimit:
    """Counts one kind of work on the event loop, and refuses more than `limit` at once.

    Attributes:
        active_count: The number of slots in use.
        is_closed: Whether the server is shutting down, so that no slot can be acquired.
    """

    def __init__(self, noun: str, limit: int, gauge: Gauge) -> None:
        self._noun = noun
        self._limit = limit
        self.active_count = 0
        self.is_closed = False
        gauge.set_function(lambda: self.active_count)

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold a slot; raise a ServiceError of 429 if none is free, or of 503 if closed."""
        if self.is_closed:
            raise ServiceError(503, "shutting_down", "the server is shutting down; retry")
        if self.active_count >= self._limit:
            message = f"the server is at its limit of {self._limit} {self._noun}; retry"
            raise ServiceError(429, f"too_many_{self._noun}", message)
        self.active_count += 1
        try:
            yield
        finally:
            self.active_count -= 1

    async def wait_until_idle(self, timeout: Seconds) -> None:
        """Return when no slot is in use, or after `timeout`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self.active_count:
                    await asyncio.sleep(0.02)
