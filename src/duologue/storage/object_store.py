"""Object stores and other file systems that fsspec implements. Needs the extra `cluster`."""

import errno
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from fsspec.core import strip_protocol

from duologue.core.errors import InputError
from duologue.storage import retry
from duologue.storage.base import (
    AccessDeniedError,
    DirectoryEntry,
    DirectoryStore,
    FatalStorageError,
    FileInfo,
    StorageTimeoutError,
)
from duologue.storage.locations import (
    escape_invalid_utf8,
    get_file_name,
    get_parent,
    join_location,
    redact_url,
)
from duologue.storage.retry import RetryPolicy, TransientError

# Exceptions are matched by class name because each fsspec backend has its own client library,
# and none of those is a dependency.
_TRANSIENT_CLASS_NAMES = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "ResponseParserError",
    "ClientConnectionError",
    "ClientPayloadError",
}
_TLS_CLASS_NAMES = {"SSLError", "ClientSSLError"}
# s3fs reports HTTP 500 and 503 with these.
_TRANSIENT_ERRNOS = (errno.EIO, errno.EBUSY, getattr(errno, "EREMOTEIO", errno.EIO))


class ObjectStore(DirectoryStore):
    """The files below `root`, a URL that consists of a scheme and a bucket or host.

    Raises:
        ImportError: The package for the scheme is not installed.
        InputError: The scheme is unknown, or the client cannot be created.
    """

    def __init__(self, root: str) -> None:
        self._retry_policy = RetryPolicy()
        try:
            self._file_system, _ = fsspec.url_to_fs(root, use_listings_cache=False)
        except ImportError:
            raise
        except ValueError:
            cause = "fsspec does not support this kind of URL"
            raise InputError(cause, path=redact_url(root), hint="check the scheme") from None
        except Exception as error:
            raise retry.build_request_error(root, retry.describe_exception(error)) from None

    def is_directory(self, location: str) -> bool:
        info = self._request(location, self._file_system.info)
        return info is not None and info.get("type") == "directory"

    def stat_file(self, location: str) -> FileInfo:
        with suppress(InputError):
            info = self._request(location, self._file_system.info, optional=True)
            return FileInfo(location, _get_signature(info or {}))
        return FileInfo(location, None)

    def walk_files(
        self,
        directory: str,
        is_selected: Callable[[str], bool],
        on_error: Callable[[InputError], None],
    ) -> Iterator[DirectoryEntry]:
        for name, info in self._list_objects(directory):
            if "/." not in f"/{name}" and is_selected(name):
                file = FileInfo(join_location(directory, name), _get_signature(info))
                yield DirectoryEntry(name, file)

    def list_names(self, directory: str) -> list[str]:
        return [name for name, _ in self._list_objects(directory) if "/" not in name]

    @contextmanager
    def fetch_file(self, location: str) -> Iterator[str]:
        def download(path: str) -> bool:
            self._file_system.get_file(path, local_path)
            return True

        # The file is downloaded because a decoder reads it more than once.
        with tempfile.TemporaryDirectory(prefix="duologue-") as directory:
            local_path = join_location(directory, get_file_name(location) or "audio")
            if not self._request(location, download):
                raise retry.build_not_found_error(location)
            yield local_path

    def read_file(self, location: str) -> bytes | None:
        return self._request_or_abort(location, self._file_system.cat_file)

    def get_size(self, location: str) -> int | None:
        return self._request_or_abort(location, self._file_system.size)

    def write_file(self, location: str, content: bytes | Path) -> None:
        file_system = self._file_system

        def upload(path: str) -> None:
            if isinstance(content, Path):
                file_system.put_file(str(content), path)
            else:
                file_system.pipe_file(path, content)

        def upload_atomically(path: str) -> bool:
            if file_system.async_impl:  # An object becomes visible only when it is complete.
                upload(path)
            else:
                directory = get_parent(path)
                temporary_path = join_location(directory, f".duologue-{os.urandom(8).hex()}.part")
                file_system.makedirs(directory, exist_ok=True)
                upload(temporary_path)
                file_system.mv(temporary_path, path)
            return True

        if not self._request_or_abort(location, upload_atomically):
            cause = "its bucket does not exist"
            raise FatalStorageError(cause, path=redact_url(location), hint="create it first")

    def remove_file(self, location: str) -> None:
        self._request_or_abort(location, self._file_system.rm_file)

    def _list_objects(self, directory: str) -> Iterator[tuple[str, dict[str, Any]]]:
        objects = self._request(directory, lambda path: self._file_system.find(path, detail=True))
        prefix = strip_protocol(directory).rstrip("/") + "/"
        for path, info in (objects or {}).items():
            if path.startswith(prefix):
                yield path.removeprefix(prefix), info

    def _request[T](
        self, location: str, operation: Callable[[str], T], *, optional: bool = False
    ) -> T | None:
        """Return `operation(path)` with retries, or None if `location` does not exist."""

        def attempt() -> T | None:
            try:
                return operation(strip_protocol(escape_invalid_utf8(location)))
            except FileNotFoundError:
                return None
            except Exception as error:
                raise _translate_exception(location, error) from None

        return self._retry_policy.run_request(location, attempt, optional=optional)

    def _request_or_abort[T](self, location: str, operation: Callable[[str], T]) -> T | None:
        """Like `_request`, for outputs: no call can complete while their store is unavailable."""
        try:
            return self._request(location, operation)
        except (StorageTimeoutError, AccessDeniedError) as error:
            raise FatalStorageError(error.cause, path=error.path, hint=error.hint) from None


def _get_signature(info: dict[str, Any]) -> str | None:
    version = info.get("ETag") or info.get("etag") or info.get("mtime")
    return f"{info.get('size')} {version}" if version else None


def _translate_exception(url: str, error: Exception) -> Exception:
    class_names = {base.__name__ for base in type(error).__mro__}
    status = getattr(error, "status", None)
    description = f"HTTP {status}" if isinstance(status, int) else retry.describe_exception(error)
    if class_names & _TLS_CLASS_NAMES:
        return retry.build_tls_error(url, "the handshake failed")
    if (
        class_names & _TRANSIENT_CLASS_NAMES
        or status in retry.TRANSIENT_HTTP_STATUSES
        or getattr(error, "errno", None) in _TRANSIENT_ERRNOS
    ):
        return TransientError(description)
    is_credential_error = "Credential" in type(error).__name__
    if isinstance(error, PermissionError) or status in (401, 403) or is_credential_error:
        return retry.build_access_error(url)
    return retry.build_request_error(url, description)
