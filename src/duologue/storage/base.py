"""The interface of a storage backend, and its errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

from duologue.core.errors import DuologueError, InputError
from duologue.storage.locations import redact_url


class FatalStorageError(DuologueError):
    """A failure that every later write would repeat, such as a full disk."""


class AccessDeniedError(InputError):
    """The store rejected the credentials."""


class StorageTimeoutError(InputError):
    """A request still failed when its retries timed out."""


class FileInfo(NamedTuple):
    """A file's location, and a string that changes with its content (None if there is none)."""

    location: str
    signature: str | None

    def __repr__(self) -> str:
        return f"FileInfo({redact_url(self.location)!r})"


class DirectoryEntry(NamedTuple):
    """A file below a directory. `relative_path` uses `/` on every platform."""

    relative_path: str
    file: FileInfo


class Store(ABC):
    """Read access to files. Methods raise `InputError` unless they document otherwise."""

    @abstractmethod
    def stat_file(self, location: str) -> FileInfo:
        """Return the file's signature. Never raises: errors are reported by `fetch_file`."""

    @abstractmethod
    def fetch_file(self, location: str) -> AbstractContextManager[str]:
        """Return a context in which the file is available at a local path."""


class DirectoryStore(Store):
    """A store that can also list directories and write files."""

    @abstractmethod
    def is_directory(self, location: str) -> bool: ...

    @abstractmethod
    def walk_files(
        self,
        directory: str,
        is_selected: Callable[[str], bool],
        on_error: Callable[[InputError], None],
    ) -> Iterator[DirectoryEntry]:
        """Yield the non-hidden files below `directory` whose relative path `is_selected`."""

    @abstractmethod
    def list_names(self, directory: str) -> list[str]:
        """Return the names of the files in `directory`; an empty list if it does not exist."""

    @abstractmethod
    def read_file(self, location: str) -> bytes | None:
        """Return the content of a file, or None if it does not exist."""

    def read_first_line(self, location: str) -> bytes | None:
        """Return the first line of a file, or None if it does not exist."""
        content = self.read_file(location)
        return content and content.partition(b"\n")[0]

    @abstractmethod
    def get_size(self, location: str) -> int | None:
        """Return the size of a file in bytes, or None if it does not exist."""

    @abstractmethod
    def write_file(self, location: str, content: bytes | Path) -> None:
        """Atomically replace a file with `content`, or with a copy of that local file.

        Raises:
            FatalStorageError: The store is full, read-only or unreachable.
        """

    @abstractmethod
    def remove_file(self, location: str) -> None:
        """Delete a file if it exists."""

    def is_read_only(self, location: str) -> bool:
        """Return whether the file exists and is write-protected."""
        return False

    def acquire_lock(self, location: str) -> AbstractContextManager[None]:
        """Return a context that excludes other processes. Object stores have no locks."""
        return nullcontext()
