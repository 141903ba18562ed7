"""The day on which a call took place."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from email.utils import parsedate_to_datetime
from functools import lru_cache

from duologue.formats.delimited import normalize_heading

# In order of preference, without underscores.
DATE_HEADINGS = (
    *("date", "calldate", "day", "datetime", "starttime", "startedat", "started", "start"),
    *("timestamp", "datecreated", "createdat", "time"),
)
_YEAR_FIRST = re.compile(r"(?<![\da-f])(20\d\d|19\d\d)([-_/.]?)([01]\d)\2([0-3]\d)(?:\d{6})?(?!\d)")
_UNPADDED = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)")
_DAY_FIRST = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})(?!\d)")
_UNIX_TIME = re.compile(r"1\d{9}(\d{3}|\.\d+)?")
_TIME_OF_DAY = re.compile(r"\d\d?(:\d\d){1,2}( ?[ap]m)?", re.IGNORECASE)


def find_call_date(columns: Mapping[str, str], name: str, mtime: float | None) -> date | None:
    """Return the date in a call-list column, else the one in `name`, else that of `mtime`.

    A date column in an ambiguous format, such as `01/02/2027`, gives None instead of a guess.
    """
    cells = [columns[heading].strip() for heading in _select_date_headings(tuple(columns))]
    cell = next((cell for cell in cells if cell and not _TIME_OF_DAY.fullmatch(cell)), None)
    day = (cell and _parse_date(cell)) or _search_date(name)
    return day or (None if cell or mtime is None else date.fromtimestamp(mtime))


@lru_cache(maxsize=64)
def _select_date_headings(headings: tuple[str, ...]) -> list[str]:
    by_key = {normalize_heading(heading).replace("_", ""): heading for heading in headings}
    return [by_key[key] for key in DATE_HEADINGS if key in by_key]


def _search_date(text: str) -> date | None:
    for match in _YEAR_FIRST.finditer(text):
        with suppress(ValueError):
            return date(*map(int, match.group(1, 3, 4)))
    return None


def _parse_date(cell: str) -> date | None:
    with suppress(ValueError):
        if match := _UNPADDED.match(cell):
            return date(*map(int, match.groups()))
        if match := _DAY_FIRST.match(cell):
            return date(*map(int, match.group(3, 2, 1)))
        if _UNIX_TIME.fullmatch(cell):
            return date.fromtimestamp(int(cell[:10]))
        return _search_date(cell) or parsedate_to_datetime(cell).date()
    return None
