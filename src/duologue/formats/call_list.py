"""Call lists: CSV files from a phone system, with one row per call."""

import difflib
from collections import Counter
from typing import NamedTuple

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.delimited import TableRow, normalize_heading, parse_table
from duologue.formats.text_file import read_text

# The accepted headings of each field, in order of preference.
HEADINGS = {
    "path": ("path", "file", "filename", "file_name", "file_path", "audio", "url"),
    "id": ("id",),
    "other_leg": ("other_leg",),
    "agent_channel": ("agent_channel",),
    "first": ("first", "opens", "who_opens"),
    "agent_name": ("agent_name", "agent"),
    "direction": ("direction", "call_direction"),
}
# Channel numbers are rejected, because phone systems count from either 0 or 1.
VALUES = {
    "agent_channel": {"left": "left", "l": "left", "right": "right", "r": "right"},
    "first": {"agent": "agent", "customer": "customer", "none": "none"},
}
DIRECTIONS = {
    **dict.fromkeys(("inbound", "incoming", "in"), "inbound"),
    **dict.fromkeys(("outbound", "outgoing", "out", "outbound-api", "outbound-dial"), "outbound"),
}
_MIN_HEADING_SIMILARITY = 0.88


class CallListRow(NamedTuple):
    """One row of a call list.

    Attributes:
        line: The row's line number.
        path: The recording's path or URL, as written.
        id: The recording id, if the row gives one.
        other_leg: The path or URL of the call's second leg, if there is one.
        options: Keyword arguments of `diarize` for this call.
        columns: The cells to copy to calls.csv, by heading.
        error: Why the row is unusable; None if it is valid.
    """

    line: int
    path: str
    id: str | None
    other_leg: str | None
    options: dict[str, str]
    columns: dict[str, str]
    error: InputError | None


def read_call_list(path: StrPath, name: str | None = None) -> list[CallListRow]:
    """Read a call list. An invalid row is returned with its `error`.

    Args:
        path: The CSV file.
        name: The file's name in messages; by default `path`.

    Raises:
        InputError: The file is unreadable, is not CSV, or has no usable header.
    """
    name = name or str(path)
    table = parse_table(read_text(path), name, lambda cells: bool({*cells} & {*HEADINGS["path"]}))
    if table is None:
        hint = "add a header row that names it"
        raise InputError("has no column headed `path`", path=name, hint=hint)
    fields = _map_columns_to_fields(table.header, name)
    return [_parse_row(row, table.header, fields, name) for row in table.rows]


def _map_columns_to_fields(header: list[str], name: str) -> dict[int, str]:
    """Return the field of each column that has one, by column index."""
    headings = [normalize_heading(heading) for heading in header]
    for heading, count in Counter(headings).items():
        if heading and count > 1:
            raise InputError(f"has two columns headed `{heading}`", path=name, hint="rename one")
    fields = {}
    for field, accepted in HEADINGS.items():
        if indexes := [headings.index(heading) for heading in accepted if heading in headings]:
            fields[indexes[0]] = field
        elif similar := difflib.get_close_matches(field, headings, 1, _MIN_HEADING_SIMILARITY):
            warn(
                f"the column `{similar[0]}` is only copied",
                code="unused_column",
                path=name,
                hint=f"rename it to `{field}` to use it",
            )
    return fields


def _parse_row(row: TableRow, header: list[str], fields: dict[int, str], name: str) -> CallListRow:
    def build_error(cause: str, hint: str) -> InputError:
        return InputError(cause, path=name, line=row.line, hint=hint)

    values = {field: row.cells[index] for index, field in fields.items() if row.cells[index]}
    error = None if "path" in values else build_error("has no path", "fill it in or delete the row")
    for field, choices in VALUES.items():
        if (value := values.get(field, "").lower()) in choices:
            values[field] = choices[value]
        elif value:
            hint = f"write {' or '.join(dict.fromkeys(choices.values()))}"
            error = build_error(f"{field} is {values[field][:40]!r}", hint)
    # Phone systems also write directions such as `internal`, which imply no roles.
    if direction := DIRECTIONS.get(values.pop("direction", "").lower()):
        values["direction"] = direction
    if any(row.cells[len(header) :]):
        error = build_error("has more cells than the header", "quote cells that hold a separator")
    columns = {
        heading or f"column_{index + 1}": row.cells[index]
        for index, heading in enumerate(header)
        if fields.get(index) in (None, "direction") and (heading or row.cells[index])
    }
    path, call_id = values.pop("path", ""), values.pop("id", None)
    other_leg = values.pop("other_leg", None)
    return CallListRow(row.line, path, call_id, other_leg, values, columns, error)
