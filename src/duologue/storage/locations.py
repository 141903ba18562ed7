"""Operations on locations: strings that hold a local path or a URL."""

# pathlib would collapse the two slashes of a URL.
# ruff: noqa: PTH100, PTH117, PTH119, PTH120, PTH121, PTH122

import os
import re
from urllib.parse import unquote

from duologue.core.files import StrPath

_URL_PATTERN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]+)://(?:[^/]*@)?(?P<host>[^/]*)(?P<path>.*)",
    re.IGNORECASE | re.DOTALL,
)
_DESCRIPTOR_PREFIXES = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")


def to_location(path: StrPath) -> str:
    """Return `path` as a string, without a `file://` prefix."""
    return os.fspath(path).removeprefix("file://")


def is_url(location: str) -> bool:
    return "://" in location and _URL_PATTERN.fullmatch(location) is not None


def is_http_url(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def is_stream(location: str) -> bool:
    """Return whether `location` names a file descriptor of this process."""
    return location == "-" or location.startswith(_DESCRIPTOR_PREFIXES)


def redact_url(location: str) -> str:
    """Return `location` without a URL's user and password, or an HTTP URL's query."""
    if "://" not in location or not (url := _URL_PATTERN.fullmatch(location)):
        return location
    redacted = f"{url['scheme']}://{url['host']}{url['path']}"
    return re.split("[?#]", redacted, maxsplit=1)[0] if is_http_url(location) else redacted


def make_absolute(location: str) -> str:
    return location if is_url(location) or is_stream(location) else os.path.abspath(location)


def is_absolute(location: str) -> bool:
    return is_url(location) or os.path.isabs(location)


def is_same_file(first: str, second: str) -> bool:
    try:
        return first == second or os.path.samefile(first, second)
    except OSError, ValueError:
        return False


def join_location(directory: str, name: str) -> str:
    return f"{directory.rstrip('/')}/{name}" if directory else name


def get_parent(location: str) -> str:
    return os.path.dirname(redact_url(location) if is_http_url(location) else location)


def get_file_name(location: str) -> str:
    """Return the last component of `location`, percent-decoded for HTTP; `stdin` for a stream."""
    if is_stream(location):
        return "stdin"
    name = os.path.basename(redact_url(location))
    return os.path.basename(unquote(name)) if is_http_url(location) else name


def remove_suffix(name: str) -> str:
    return os.path.splitext(name)[0]


def escape_invalid_utf8(name: str) -> str:
    """Return a file name with each byte that is not UTF-8 escaped, as in `caf\\xe9`."""
    if name.isascii():
        return name
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
