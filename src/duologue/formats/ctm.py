"""CTM: one `file channel start duration word [confidence [type speaker]]` per line."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.types import Seconds, Word
from duologue.formats.rttm import ChannelKey
from duologue.formats.text_file import (
    MAX_NESTING_DEPTH,
    UTF8,
    enumerate_lines,
    escape_field,
    parse_seconds,
    read_text,
)
from duologue.formats.word_escapes import escape_word

# Recognizers write durations this far below zero, as in NIST's own test files.
NEGATIVE_DURATION_TOLERANCE: Seconds = 0.05
_NO_SPEAKER = ("NA", "<NA>", "UNKNOWN", "NULL")


class CtmWord(NamedTuple):
    start: Seconds
    duration: Seconds
    word: str
    confidence: float | None = None
    speaker: str | None = None


class CtmAlternation(NamedTuple):
    """The rows from `<ALT_BEGIN>` to `<ALT_END>`; any one branch is correct."""

    branches: list[list[CtmItem]]


type CtmItem = CtmWord | CtmAlternation
type CtmChannels = dict[ChannelKey, list[CtmItem]]


def read_ctm(path: StrPath, encoding: str = UTF8) -> CtmChannels:
    """Read a CTM file; see `parse_ctm`."""
    return parse_ctm(read_text(path, encoding), path)


def parse_ctm(text: str, path: StrPath) -> CtmChannels:
    """Return the items of each recording and channel, in file order.

    Raises:
        InputError: A line is malformed or an alternation is unbalanced.
    """
    channels: CtmChannels = {}
    open_alternations: list[tuple[CtmAlternation, int]] = []
    build_error = partial(InputError, path=path)
    for line_number, line in enumerate_lines(text):
        fields = line.split()
        if not 5 <= len(fields) <= 8:  # Later NIST evaluations add a type and a speaker.
            raise build_error(
                "not a CTM line", line=line_number, hint="write file channel start duration word"
            )
        items = channels.setdefault((fields[0], fields[1]), [])
        if open_alternations:
            items = open_alternations[-1][0].branches[-1]
        marker = fields[4].upper() if fields[4][0] == "<" else ""
        if marker == "<ALT_BEGIN>":
            if len(open_alternations) == MAX_NESTING_DEPTH:
                cause = f"alternations nest over {MAX_NESTING_DEPTH} deep"
                raise build_error(cause, line=line_number, hint="flatten them")
            items.append(alternation := CtmAlternation([[]]))
            open_alternations.append((alternation, line_number))
        elif marker not in ("<ALT>", "<ALT_END>"):
            items.append(_parse_word(fields, path, line_number))
        elif not open_alternations:
            cause = f"{marker} has no <ALT_BEGIN>"
            raise build_error(cause, line=line_number, hint="add one above it")
        elif marker == "<ALT>":
            open_alternations[-1][0].branches.append([])
        else:
            open_alternations.pop()
    if open_alternations:
        _, line_number = open_alternations[-1]
        raise build_error("<ALT_BEGIN> is not closed", line=line_number, hint="add <ALT_END>")
    return channels


def _parse_word(fields: list[str], path: StrPath, line_number: int) -> CtmWord:
    start = parse_seconds(fields[2], "start", path, line_number)
    duration = parse_seconds(fields[3].removeprefix("-"), "duration", path, line_number)
    if fields[3][0] == "-":
        if duration > NEGATIVE_DURATION_TOLERANCE:
            raise InputError(
                f"the duration {fields[3]} is negative",
                path=path,
                line=line_number,
                hint="write end minus start",
            )
        duration = -duration
    speaker = fields[7] if len(fields) == 8 and fields[7].upper() not in _NO_SPEAKER else None
    if len(fields) == 5 or fields[5].upper() in ("NA", "<NA>"):
        return CtmWord(start, duration, fields[4], None, speaker)
    try:
        if math.isfinite(confidence := float(fields[5])):
            return CtmWord(start, duration, fields[4], confidence, speaker)
    except ValueError:
        pass
    raise InputError(
        f"the confidence is {fields[5][:40]!r}",
        path=path,
        line=line_number,
        hint="write a number, and one word per line",
    )


def iterate_words(items: Iterable[CtmItem], *, every_branch: bool = False) -> Iterator[CtmWord]:
    """Yield the words in order, from the first branch of each alternation or `every_branch`."""
    for item in items:
        if isinstance(item, CtmWord):
            yield item
        else:
            for branch in item.branches if every_branch else item.branches[:1]:
                yield from iterate_words(branch, every_branch=every_branch)


def format_ctm(recording: str, words: Iterable[Word], channel: str = "1") -> str:
    """Return one CTM line per word. The words are literal, so any markup in them is escaped."""
    return "".join(
        f"{escape_field(recording)} {channel} {word.start:.3f} "
        f"{round(word.end, 3) - round(word.start, 3):.3f} "
        f"{escape_field(escape_word(word.word.strip()))}\n"
        for word in words
    )
