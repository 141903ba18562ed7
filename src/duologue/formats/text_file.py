"""Reading text files, and parsing the fields that the text formats share."""

import os
import re
from collections.abc import Iterator

from duologue.core.errors import InputError
from duologue.core.files import StrPath

UTF8 = "utf-8-sig"
RAW_BYTES_ENCODING = "ascii"  # Other bytes become surrogates, so text compares as in sclite.
MAX_TEXT_BYTES = 1 << 30
MAX_NESTING_DEPTH = 30  # Of alternations.
MAX_TIME_SECONDS = 1e10  # Large enough for Unix timestamps.


def read_text(path: StrPath, encoding: str = UTF8) -> str:
    """Return a text file, or standard input for `-`, without BOMs and with `\\n` line endings.

    Raises:
        InputError: The file is unreadable, binary, in another encoding, or over `MAX_TEXT_BYTES`.
    """
    file = 0 if os.fspath(path) == "-" else path
    errors = "surrogateescape" if encoding == RAW_BYTES_ENCODING else "strict"
    try:
        with open(file, encoding=encoding, errors=errors, closefd=file != 0) as stream:
            if os.fstat(stream.fileno()).st_size > MAX_TEXT_BYTES:
                raise InputError("larger than 1 GB", path=path, hint="split it")
            text = stream.read(1 << 16)
            if "\0" not in text:  # Audio and devices are rejected without being read to the end.
                text += stream.read()
    except OSError as error:
        raise InputError(
            f"cannot read it ({error.strerror or error})",
            path=path,
            hint="check the name and permissions",
        ) from error
    except UnicodeError as error:
        name = encoding.removesuffix("-sig").upper()
        hint = f"save it with the {name} encoding"
        raise InputError(f"not {name} text", path=path, hint=hint) from error
    if "\0" in text:
        raise InputError(
            "holds NUL bytes, so is binary or UTF-16", path=path, hint="save it as UTF-8 text"
        )
    bom = "\udcef\udcbb\udcbf" if encoding == RAW_BYTES_ENCODING else "\ufeff"
    return text.removeprefix(bom).replace("\n" + bom, "\n")  # `cat` leaves BOMs on later lines.


def enumerate_lines(text: str, comments: str | tuple[str, ...] = ";;") -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and stripped text of each line that is not blank or a comment."""
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith(comments):
            yield line_number, line


def parse_seconds(field: str, field_name: str, path: StrPath, line: int) -> float:
    """Parse a time or duration, raising `InputError` unless it is 0 to `MAX_TIME_SECONDS`."""
    try:
        if 0 <= (seconds := float(field)) <= MAX_TIME_SECONDS:
            return seconds
    except ValueError:
        pass
    raise InputError(
        f"the {field_name} is {field[:40]!r}",
        path=path,
        line=line,
        hint="write seconds, 0 or more, such as 12.5",
    )


def parse_interval(start: str, end: str, path: StrPath, line: int) -> tuple[float, float]:
    """Parse a start and an end time, raising `InputError` if they are invalid or reversed."""
    start_time = parse_seconds(start, "start", path, line)
    end_time = parse_seconds(end, "end", path, line)
    if end_time < start_time:
        raise InputError(
            f"the end {end} is before the start {start}",
            path=path,
            line=line,
            hint="give an end time, not a duration",
        )
    return start_time, end_time


def escape_field(name: str) -> str:
    """Return `name` as one field of a whitespace-separated line, which cannot start a comment."""
    return re.sub(r"\s|^;(?=;)", "_", name) or "_"
