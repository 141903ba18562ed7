"""Inter-process file locks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import lazy_loader

from duologue.core.errors import DuologueError
from duologue.core.files import StrPath

filelock = lazy_loader.load("filelock")  # It imports asyncio, and most commands take no lock.

_POLL_SECONDS = 0.002  # About as long as a batch worker holds a lock.


@contextmanager
def lock_file(lock_path: StrPath) -> Iterator[None]:
    """Hold an exclusive lock on `lock_path`, waiting for other threads and processes.

    The file and its directory are created if needed. The operating system releases the lock if
    the process is killed.

    Raises:
        DuologueError: The lock file cannot be created; `__cause__` is the `OSError`.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(lock_path, poll_interval=_POLL_SECONDS))
        except OSError as error:
            raise DuologueError(
                f"cannot create the lock file ({error.strerror or error})",
                path=lock_path,
                hint="check the directory's permissions and free space",
            ) from error
        yield
