"""RTTM: `SPEAKER file channel start duration <NA> <NA> name <NA> <NA>`, in any order."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.types import Seconds, Turn
from duologue.formats.text_file import (
    MAX_TIME_SECONDS,
    enumerate_lines,
    escape_field,
    parse_seconds,
    read_text,
)

type ChannelKey = tuple[str, str]  # recording ID and channel

_IGNORED_TYPES = frozenset(
    {"A/P", "CB", "EDIT", "FILLER", "IP", "LEXEME", "NO_RT_METADATA", "NON-SPEECH"}
    | {"SEGMENT", "SPKR-INFO", "SU"}
)
_LINE_FORMAT = "SPEAKER file channel start duration <NA> <NA> name <NA> <NA>"
_NAME_HINT = f"write {_LINE_FORMAT}, with _ for spaces in names"


class Rttm(NamedTuple):
    """The turns and NOSCORE intervals in file order, and the line numbers of NON-LEX rows."""

    turns: dict[ChannelKey, list[Turn]]
    unscored: dict[ChannelKey, list[tuple[Seconds, Seconds]]]
    non_lexical_lines: list[int]


def read_rttm(path: StrPath) -> dict[str, list[Turn]]:
    """Return the sorted turns of each recording, with its channels merged.

    Raises:
        InputError: The file is unreadable or a line is malformed.
    """
    recordings: dict[str, list[Turn]] = defaultdict(list)
    for (recording, _), turns in read_rttm_channels(path).turns.items():
        recordings[recording] += turns
    return {recording: sorted(turns) for recording, turns in recordings.items()}


def read_rttm_channels(path: StrPath) -> Rttm:
    """Return the rows of an RTTM file by recording and channel.

    Raises:
        InputError: The file is unreadable or a line is malformed.
    """
    rttm = Rttm(defaultdict(list), defaultdict(list), [])
    turns, create_tuple = rttm.turns, tuple.__new__  # Turn's constructor takes twice as long.
    confidence_lines: dict[tuple[str, str], int] = {}
    for line_number, line in enumerate_lines(read_text(path), (";", "#")):
        fields = line.split()
        if fields[0] != "SPEAKER" and (row_type := fields[0].upper()) != "SPEAKER":
            if row_type == "NOSCORE" and len(fields) >= 5:
                interval = _parse_interval(fields, path, line_number)
                rttm.unscored[fields[1], fields[2]].append(interval)
            elif row_type == "NON-LEX":
                rttm.non_lexical_lines.append(line_number)
            elif row_type not in _IGNORED_TYPES:
                raise InputError(
                    "not an RTTM line", path=path, line=line_number, hint=f"write {_LINE_FORMAT}"
                )
            continue
        if not 8 < len(fields) <= 10 or fields[8] != "<NA>":
            _validate_fields(fields, path, line_number)
            if len(fields) > 8:
                confidence_lines.setdefault((fields[7], fields[8]), line_number)
        try:
            start = float(fields[3])
            end = start + float(fields[4])
            if not 0 <= start <= end <= MAX_TIME_SECONDS:
                raise ValueError
        except ValueError:
            start, end = _parse_interval(fields, path, line_number)
        turns[fields[1], fields[2]].append(create_tuple(Turn, (start, end, fields[7], 1.0)))
    _validate_confidences(confidence_lines, path)
    return rttm._replace(turns=dict(turns), unscored=dict(rttm.unscored))


def _validate_fields(fields: list[str], path: StrPath, line_number: int) -> None:
    """Refuse a row whose speaker name contains a space, which shifts the later fields."""
    confidence = fields[8] if len(fields) > 8 else "<NA>"
    is_number = confidence.lstrip("+-.")[:1].isdecimal()
    is_missing = confidence.strip("<>").upper() in ("NA", "N/A", "NAN", "NONE", "-", "*")
    if not 8 <= len(fields) <= 10 or not (is_number or is_missing):
        raise InputError(
            f"the {len(fields)} fields do not match the RTTM columns",
            path=path,
            line=line_number,
            hint=_NAME_HINT,
        )


def _validate_confidences(confidence_lines: dict[tuple[str, str], int], path: StrPath) -> None:
    """Refuse `Speaker 1` and `Speaker 2`, which read as one name with integer confidences."""
    if any("." in confidence for _, confidence in confidence_lines):
        return
    first_values: dict[str, str] = {}
    for (name, value), line_number in confidence_lines.items():
        if value[0].isdecimal() and (first_value := first_values.setdefault(name, value)) != value:
            raise InputError(
                f"'{name} {first_value}' and '{name} {value}' would be read as one speaker, "
                "since field 9 is a confidence from 0.0 to 1.0",
                path=path,
                line=line_number,
                hint=_NAME_HINT,
            )


def _parse_interval(fields: list[str], path: StrPath, line_number: int) -> tuple[Seconds, Seconds]:
    start = parse_seconds(fields[3], "start", path, line_number)
    return start, start + parse_seconds(fields[4], "duration", path, line_number)


def format_rttm(recording: str, turns: Iterable[Turn]) -> str:
    """Return one RTTM line per turn, on channel 1, with times in milliseconds' precision."""
    # Rounding the endpoints, not the duration, keeps adjacent turns from overlapping.
    return "".join(
        f"SPEAKER {escape_field(recording)} 1 {turn.start:.3f} "
        f"{round(turn.end, 3) - round(turn.start, 3):.3f} "
        f"<NA> <NA> {escape_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )
