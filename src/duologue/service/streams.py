"""The WebSocket endpoints: raw audio, Twilio Media Streams, and subscriptions to their events."""

import asyncio
import json
import logging
import os
import sys
import uuid
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from duologue.core.diagnostics import collect_warnings
from duologue.core.errors import DuologueError
from duologue.pipeline.diarizer import Diarizer
from duologue.pipeline.options import DEFAULT_LATENCY_SECONDS
from duologue.pipeline.stream import Stream
from duologue.service import twilio
from duologue.service.admission import ConcurrencyLimit
from duologue.service.config import BACKGROUND_NICENESS, ServiceConfig
from duologue.service.errors import ServiceError
from duologue.service.events import EventHub
from duologue.service.live_session import CloseCode, LiveSession, StreamEndError, close_websocket
from duologue.service.logs import describe_exception, log_event
from duologue.service.metrics import Metrics
from duologue.service.request_options import (
    STREAM_OPTIONS,
    merge_options,
    parse_options,
    parse_value,
    remove_word_options,
    sanitize_name,
)
from duologue.service.webhook import Webhook

DEFAULT_RAW_FORMAT = "s16le:8000:1"
MAX_LATENCY_SECONDS = 60
_STREAM_PARAMETERS = (*STREAM_OPTIONS, "latency", "recording")
_END_MESSAGE = '{"type":"end"}'


class StreamService:
    """Runs live calls on the event loop; only their final results are computed in threads."""

    def __init__(self, config: ServiceConfig, metrics: Metrics) -> None:
        self._config = remove_word_options(config)
        self._metrics = metrics
        self._diarizer = Diarizer(**self._config.options)
        self._webhook = None
        if config.webhook:
            self._webhook = Webhook(config.webhook, config.webhook_secret, metrics.dropped_events)
        self._hub = EventHub(self._webhook)
        self._sessions: set[LiveSession] = set()
        # With one thread, a long call would delay every other result.
        self._result_executor = ThreadPoolExecutor(2, initializer=_lower_thread_priority)
        self._stream_limit = ConcurrencyLimit("streams", config.max_streams, metrics.active_streams)
        self._subscriber_limit = ConcurrencyLimit(
            "subscribers", config.max_streams, metrics.active_subscribers
        )

    async def serve_raw_stream(self, websocket: WebSocket) -> None:
        """Take binary audio, and send the events back as text."""
        with self._stream_limit.acquire_slot():
            stream, recording = self._open_stream(websocket.query_params)
            with stream:
                await websocket.accept()
                session = LiveSession(websocket, self._config, self._hub, sends_events=True)
                session.start_stream(stream, recording, source="stream")
                await self._run_session(websocket, session, _read_raw_audio)

    async def serve_twilio_stream(self, websocket: WebSocket) -> None:
        """Take a Twilio Media Stream. Its events go only to subscribers and to the webhook."""
        token = self._config.twilio_auth_token
        if token and not twilio.has_valid_signature(websocket, token, self._config.public_url):
            message = "X-Twilio-Signature is missing or wrong; check the token and --public-url"
            raise ServiceError(403, "invalid_signature", message)
        with self._stream_limit.acquire_slot():
            await websocket.accept()
            session = LiveSession(websocket, self._config, self._hub, sends_events=False)
            await self._run_session(websocket, session, self._read_twilio_audio)

    async def serve_subscriber(self, websocket: WebSocket) -> None:
        """Send the events of all calls, or of the one that the `recording` parameter names."""
        recording = websocket.query_params.get("recording")
        with (
            self._subscriber_limit.acquire_slot(),
            self._hub.subscribe(sanitize_name(recording) if recording else None) as subscription,
        ):
            await websocket.accept()
            disconnect_task = asyncio.create_task(_wait_for_disconnect(websocket))
            disconnect_task.add_done_callback(lambda _: subscription.close())
            try:
                while text := await subscription.get_event():
                    async with asyncio.timeout(self._config.idle_timeout):
                        await websocket.send_text(text)
            except WebSocketDisconnect, RuntimeError, TimeoutError:
                return
            finally:
                disconnect_task.cancel()
            if subscription.has_overflowed:
                await close_websocket(
                    websocket, CloseCode.LIMIT_EXCEEDED, "events were read too slowly"
                )
            else:
                await close_websocket(websocket, CloseCode.SHUTDOWN, "the server is shutting down")

    async def drain(self) -> None:
        """Refuse new streams, end the others after `drain_timeout`, and deliver their results."""
        self._stream_limit.is_closed = True
        await self._stream_limit.wait_until_idle(self._config.drain_timeout)
        while self._stream_limit.active_count:  # A stream may still be in its handshake.
            for session in self._sessions:
                session.stop()
            await self._stream_limit.wait_until_idle(0.5)
        self._subscriber_limit.is_closed = True
        self._hub.close_subscriptions()
        await self._subscriber_limit.wait_until_idle(5)
        if self._webhook:
            await asyncio.to_thread(self._webhook.close)

    def _open_stream(self, parameters: Mapping[str, str]) -> tuple[Stream, str]:
        """Return a stream for a client's parameters, and the call's id."""
        values = dict(parameters)
        recording = sanitize_name(values.pop("recording", "") or uuid.uuid4().hex)
        latency_text = values.pop("latency", "") or str(DEFAULT_LATENCY_SECONDS)
        if (latency := parse_value("latency", latency_text, float)) > MAX_LATENCY_SECONDS:
            raise ServiceError(
                400, "invalid_value", f"latency exceeds {MAX_LATENCY_SECONDS}", "latency"
            )
        requested = parse_options(values.items(), STREAM_OPTIONS)
        options = merge_options(self._config, requested)
        options["raw"] = options.get("raw") or DEFAULT_RAW_FORMAT
        try:
            stream = self._diarizer.open_stream(latency=latency, recording=recording, **options)
        except DuologueError as error:
            raise ServiceError.from_diagnostic(error) from None
        return stream, recording

    async def _read_twilio_audio(self, session: LiveSession) -> None:
        aligner = None
        while True:
            data = await session.receive_message()
            try:
                message, audio = twilio.decode_message(data), b""
                if message.event == "start":
                    if aligner or not message.start:
                        raise ValueError("there must be one start message, with a start object")
                    aligner = self._start_twilio_stream(session, message.start)
                elif message.event == "media":
                    if not (aligner and message.media):
                        raise ValueError("a media message must follow start and hold media")
                    audio = aligner.add_media(message.media)
            except ValueError as error:
                raise StreamEndError(CloseCode.INVALID_DATA, f"invalid message: {error}") from None
            if message.event == "stop":
                return
            if audio:
                await session.feed_audio(audio)

    def _start_twilio_stream(
        self, session: LiveSession, start: twilio.Start
    ) -> twilio.TrackAligner:
        aligner = twilio.TrackAligner(start.tracks)
        parameters = {"recording": start.call_sid or start.stream_sid}
        parameters |= {k: v for k, v in start.custom_parameters.items() if k in _STREAM_PARAMETERS}
        parameters["raw"] = f"ulaw:{twilio.SAMPLE_RATE}:{aligner.channel_count}"
        session.start_stream(
            *self._open_stream(parameters),
            source="twilio",
            call_sid=start.call_sid,
            stream_sid=start.stream_sid,
            parameters=start.custom_parameters,
        )
        session.flush_input = aligner.flush
        return aligner

    async def _run_session(
        self,
        websocket: WebSocket,
        session: LiveSession,
        read_audio: Callable[[LiveSession], Awaitable[None]],
    ) -> None:
        """Read the input until it ends for any reason, then deliver the result and close."""
        self._sessions.add(session)
        code, reason, duration = CloseCode.COMPLETED, "", 0.0
        try:
            with collect_warnings():
                code, reason = await self._read_input(session, read_audio)
            if session.stream:
                duration = session.stream.duration
                await self._finish_stream(session, session.stream, code, reason)
        except Exception as error:
            log_event("stream_failed", logging.ERROR, **describe_exception(error))
            code, reason = CloseCode.INTERNAL_ERROR, "the stream failed; see the server's log"
            await session.deliver_last_events([_format_error_event(code, reason, duration)])
        finally:
            self._sessions.discard(session)
            if session.stream:
                session.stream.close()
        self._metrics.streams.labels(code.name.lower()).inc()
        self._metrics.audio_seconds.labels("stream").inc(duration)
        log_event("stream", outcome=code.name.lower(), audio_seconds=round(duration, 3))
        if code != CloseCode.DISCONNECTED:
            await close_websocket(websocket, code, reason)

    async def _read_input(
        self, session: LiveSession, read_audio: Callable[[LiveSession], Awaitable[None]]
    ) -> tuple[CloseCode, str]:
        try:
            async with session.timeout:
                await read_audio(session)
        except StreamEndError as error:
            return error.code, error.reason
        except ServiceError as error:
            return CloseCode.INVALID_DATA, error.message
        except DuologueError as error:
            is_input_error = isinstance(error, ValueError)
            return CloseCode.INVALID_DATA if is_input_error else CloseCode.INTERNAL_ERROR, str(
                error
            )
        except TimeoutError:
            if session.is_stopped:
                return CloseCode.SHUTDOWN, "the server is shutting down"
            return (
                CloseCode.LIMIT_EXCEEDED,
                f"the client was idle for {self._config.idle_timeout:g} s",
            )
        return CloseCode.COMPLETED, ""

    async def _finish_stream(
        self, session: LiveSession, stream: Stream, code: CloseCode, reason: str
    ) -> None:
        events = []
        with suppress(DuologueError):  # The input may have ended with this same error.
            events += stream.feed(session.flush_input())
        texts = [event.to_json() for event in events + stream.flush()]
        if code != CloseCode.COMPLETED:
            texts.append(_format_error_event(code, reason, stream.duration))
        await session.deliver_last_events(texts)
        loop = asyncio.get_running_loop()
        result = await loop.run_in_executor(self._result_executor, _render_result, stream)
        await session.deliver_last_events([result], is_result=True)


async def _read_raw_audio(session: LiveSession) -> None:
    while True:
        message = await session.receive_message()
        if message and isinstance(message, bytes):
            await session.feed_audio(message)
        elif not message or "".join(str(message).split()) == _END_MESSAGE:
            return
        else:
            reason = 'audio must be binary; the only text message is {"type":"end"}'
            raise StreamEndError(CloseCode.INVALID_DATA, reason)


async def _wait_for_disconnect(websocket: WebSocket) -> None:
    while (await websocket.receive())["type"] != "websocket.disconnect":
        pass


def _lower_thread_priority() -> None:
    """Let live audio preempt the computation of results, which come in bursts."""
    if sys.platform == "linux":  # Elsewhere the niceness applies to the whole process.
        os.nice(BACKGROUND_NICENESS)


def _render_result(stream: Stream) -> str:
    with collect_warnings():  # They belong in the result, not in the log.
        return stream.build_result_event().to_json()


def _format_error_event(code: CloseCode, reason: str, audio_time: float) -> str:
    event = {
        "type": "error",
        "audio_time": audio_time,
        "code": code.name.lower(),
        "message": reason,
    }
    return json.dumps(event)
