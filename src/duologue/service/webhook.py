"""Posting stream events to the operator's URL, in order and in batches."""

import hmac
import logging
import queue
import threading
import time
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError

from prometheus_client import Counter
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from duologue.service.logs import log_event

SIGNATURE_HEADER = "X-Duologue-Signature"
RETRY_TIMEOUT_SECONDS = 60.0
_REQUEST_TIMEOUT_SECONDS = 10.0
_BATCH_INTERVAL_SECONDS = 0.05
_MAX_BATCH_BYTES = 2**19
# Past the first backlog limit only results are queued: a result supersedes the other events.
_MAX_EVENT_BACKLOG_BYTES, _MAX_RESULT_BACKLOG_BYTES = 16 * 2**20, 128 * 2**20


class _RedirectRefuser(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with an empty GET, and the events would be lost silently."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Webhook:
    """A thread that posts `{"events": [...]}` to `url`, signed with `secret` if there is one."""

    def __init__(self, url: str, secret: str | None, dropped_events: Counter) -> None:
        self._url = url
        self._secret = secret
        self._dropped_events = dropped_events
        self._opener = urllib.request.build_opener(_RedirectRefuser)
        self._queue: queue.Queue[str] = queue.Queue()
        self._queued_size = self._sent_size = 0  # Each is written by one thread only.
        self._thread = threading.Thread(target=self._deliver_batches, daemon=True)
        self._thread.start()

    def put_event(self, text: str, *, is_result: bool) -> None:
        """Queue a JSON event, or drop it if the backlog is full."""
        limit = _MAX_RESULT_BACKLOG_BYTES if is_result else _MAX_EVENT_BACKLOG_BYTES
        if self._queued_size - self._sent_size > limit:
            self._dropped_events.inc()
            return
        self._queued_size += len(text)
        self._queue.put(text)

    def close(self) -> None:
        """Wait for the queued events to be delivered, for at most one request's timeout."""
        self._queue.shutdown()
        self._thread.join(_REQUEST_TIMEOUT_SECONDS)
        if self._thread.is_alive():
            log_event("webhook_abandoned", logging.ERROR, bytes=self._queued_size - self._sent_size)

    def _deliver_batches(self) -> None:
        retrying = Retrying(
            retry=retry_if_exception(_is_transient_error),
            stop=stop_after_delay(RETRY_TIMEOUT_SECONDS),
            wait=wait_exponential(0.1, max=5),
            reraise=True,
        )
        while batch := self._take_batch():
            try:
                retrying(self._post_body, f'{{"events":[{",".join(batch)}]}}'.encode())
            except (OSError, HTTPException, ValueError) as error:
                self._dropped_events.inc(len(batch))
                cause = error.code if isinstance(error, HTTPError) else type(error).__name__
                log_event("webhook_failed", logging.ERROR, cause=cause, events=len(batch))
            self._sent_size += sum(map(len, batch))

    def _take_batch(self) -> list[str]:
        try:
            batch = [self._queue.get()]
        except queue.ShutDown:
            return []
        time.sleep(_BATCH_INTERVAL_SECONDS)
        size = len(batch[0])
        while size < _MAX_BATCH_BYTES and not self._queue.empty():
            batch.append(self._queue.get())
            size += len(batch[-1])
        return batch

    def _post_body(self, body: bytes) -> None:
        headers = {"Content-Type": "application/json"}
        if self._secret:
            digest = hmac.digest(self._secret.encode(), body, "sha256")
            headers[SIGNATURE_HEADER] = f"sha256={digest.hex()}"
        request = urllib.request.Request(self._url, body, headers)
        self._opener.open(request, timeout=_REQUEST_TIMEOUT_SECONDS).close()


def _is_transient_error(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        error.close()
        return error.code in (408, 429) or error.code >= 500
    return isinstance(error, OSError | HTTPException)
