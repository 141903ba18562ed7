"""Reopening a path, a file object or a pipe any number of times."""

import io
import os
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from duologue.core.files import StrPath

type Opener = Callable[[], BinaryIO]

_BUFFER_BYTES = 2**16
_VALIDATION_INTERVAL_BYTES = 2**23


def create_opener(source: StrPath | BinaryIO, validate: Callable[[Opener, int], None]) -> Opener:
    """Return a function that opens `source` at offset 0, with an independent position each time.

    Args:
        source: A path or a binary file. A pipe is first spooled to a temporary file.
        validate: Called periodically during spooling with an opener of the data so far and its
            size in bytes. It may raise to stop the spooling.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source).absolute()
        if path.is_fifo():
            with path.open("rb") as pipe:
                return _spool_pipe(pipe, validate)
        # Opened by descriptor, so that a decoder cannot infer a format from the file name.
        flags = os.O_RDONLY | getattr(os, "O_BINARY", 0)
        return lambda: os.fdopen(os.open(path, flags), "rb")
    return _create_cursor_opener(source) if source.seekable() else _spool_pipe(source, validate)


def _create_cursor_opener(file: BinaryIO) -> Opener:
    return lambda: io.BufferedReader(_Cursor(file), _BUFFER_BYTES)


def _spool_pipe(pipe: BinaryIO, validate: Callable[[Opener, int], None]) -> Opener:
    """Copy `pipe` to an unnamed file, which is deleted when the opener is garbage-collected."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    opener = _create_cursor_opener(spool)
    weakref.finalize(opener, spool.close)
    size, next_validation_size = 0, _BUFFER_BYTES
    while data := pipe.read(_BUFFER_BYTES):
        spool.seek(size)
        size += spool.write(data)
        if size >= next_validation_size:
            validate(opener, size)
            next_validation_size += _VALIDATION_INTERVAL_BYTES
    return opener


class _Cursor(io.RawIOBase):
    """An independent position in a shared file. Closing the cursor leaves the file open."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._file.seek(offset, whence)
        self._position = self._file.tell()
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
