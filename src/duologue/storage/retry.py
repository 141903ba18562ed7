"""Retrying requests to a remote host."""

import os
from collections.abc import Callable

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from duologue.core.errors import InputError
from duologue.storage.base import AccessDeniedError, StorageTimeoutError
from duologue.storage.locations import redact_url

RETRY_TIMEOUT_SECONDS = 60.0
# For requests whose failure is not final, and for a host that is considered down.
SHORT_RETRY_TIMEOUT_SECONDS = 1.0
MAX_CONSECUTIVE_TIMEOUTS = 3
TRANSIENT_HTTP_STATUSES = (408, 425, 429, 500, 502, 503, 504)

_get_backoff_seconds = wait_exponential(multiplier=0.2, max=5.0)


class TransientError(Exception):
    """A failed request that may succeed if repeated.

    Attributes:
        retry_after_seconds: The delay that the server asked for, or 0.
    """

    def __init__(self, description: str, retry_after_seconds: float = 0.0) -> None:
        super().__init__(description)
        self.retry_after_seconds = retry_after_seconds


class RetryPolicy:
    """Exponential backoff for the requests to one host.

    Each request has its own timeout. After `MAX_CONSECUTIVE_TIMEOUTS` the host is considered down
    and the short timeout applies until a request succeeds, so that a batch does not wait once per
    file.
    """

    def __init__(self) -> None:
        self._consecutive_timeouts = 0

    def run_request[T](self, url: str, request: Callable[[], T], *, optional: bool = False) -> T:
        """Return `request()`, repeating it while it raises `TransientError`.

        Args:
            url: The location in error messages.
            request: Makes one attempt.
            optional: The caller can continue without a response, so use the short timeout.

        Raises:
            StorageTimeoutError: The next attempt would start after the timeout.
        """
        is_down = self._consecutive_timeouts >= MAX_CONSECUTIVE_TIMEOUTS
        timeout = RETRY_TIMEOUT_SECONDS
        if optional or is_down:
            timeout = min(timeout, SHORT_RETRY_TIMEOUT_SECONDS)

        def should_stop(state: RetryCallState) -> bool:
            limit = RETRY_TIMEOUT_SECONDS if _get_retry_after(state) and not is_down else timeout
            return (state.seconds_since_start or 0.0) + state.upcoming_sleep > limit

        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            wait=lambda state: max(_get_backoff_seconds(state), _get_retry_after(state)),
            stop=should_stop,
            reraise=True,
        )
        try:
            response = retrying(request)
        except TransientError as error:
            self._consecutive_timeouts += not optional
            cause = f"the request still failed after {timeout:.0f} s of retries ({error})"
            hint = "check the address and run again"
            if error.retry_after_seconds:
                cause = f"the server is busy ({error})"
                hint = f"run again in {error.retry_after_seconds:.0f} s, as it asks"
            raise StorageTimeoutError(cause, path=redact_url(url), hint=hint) from None
        self._consecutive_timeouts = 0
        return response


def _get_retry_after(state: RetryCallState) -> float:
    return getattr(state.outcome and state.outcome.exception(), "retry_after_seconds", 0.0)


def describe_exception(error: BaseException) -> str:
    """Describe a client library's error without its message, which may quote a URL or a key."""
    number = getattr(error, "errno", None)
    return os.strerror(number) if isinstance(number, int) and number > 0 else type(error).__name__


def build_access_error(url: str) -> AccessDeniedError:
    hint = "check the store's credentials, or the URL's signature"
    return AccessDeniedError("access was denied", path=redact_url(url), hint=hint)


def build_tls_error(url: str, reason: str) -> InputError:
    return InputError(
        f"the server's TLS certificate is not trusted ({reason})",
        path=redact_url(url),
        hint="name its authority's certificate in SSL_CERT_FILE (AWS_CA_BUNDLE for S3)",
    )


def build_request_error(url: str, reason: str) -> InputError:
    return InputError(f"the request failed ({reason})", path=redact_url(url), hint="check the URL")


def build_not_found_error(url: str) -> InputError:
    return InputError("there is no such file", path=redact_url(url), hint="check the URL")
