"""Single files over HTTP and HTTPS.

This uses urllib because it sends a URL exactly as given, which a signed URL requires, and exposes
the `Last-Modified` and `Retry-After` headers.
"""

import shutil
import socket
import ssl
import string
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import HTTPException, HTTPResponse, IncompleteRead, InvalidURL
from pathlib import Path
from urllib import request as urllib_request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from duologue.core.errors import InputError
from duologue.storage import retry
from duologue.storage.base import FileInfo, StorageTimeoutError, Store
from duologue.storage.locations import get_file_name
from duologue.storage.retry import RetryPolicy, TransientError
from duologue.version import __version__

SOCKET_TIMEOUT_SECONDS = 30.0


class HttpStore(Store):
    """The URLs of one host."""

    def __init__(self) -> None:
        self._retry_policy = RetryPolicy()

    def stat_file(self, location: str) -> FileInfo:
        def request_signature(method: str, **headers: str) -> str | None:
            with _open_url(location, method, headers) as response:
                version = response.headers["ETag"] or response.headers["Last-Modified"]
                size = response.headers["Content-Range"] or response.headers["Content-Length"]
            return version and f"{(size or '').rpartition('/')[2]} {version}"

        # A URL that is signed for GET rejects HEAD; one byte is requested instead.
        for request in (
            lambda: request_signature("HEAD"),
            lambda: request_signature("GET", Range="bytes=0-0"),
        ):
            try:
                signature = self._retry_policy.run_request(location, request, optional=True)
            except StorageTimeoutError:
                break
            except InputError:
                continue
            return FileInfo(location, signature)
        return FileInfo(location, None)

    @contextmanager
    def fetch_file(self, location: str) -> Iterator[str]:
        def download() -> None:
            with _open_url(location, "GET", {}) as response, path.open("wb") as file:
                shutil.copyfileobj(response, file)
                if response.length:  # A sized read does not raise when the connection closes early.
                    raise IncompleteRead(b"", response.length)

        with tempfile.TemporaryDirectory(prefix="duologue-") as directory:
            path = Path(directory, get_file_name(location) or "audio")
            self._retry_policy.run_request(location, download)
            yield str(path)


@cache
def _get_tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


@contextmanager
def _open_url(url: str, method: str, headers: dict[str, str]) -> Iterator[HTTPResponse]:
    """Make one request. Failures, also while the body is read, are translated for `RetryPolicy`."""
    try:
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        # Only characters that cannot occur in a URL are encoded; existing escapes are unchanged.
        target = quote(url[len(f"{parts.scheme}://{parts.netloc}") :], safe=string.punctuation)
        passwords = urllib_request.HTTPPasswordMgrWithPriorAuth()  # Scoped to `origin`.
        if parts.username is not None:
            credentials = unquote(parts.username), unquote(parts.password or "")
            passwords.add_password(None, origin, *credentials, is_authenticated=True)
        opener = urllib_request.build_opener(
            urllib_request.HTTPBasicAuthHandler(passwords),
            urllib_request.HTTPSHandler(context=_get_tls_context()),
        )
        headers = {"User-Agent": f"duologue/{__version__}", **headers}
        request = urllib_request.Request(origin + target, headers=headers, method=method)
        with opener.open(request, timeout=SOCKET_TIMEOUT_SECONDS) as response:
            yield response
    except HTTPError as error:
        with error:
            raise _translate_status(url, error) from None
    except (OSError, HTTPException, ValueError) as error:
        raise _translate_exception(url, error) from None


def _translate_status(url: str, error: HTTPError) -> Exception:
    if error.code in retry.TRANSIENT_HTTP_STATUSES:
        delay = _parse_retry_after(error.headers.get("Retry-After", ""))
        return TransientError(f"HTTP {error.code}", delay)
    if error.code in (401, 403):
        return retry.build_access_error(url)
    if error.code in (404, 410):
        return retry.build_not_found_error(url)
    return retry.build_request_error(url, f"HTTP {error.code}")


def _translate_exception(url: str, error: Exception) -> Exception:
    if isinstance(error, URLError) and isinstance(error.reason, Exception):
        error = error.reason
    match error:
        case ssl.SSLCertVerificationError():
            return retry.build_tls_error(url, error.verify_message)
        case ssl.SSLEOFError():
            return TransientError("the connection was closed")
        case ssl.SSLError():
            return retry.build_request_error(url, f"TLS error {error.reason}")
        case socket.gaierror():
            return TransientError("the host name was not resolved")
        case ConnectionError() | TimeoutError() | HTTPException() if not isinstance(
            error, InvalidURL
        ):
            return TransientError(retry.describe_exception(error))
    return retry.build_request_error(url, retry.describe_exception(error))


def _parse_retry_after(value: str) -> float:
    """Return the seconds of a `Retry-After` header, which is a number or a date; 0 if invalid."""
    if value.strip().isdecimal():
        return float(value)
    with suppress(ValueError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0.0)
    return 0.0
