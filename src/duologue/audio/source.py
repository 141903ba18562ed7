"""`open_audio`: a `Recording` from a path, a file object, an array or two legs."""

import hashlib
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from duologue.audio.arrays import open_array
from duologue.audio.decoders.selection import select_decoder
from duologue.audio.file_names import Legs, derive_call_name
from duologue.audio.legs import join_legs
from duologue.audio.raw_format import RawFormat
from duologue.audio.recording import AudioLimitError, Recording, build_read_error
from duologue.audio.reopening import Opener, create_opener
from duologue.core.diagnostics import collect_warnings
from duologue.core.errors import InputError, UsageError
from duologue.core.files import StrPath

Source = StrPath | BinaryIO | tuple[Any, float] | Legs | Recording

MAX_PIPED_GIGABYTES = 20  # 24 hours of 16-bit stereo at 48 kHz take 17 GB.


def open_audio(source: Source, *, raw: str | None = None, name: str | None = None) -> Recording:
    """Open audio for decoding. Only the header is read here.

    Args:
        source: A path, `-` for standard input, a binary file, `(samples, rate)`, `Legs`, or a
            `Recording`, which is returned unchanged.
        raw: `ENCODING:RATE:CHANNELS` of headerless audio. A file with a header ignores it.
        name: The name of the source in messages. Its suffix is interpreted like a path's.

    Raises:
        InputError: The source is unreadable, is not audio, or exceeds a limit.
        UsageError: `raw` is malformed, or `source` has an unsupported type.
    """
    if isinstance(source, Recording):
        return source
    if isinstance(source, Legs):
        first, second = open_audio(source.first, raw=raw), open_audio(source.second, raw=raw)
        return join_legs(first, second, name or derive_call_name(first.name, second.name))
    if isinstance(source, tuple | list) and len(source) == 2:
        samples, rate = source
        return open_array(samples, rate, name or "audio")
    if isinstance(source, str) and source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError(
                "nothing is piped to standard input", path="-", hint="pipe audio in or name a file"
            )
        source, name = sys.stdin.buffer, name or "stdin"
    if isinstance(source, str | os.PathLike):
        name = name or os.fspath(source)
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        file_name = getattr(source, "name", None)
        name = name or (file_name if isinstance(file_name, str) else "audio")
    else:
        raise UsageError(
            f"cannot read audio from {type(source).__name__}",
            hint="pass a path, a file opened in binary mode, or (samples, rate)",
        )
    return _open_file(cast(StrPath | BinaryIO, source), name, raw)


def _open_file(source: StrPath | BinaryIO, name: str, raw: str | None) -> Recording:
    raw_format = RawFormat.parse(raw) if raw else None

    def validate_spool(spool_opener: Opener, size: int) -> None:
        if size > MAX_PIPED_GIGABYTES * 10**9:
            raise AudioLimitError(
                f"exceeds the limit of {MAX_PIPED_GIGABYTES} GB for a pipe",
                path=name,
                hint="use a file",
            )
        try:
            with collect_warnings():
                Recording(name, select_decoder(spool_opener, name, raw_format), digest=str)
        except AudioLimitError:
            raise
        except InputError:  # An M4A cannot be opened until its index, at the end, has arrived.
            pass

    def compute_digest() -> str:
        try:
            with opener() as file:
                return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
        except OSError as error:
            raise build_read_error(name, error) from error

    try:
        opener = create_opener(source, validate_spool)
        decoder = select_decoder(opener, name, raw_format)
    except OSError as error:
        raise build_read_error(name, error) from error
    return Recording(name, decoder, compute_digest, _find_paths(source), raw)


def _find_paths(source: StrPath | BinaryIO) -> tuple[Path, ...]:
    """Return the absolute path of `source`, if it is a regular file that can be opened again."""
    if isinstance(source, str | os.PathLike):
        return (Path(source).absolute(),) if Path(source).is_file() else ()
    # A wrapper such as GzipFile has the name and descriptor of a file with other content.
    file = getattr(source, "raw", source)
    if isinstance(file, io.FileIO) and isinstance(file.name, str | os.PathLike):
        with suppress(OSError):
            if os.path.samestat(os.fstat(file.fileno()), Path(file.name).stat()):
                return _find_paths(file.name)
    return ()
