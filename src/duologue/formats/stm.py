"""STM: one `file channel speaker start end [<labels>] words` per line."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.types import Seconds
from duologue.formats.text_file import (
    UTF8,
    enumerate_lines,
    escape_field,
    parse_interval,
    read_text,
)
from duologue.formats.word_escapes import escape_braces, escape_word


class StmSegment(NamedTuple):
    """One STM line. `labels` is the field as written, such as `<O,F>`, or empty."""

    recording: str
    channel: str
    speaker: str
    start: Seconds
    end: Seconds
    text: str
    labels: str = ""
    line: int = 0


class LabelDefinition(NamedTuple):
    """A `;; LABEL` or `;; CATEGORY` line. A label belongs to the preceding category."""

    kind: str
    id: str
    title: str
    description: str


class Stm(NamedTuple):
    segments: list[StmSegment]
    definitions: list[LabelDefinition]


def read_stm(path: StrPath, encoding: str = UTF8) -> Stm:
    """Read an STM file; see `parse_stm`."""
    return parse_stm(read_text(path, encoding), path)


def parse_stm(content: str, path: StrPath) -> Stm:
    """Return the segments and label definitions in file order.

    Raises:
        InputError: A line is malformed; `path` names the file in the message.
    """
    stm = Stm([], [])
    for line_number, line in enumerate_lines(content, ()):
        if line.startswith(";;"):
            if match := re.match(r";;\s*(LABEL|CATEGORY)" + r'\s+"([^"]*)"' * 3, line):
                stm.definitions.append(LabelDefinition(*match.groups()))
            continue
        fields = line.split(None, 5)
        if len(fields) < 5:
            raise InputError(
                "not an STM line",
                path=path,
                line=line_number,
                hint="write file channel speaker start end words",
            )
        start, end = parse_interval(fields[3], fields[4], path, line_number)
        labels, text = "", "".join(fields[5:])
        if text.startswith("<") and (first_word := text.split(None, 1)[0]).endswith(">"):
            labels, text = first_word, text[len(first_word) :].lstrip()
        stm.segments.append(
            StmSegment(fields[0], fields[1], fields[2], start, end, text, labels, line_number)
        )
    return stm


def is_ignored(segment: StmSegment) -> bool:
    """Return whether the text has IGNORE_TIME_SEGMENT_IN_SCORING, with or without underscores."""
    return _has_ignore_marker(segment.text)


def _has_ignore_marker(text: str) -> bool:
    return "ignoretimesegmentinscoring" in text.lower().replace("_", "")


def format_stm(segments: Iterable[StmSegment]) -> str:
    """Return one STM line per segment. The text is literal, so any markup in it is escaped."""
    lines = []
    for segment in segments:
        words = list(map(_escape_stm_word, segment.text.split()))
        # A first word such as <unk> would be read back as the labels.
        labels = segment.labels or ("<>" if words and words[0].startswith("<") else "")
        fields = [
            *map(escape_field, (segment.recording, segment.channel, segment.speaker)),
            f"{segment.start:.3f}",
            f"{segment.end:.3f}",
            labels,
        ]
        lines.append(" ".join(filter(None, fields + words)) + "\n")
    return "".join(lines)


def _escape_stm_word(word: str) -> str:
    word = escape_braces(escape_word(word))
    return re.sub("[gG]", r"\\\g<0>", word) if _has_ignore_marker(word) else word
