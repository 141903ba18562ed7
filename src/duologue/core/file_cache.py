"""A cache of values that are loaded from files."""

import os
from collections.abc import Callable, Hashable
from functools import lru_cache
from threading import Lock
from typing import Any

from duologue.core.files import StatSignature, StrPath, get_stat_signature


class _Entry:
    """One cached value. Threads that request it during its first load wait for that load."""

    def __init__(self) -> None:
        self._lock = Lock()

    def get_value(self, load: Callable[[], Any]) -> Any:
        with self._lock:
            if not hasattr(self, "_value"):
                self._value = load()
            return self._value


class FileCache:
    """A thread-safe LRU cache whose entries expire when their file changes.

    Args:
        max_entries: The number of values to retain.
    """

    def __init__(self, max_entries: int = 8) -> None:
        self._lock = Lock()
        self._get_entry = lru_cache(max_entries)(lambda key: _Entry())

    def read[T](self, reader: Callable[[Any], T], path: StrPath) -> T:
        """Return `reader(path)`, calling it only if `path` changed since the last call."""
        signature = get_stat_signature(path)
        if signature is None:  # A pipe can be read only once; `reader` reports a missing file.
            return reader(path)
        key: tuple[Hashable, str, StatSignature] = (reader, os.fspath(path), signature)
        return self.load(key, lambda: reader(path))

    def load[T](self, key: Hashable, loader: Callable[[], T]) -> T:
        """Return the value for `key`, calling `loader` on a miss. Exceptions are not cached."""
        with self._lock:
            entry = self._get_entry(key)
        return entry.get_value(loader)
