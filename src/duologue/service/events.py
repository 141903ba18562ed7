"""Delivering the events of all streams to subscribers and to the webhook."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from duologue.service.webhook import Webhook

MAX_SUBSCRIBER_BACKLOG_BYTES = 16 * 2**20


class Subscription:
    """The events that one subscriber has not read yet.

    Attributes:
        has_overflowed: Whether events were lost because the subscriber read too slowly.
    """

    def __init__(self, recording: str | None) -> None:
        self.recording = recording
        self.has_overflowed = False
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._backlog_size = 0
        self._is_closed = False

    def put_event(self, text: str) -> None:
        """Queue an event; a full backlog closes the subscription."""
        if self._backlog_size > MAX_SUBSCRIBER_BACKLOG_BYTES:
            self.has_overflowed = True
            self.close()
        if not self._is_closed:
            self._backlog_size += len(text)
            self._queue.put_nowait(text)

    async def get_event(self) -> str | None:
        """Return the next event, or None once the subscription is closed and empty."""
        try:
            text = await self._queue.get()
        except asyncio.QueueShutDown:
            return None
        self._backlog_size -= len(text)
        return text

    def close(self) -> None:
        """Accept no more events."""
        self._is_closed = True
        self._queue.shutdown()


class EventHub:
    """Publishes events without ever blocking the stream that they come from."""

    def __init__(self, webhook: Webhook | None) -> None:
        self._webhook = webhook
        self._subscriptions: dict[str | None, set[Subscription]] = {}

    def publish_event(self, recording: str, text: str, *, is_result: bool = False) -> None:
        """Deliver `text`, a JSON event of the call `recording`."""
        for key in (recording, None):
            for subscription in self._subscriptions.get(key, ()):
                subscription.put_event(text)
        if self._webhook:
            self._webhook.put_event(text, is_result=is_result)

    @contextmanager
    def subscribe(self, recording: str | None) -> Iterator[Subscription]:
        """Yield a subscription to the call `recording`, or to all calls if it is None."""
        subscription = Subscription(recording)
        self._subscriptions.setdefault(recording, set()).add(subscription)
        try:
            yield subscription
        finally:
            self._subscriptions[recording].remove(subscription)
            if not self._subscriptions[recording]:
                del self._subscriptions[recording]

    def close_subscriptions(self) -> None:
        """End every subscription after its queued events."""
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.close()
