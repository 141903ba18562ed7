"""Atomic writes, directory walks, and the signatures and digests of files."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lazy_loader

from duologue.core.diagnostics import warn
from duologue.core.errors import DuologueError
from duologue.core.output_paths import validate_output_path, validate_writable

# Most scoring commands write and hash no file.
hashlib = lazy_loader.load("hashlib")
tempfile = lazy_loader.load("tempfile")

StrPath = str | os.PathLike[str]

_PRIVATE_MODE = 0o600
_COPY_BUFFER_BYTES = 1 << 20


@contextmanager
def write_atomically(
    path: StrPath, *, private: bool = False, force: bool = False
) -> Iterator[BinaryIO]:
    """Yield a seekable file that replaces `path` if the block raises no exception.

    The file has no name while it is written, so a killed process leaves nothing behind. An existing
    file keeps its mode and group, a symbolic link is followed, and missing directories are created.
    A device or a pipe, such as /dev/stdout, is written directly.

    Args:
        path: The output file.
        private: Restrict the file to its owner, and flush it to the disk.
        force: Replace a read-only file.

    Raises:
        DuologueError: `path` is read-only, or writing failed; `__cause__` is then the `OSError`.
    """
    try:
        if Path(path).is_char_device() or Path(path).is_fifo():
            with Path(path).open("wb") as stream:
                yield stream
            return
        if not force:
            validate_writable(path)
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with _open_unnamed_file(target.parent, private=private) as file:
            yield file
            file.flush()
            _publish_file(file, target, private=private)
    except OSError as error:
        raise DuologueError(
            f"cannot write it ({error.strerror or error})",
            path=path,
            hint="check the directory's permissions and free space",
        ) from error


def _open_unnamed_file(directory: Path, *, private: bool) -> BinaryIO:
    """Prefer Linux's O_TMPFILE, which `_publish_file` can name without copying."""
    try:
        flags = os.O_TMPFILE | os.O_RDWR
        return os.fdopen(os.open(directory, flags, _PRIVATE_MODE if private else 0o666), "r+b")
    except AttributeError, OSError:
        return tempfile.TemporaryFile(dir=directory)


def _publish_file(file: BinaryIO, target: Path, *, private: bool) -> None:
    """Give the unnamed, complete `file` the name `target`."""
    prefix = f".duologue-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}-"
    temporary_path = target.with_name(f"{prefix}{os.urandom(6).hex()}.part")
    status = target.stat() if target.exists() else None
    mode = _PRIVATE_MODE if private else status and stat.S_IMODE(status.st_mode)
    if private:
        # A process killed between the two steps below has left personal data. Writers of a
        # private file hold its lock, so no such file is in use.
        for stale_path in target.parent.glob(f"{prefix}*.part"):
            stale_path.unlink(missing_ok=True)
    try:
        _link_or_copy(file, temporary_path, mode, synchronize=private)
        if status and status.st_gid != temporary_path.stat().st_gid:
            with suppress(OSError):  # Only a member of the group may assign it.
                os.chown(temporary_path, -1, status.st_gid)
        temporary_path.replace(target)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def _link_or_copy(file: BinaryIO, path: Path, mode: int | None, *, synchronize: bool) -> None:
    """Create `path` with the content of `file`, and with `mode` unless that is None."""

    def finalize(descriptor: int) -> None:
        if mode is not None:
            with suppress(PermissionError):  # Some file systems, such as FAT, have no modes.
                os.chmod(descriptor, mode)
        if synchronize:
            os.fsync(descriptor)

    finalize(file.fileno())
    try:
        os.link(f"/proc/self/fd/{file.fileno()}", path, follow_symlinks=True)
    except OSError, NotImplementedError:
        creation_mode = 0o666 if mode is None else mode
        with open(path, "xb", opener=partial(os.open, mode=creation_mode)) as copy:
            file.seek(0)
            copy.writelines(iter(partial(file.read, _COPY_BUFFER_BYTES), b""))
            copy.flush()
            finalize(copy.fileno())


def write_text(
    path: StrPath, text: str, *, inputs: Iterable[object] = (), force: bool = False
) -> None:
    """Write `text` atomically as UTF-8. See `validate_output_path` for `inputs` and `force`."""
    validate_output_path(path, inputs=inputs, force=force)
    with write_atomically(path, force=True) as file:
        file.write(text.encode("utf-8", "surrogateescape"))


def is_directory(path: StrPath) -> bool:
    """Return whether `path` is a directory; False if it is invalid or inaccessible."""
    return Path(path).is_dir()


class StatSignature(NamedTuple):
    """Changes whenever a file does. `ctime_ns` reveals a copy that preserved size and mtime."""

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def get_stat_signature(path: StrPath) -> StatSignature | None:
    """Return the signature of a regular file, or None for `-`, a pipe or a missing file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (called once per file of a large batch)
    except OSError, ValueError:
        return None
    if path == "-" or not stat.S_ISREG(status.st_mode):
        return None
    return StatSignature(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class WalkedFile(NamedTuple):
    """A file found by `walk_files`. `relative_path` uses `/` on every platform."""

    path: str
    relative_path: str


def _warn_unlistable(directory: str, error: OSError) -> None:
    cause = f"cannot list the directory ({error.strerror})"
    warn(cause, code="unlistable_directory", path=directory, hint="check its permissions")


def walk_files(
    directory: StrPath, on_error: Callable[[str, OSError], None] = _warn_unlistable
) -> Iterator[WalkedFile]:
    """Yield every entry below `directory` that is neither hidden nor a directory.

    Entries of one directory are sorted by name. Symbolic links to directories are followed last,
    and each real directory is visited once, so cycles end and real paths take precedence.

    Args:
        directory: The root of the search.
        on_error: Called with the path and the error of a directory that cannot be listed.
    """
    visited = set(Path(directory).resolve().parents)
    pending = deque([(os.fspath(directory), "")])
    while pending:
        current_path, prefix = pending.popleft()
        if (real_path := Path(current_path).resolve()) in visited:
            continue
        visited.add(real_path)
        try:
            with os.scandir(current_path) as scan:
                entries = sorted(scan, key=attrgetter("name"))
        except OSError as error:
            on_error(current_path, error)
            continue
        for entry in entries:
            if entry.name.startswith("."):
                continue
            # `DirEntry.is_dir` raises for a link that loops or whose target is inaccessible.
            if is_directory(entry.path) if entry.is_symlink() else entry.is_dir():
                enqueue = pending.append if entry.is_symlink() else pending.appendleft
                enqueue((entry.path, f"{prefix}{entry.name}/"))
            else:
                yield WalkedFile(entry.path, prefix + entry.name)


def find_files(directory: StrPath, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the sorted paths from `walk_files` that end in one of the lowercase `suffixes`."""
    paths = (file.path for file in walk_files(directory))
    return sorted(Path(path) for path in paths if path.lower().endswith(suffixes))


def compute_file_digest(path: StrPath) -> str | None:
    """Return the SHA-256 of a file, or None for a pipe, which can be read only once."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
