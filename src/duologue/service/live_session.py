"""One live call on a WebSocket: its stream, its events and its end."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from starlette.websockets import WebSocket, WebSocketDisconnect

from duologue.core.types import Seconds
from duologue.pipeline.stream import Stream
from duologue.service.config import ServiceConfig
from duologue.service.events import EventHub

_FEED_BYTES = 4096
_YIELD_INTERVAL_SECONDS = 0.5  # Of audio, so that a fast sender cannot delay the other calls.
_MAX_REASON_BYTES = 123  # RFC 6455 allows 125 bytes in a close frame, including the code.


class CloseCode(IntEnum):
    """The WebSocket close codes in use. The lowercase name is a stream's outcome in metrics."""

    COMPLETED = 1000
    DISCONNECTED = 1006
    INVALID_DATA = 1007
    LIMIT_EXCEEDED = 1008
    INTERNAL_ERROR = 1011
    SHUTDOWN = 1012


class StreamEndError(Exception):
    """Ends a stream's input early, with a close code and a reason."""

    def __init__(self, code: CloseCode, reason: str) -> None:
        super().__init__(reason)
        self.code, self.reason = code, reason


async def close_websocket(websocket: WebSocket, code: CloseCode, reason: str = "") -> None:
    """Send a close frame, unless the connection is gone or the client is not reading."""
    reason = reason.encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")
    with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
        async with asyncio.timeout(1):
            await websocket.close(code, reason)


class LiveSession:
    """Feeds one connection's audio to a `Stream`, and delivers the events.

    Args:
        websocket: The accepted connection.
        config: The limits.
        hub: Receives every event.
        sends_events: Whether the events also go back over `websocket`.

    Attributes:
        stream: None until `start_stream`.
        timeout: Expires when the client is idle or the server stops. Enter it to read the input.
        flush_input: Returns any audio that the protocol still buffers when the input ends.
        is_stopped: Whether `stop` was called.
    """

    def __init__(
        self, websocket: WebSocket, config: ServiceConfig, hub: EventHub, *, sends_events: bool
    ) -> None:
        self.stream: Stream | None = None
        self.timeout = asyncio.timeout(config.idle_timeout)
        self.flush_input: Callable[[], bytes] = bytes
        self.is_stopped = False
        self._websocket = websocket
        self._config = config
        self._hub = hub
        self._sends_events = sends_events
        self._recording = ""
        self._loop = asyncio.get_running_loop()
        self._timeout_reset_time = self._loop.time()
        self._last_yield_duration: Seconds = 0.0

    def start_stream(self, stream: Stream, recording: str, **details: object) -> None:
        """Take ownership of `stream`, and announce the call to subscribers with `details`."""
        self.stream, self._recording = stream, recording
        self._publish_event(json.dumps({"type": "start", "audio_time": 0.0, **details}))

    def stop(self) -> None:
        """End the input now, because the server is shutting down."""
        self.is_stopped = True
        with suppress(RuntimeError):  # The input has already ended.
            self.timeout.reschedule(0)

    async def receive_message(self) -> bytes | str:
        """Return the next message; raise StreamEndError if the connection has closed."""
        message = await self._websocket.receive()
        if message["type"] == "websocket.disconnect":
            self._sends_events = False
            raise StreamEndError(CloseCode.DISCONNECTED, "the connection closed")
        # Resetting a timer for each of 50 packets a second would cost more than receiving them.
        now, idle_timeout = self._loop.time(), self._config.idle_timeout
        if now - self._timeout_reset_time > idle_timeout / 20 and not self.is_stopped:
            self._timeout_reset_time = now
            self.timeout.reschedule(now + idle_timeout)
        data = message.get("bytes")
        return message["text"] if data is None else data

    async def feed_audio(self, data: bytes) -> None:
        """Diarize `data` and deliver its events.

        Raises:
            InputError: The audio is invalid.
            StreamEndError: The stream exceeds the duration limit.
        """
        assert self.stream is not None
        for offset in range(0, len(data), _FEED_BYTES):
            if events := self.stream.feed(data[offset : offset + _FEED_BYTES]):
                await self.deliver_events([event.to_json() for event in events])
            duration = self.stream.duration
            if duration > self._config.max_duration:
                reason = f"the stream exceeds the limit of {self._config.max_duration:g} s"
                raise StreamEndError(CloseCode.LIMIT_EXCEEDED, reason)
            if duration - self._last_yield_duration > _YIELD_INTERVAL_SECONDS:
                self._last_yield_duration = duration
                await asyncio.sleep(0)

    async def deliver_events(self, texts: list[str], *, is_result: bool = False) -> None:
        """Publish JSON events, and send them to the client for as long as it is connected."""
        for text in texts:
            self._publish_event(text, is_result=is_result)
        if self._sends_events:
            try:
                for text in texts:
                    await self._websocket.send_text(text)
            except WebSocketDisconnect, RuntimeError:  # Audio that has arrived is still diarized.
                self._sends_events = False

    async def deliver_last_events(self, texts: list[str], *, is_result: bool = False) -> None:
        """Like `deliver_events`, after `timeout` has been left: it has its own."""
        try:
            async with asyncio.timeout(min(self._config.idle_timeout, 5)):
                await self.deliver_events(texts, is_result=is_result)
        except TimeoutError:
            self._sends_events = False

    def _publish_event(self, text: str, *, is_result: bool = False) -> None:
        tagged_text = f'{{"recording":{json.dumps(self._recording)},{text[1:]}'
        self._hub.publish_event(self._recording, tagged_text, is_result=is_result)
