"""The local file system."""

# These methods run once per file of a large batch, where pathlib costs more than the system calls.
# ruff: noqa: PTH110, PTH112, PTH116, PTH123, PTH208

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from duologue.core.errors import DuologueError, InputError
from duologue.core.files import get_stat_signature, walk_files, write_atomically
from duologue.core.locking import lock_file
from duologue.storage.base import DirectoryEntry, DirectoryStore, FatalStorageError, FileInfo
from duologue.storage.locations import is_stream

_FATAL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class LocalStore(DirectoryStore):
    """Paths on this machine, and the file descriptors of this process."""

    def is_directory(self, location: str) -> bool:
        return location != "-" and os.path.isdir(location)

    def stat_file(self, location: str) -> FileInfo:
        status = None if is_stream(location) else get_stat_signature(location)
        # The inode number is omitted because it differs between mounts of a shared file system.
        return FileInfo(location, status and f"{status.size} {status.mtime_ns} {status.ctime_ns}")

    def walk_files(
        self,
        directory: str,
        is_selected: Callable[[str], bool],
        on_error: Callable[[InputError], None],
    ) -> Iterator[DirectoryEntry]:
        def report_unlistable(path: str, error: OSError) -> None:
            cause = f"cannot list the directory ({error.strerror})"
            on_error(InputError(cause, path=path, hint="check its permissions"))

        for path, relative_path in walk_files(directory, report_unlistable):
            if not is_selected(relative_path):
                continue
            file = self.stat_file(path)
            if file.signature is None and os.path.exists(path):  # Opening a FIFO would block.
                hint = "move it out of the directory"
                on_error(InputError("is not a regular file", path=path, hint=hint))
            else:
                yield DirectoryEntry(relative_path, file)

    def list_names(self, directory: str) -> list[str]:
        try:
            return os.listdir(directory)
        except FileNotFoundError, NotADirectoryError:
            return []
        except OSError as error:
            raise _build_read_error(directory, error) from error

    @contextmanager
    def fetch_file(self, location: str) -> Iterator[str]:
        """Yield `location`, and raise `InputError` on exit if the file changed meanwhile."""
        before = None if is_stream(location) else get_stat_signature(location)
        yield location
        after = before and get_stat_signature(location)
        if before and after and (before.size, before.mtime_ns) != (after.size, after.mtime_ns):
            hint = "run again once it is complete"
            raise InputError("is still being written", path=location, hint=hint)

    def read_file(self, location: str) -> bytes | None:
        try:
            with open(location, "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise _build_read_error(location, error) from error

    def read_first_line(self, location: str) -> bytes | None:
        try:
            with open(location, "rb", buffering=4096) as file:
                return file.readline()
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise _build_read_error(location, error) from error

    def get_size(self, location: str) -> int | None:
        status = get_stat_signature(location)
        return status and status.size

    def write_file(self, location: str, content: bytes | Path) -> None:
        try:
            with write_atomically(location, force=True) as file:
                if isinstance(content, Path):
                    with content.open("rb") as source:
                        shutil.copyfileobj(source, file)
                else:
                    file.write(content)
        except DuologueError as error:
            if getattr(error.__cause__, "errno", None) in _FATAL_ERRNOS:
                raise FatalStorageError(error.cause, path=location, hint=error.hint) from error
            raise

    def remove_file(self, location: str) -> None:
        try:
            Path(location).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot delete it ({error.strerror})",
                path=location,
                hint="check the directory's permissions",
            ) from error

    def is_read_only(self, location: str) -> bool:
        with suppress(OSError):
            return not os.stat(location).st_mode & stat.S_IWUSR
        return False

    @contextmanager
    def acquire_lock(self, location: str) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(lock_file(location))
            except DuologueError as error:
                raise FatalStorageError(error.cause, path=location, hint=error.hint) from error
            yield


def _build_read_error(location: str, error: OSError) -> InputError:
    hint = "check its name and permissions"
    return InputError(f"cannot read it ({error.strerror})", path=location, hint=hint)
