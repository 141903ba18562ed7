"""Checks that an output path does not destroy an input, a recording or a read-only file."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from duologue.core.errors import InputError, Option

_RECORDING_SUFFIX = re.compile(
    r"\.(wav\d*|w64|flac|sph|au|aif[fc]?|caf|mp[34]|og[ga]|opus|spx|m4[abv]|asf|rf64|aac|3gp|amr|wm[av]|webm"
    r"|mk[av]|mov|avi|raw|pcm|m?ulaw|ulw?|mu|alaw|alw?|sli?n\d*|gsm|vox|g72[29])",
    re.IGNORECASE,
)
_RECORDING_HEADER = re.compile(
    rb"RIF[FX]....(WAVE|AVI )|RF64|fLaC|OggS\0|NIST_1A|ID3[\2-\4]|\.snd\0|FORM....AIF|caff\0"
    rb"|#!AMR|\0...ftyp|\x1a\x45\xdf\xa3",
    re.DOTALL,
)
_FORCE_HINT = t"choose another output file, or use {Option('force')}"


def validate_output_path(
    path: str | os.PathLike[str],
    *,
    inputs: Iterable[object] = (),
    force: bool = False,
    is_own_output: Callable[[Path], bool] | None = None,
) -> None:
    """Check that `path` may be replaced. Call this before any long computation.

    Args:
        path: The output file, which need not exist.
        inputs: The job's inputs: paths, `-` for standard input, or open files. Other values are
            ignored, so option values can be passed as they are.
        force: Allow replacing a recording or a read-only file. An input is never replaced.
        is_own_output: Tests whether an existing recording is an earlier output of the same job.

    Raises:
        InputError: `path` must not be replaced, or is a directory.
    """
    status = _get_status(path)
    if status is None:
        return
    if stat.S_ISDIR(status.st_mode):
        raise InputError("is a directory", path=path, hint="give the name of a file to write")
    if not stat.S_ISREG(status.st_mode):
        return
    for value in inputs:
        input_status = _get_status(0 if isinstance(value, str) and value == "-" else _locate(value))
        if input_status and os.path.samestat(status, input_status):
            raise InputError("is an input too", path=path, hint="choose another output file")
    if force:
        return
    validate_writable(path)
    if status.st_size and is_recording(path) and not (is_own_output and is_own_output(Path(path))):
        raise InputError("exists and is a recording", path=path, hint=_FORCE_HINT)


def validate_writable(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` if `path` exists and is read-only. A rename would ignore its mode."""
    status = _get_status(path)
    # The mode is tested too because `os.access` permits everything to the superuser.
    if status and not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError("is read-only", path=path, hint=_FORCE_HINT)


def is_recording(path: str | os.PathLike[str]) -> bool:
    """Return whether the suffix or the first bytes of `path` are those of audio or video."""
    if _RECORDING_SUFFIX.fullmatch(Path(path).suffix):
        return True
    try:
        with Path(path).open("rb") as file:
            return bool(_RECORDING_HEADER.match(file.read(16)))
    except OSError:
        return False


def _locate(value: object) -> str | os.PathLike[str] | int | None:
    """Return the path or the file descriptor of an input, if it has one."""
    if isinstance(value, str | os.PathLike):
        return value
    try:
        return value.fileno()  # type: ignore[attr-defined]
    except AttributeError, OSError, ValueError:
        return None


def _get_status(file: str | os.PathLike[str] | int | None) -> os.stat_result | None:
    try:
        return None if file is None else os.stat(file)  # noqa: PTH116 (also takes a descriptor)
    except OSError, ValueError:
        return None
