"""Delimited tables: reading what spreadsheets save, and writing CSV that runs no formula."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_HEADER_CHARACTERS = 100_000


class TableRow(NamedTuple):
    """A row's last line number, and its stripped cells, padded to the length of the header."""

    line: int
    cells: list[str]


class Table(NamedTuple):
    """The stripped column headings, and an iterator over the rows."""

    header: list[str]
    rows: Iterator[TableRow]


def normalize_heading(heading: str) -> str:
    """Return `heading` in snake_case, so that `Agent Name` matches `agent_name`."""
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def parse_table(
    text: str, path: StrPath, is_header: Callable[[list[str]], bool], *, plain_tsv: bool = False
) -> Table | None:
    """Parse a table whose delimiter is one of `DELIMITERS`.

    Title lines above the header, empty rows and repetitions of the header are skipped.

    Args:
        text: The content of the file, from `read_text`.
        path: The file's name in error messages.
        is_header: Tests a line's normalized cells. The first line and delimiter to pass are used.
        plain_tsv: Treat quotes in a tab-separated table as text, unless its header has quotes.

    Returns:
        The table, or None if none of the first `MAX_TITLE_LINES` lines is a header.

    Raises:
        InputError: From iterating over the rows, if the quoting is malformed.
    """
    stream = io.StringIO(text)
    for line_number, line in enumerate(islice(stream, MAX_TITLE_LINES), 1):
        for delimiter in DELIMITERS:
            prefix = line[:MAX_HEADER_CHARACTERS]
            cells = next(csv.reader([prefix], delimiter=delimiter, skipinitialspace=True))
            if is_header([normalize_heading(cell) for cell in cells]):
                header = [cell.strip() for cell in cells]
                is_quoted = not (plain_tsv and delimiter == "\t" and '"' not in line)
                rows = _parse_rows(stream, path, header, line_number, delimiter, is_quoted)
                return Table(header, rows)
    return None


def _parse_rows(
    lines: Iterable[str],
    path: StrPath,
    header: list[str],
    header_line: int,
    delimiter: str,
    is_quoted: bool,
) -> Iterator[TableRow]:
    # Without `strict`, an unclosed quote would silently consume the following rows.
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
    )
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and cells != header:
                padding = [""] * (len(header) - len(cells))
                yield TableRow(header_line + reader.line_num, cells + padding)
    except csv.Error as error:
        raise InputError(
            f"is not CSV ({error})",
            path=path,
            line=header_line + reader.line_num,
            hint="close every quote just before a separator, or save it again as CSV",
        ) from None


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Return a CSV document. None becomes an empty cell; negative numbers are not escaped."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(escape_formula, header))
    writer.writerows(map(escape_formula, row) for row in rows)
    return text.getvalue()
