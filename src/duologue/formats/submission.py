"""The October 1989 Resource Management submission file, which holds all of one site's tests."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.formats.text_file import enumerate_lines, read_text
from duologue.formats.trn import COMMENT_PREFIXES, format_trn, split_id

_SEPARATOR = "#-----"


class Hypothesis(NamedTuple):
    """One line. `speaker` and `sentence` keep their case; `id` is the key for comparison."""

    speaker: str
    sentence: str
    text: str
    line: int

    @property
    def id(self) -> str:
        return f"{self.speaker}-{self.sentence}".lower()


class Section(NamedTuple):
    """One test, with its hypotheses by utterance ID."""

    title: str
    hypotheses: dict[str, Hypothesis]
    line: int = 0


class _LineError(NamedTuple):
    line: int
    cause: str
    hint: str


def parse_utterance_id(name: str) -> str:
    """Return the ID in a waveform name, such as `abc0-st0412.adc` or `tdde-abc01-st0412-b.adc`."""
    name = re.sub(r"(?i)\.adc$", "", name)
    old_style = re.fullmatch(r"\w+-(\w{4})\w-(\w+)-\w", name)
    return f"{old_style[1]}-{old_style[2]}" if old_style else name


def check_submission(path: StrPath) -> tuple[dict[int, Section], list[InputError]]:
    """Return the tests by number, and every error in line order."""
    separator_count = 0
    title_table: dict[int, Section] = {}
    sections: dict[int, Section] = {}
    errors: list[_LineError] = []
    current_section = None
    for line_number, line in enumerate_lines(read_text(path), ()):
        if not line.startswith("#"):
            if current_section is None:
                cause = "a hypothesis outside a test"
                errors.append(_LineError(line_number, cause, "put it under `#n. title`"))
            else:
                errors += _add_hypothesis(current_section, line, path, line_number)
        elif re.fullmatch(r"#\s*-{3,}", line):
            separator_count += 1
        elif separator_count and (heading := re.fullmatch(r"#\s*(\d{1,9})\.(?!\d)\s*(.*)", line)):
            test_number, section = int(heading[1]), Section(heading[2], {}, line_number)
            tests = title_table if separator_count == 1 else sections
            if (first := tests.setdefault(test_number, section)) is not section:
                cause = f"test {test_number} is also on line {first.line}"
                errors.append(_LineError(line_number, cause, "renumber one"))
            current_section = None if separator_count == 1 else section
    if separator_count < 2 or not title_table:
        hint = f"list the tests as `#n. title` between two `{_SEPARATOR}`"
        errors.append(_LineError(1, "no title table", hint))
    else:
        errors += _find_title_mismatches(title_table, sections)
    return sections, _convert_errors(errors, path)


def _convert_errors(errors: list[_LineError], path: StrPath) -> list[InputError]:
    return [InputError(e.cause, path=path, line=e.line, hint=e.hint) for e in sorted(errors)]


def _add_hypothesis(
    section: Section, line: str, path: StrPath, line_number: int
) -> list[_LineError]:
    text, raw_id = split_id(line) or ("", "")
    utterance_id = "".join(raw_id.split())
    if not (match := re.fullmatch(r"(\w{1,64})-(\w[\w-]*)", parse_utterance_id(utterance_id))):
        hint = "end the line with (speaker-sentence), such as (ABC0-ST0412)"
        return [_LineError(line_number, "no utterance id", hint)]
    if utterance_id != raw_id:
        cause = f"spaces in the id ({raw_id}) were removed"
        warn(cause, code="spaces_in_id", path=path, line=line_number)
    hypothesis = Hypothesis(match[1], match[2], " ".join(text.split()), line_number)
    if (first := section.hypotheses.setdefault(hypothesis.id, hypothesis)) is not hypothesis:
        cause = f"the id {utterance_id} is also on line {first.line}"
        return [_LineError(line_number, cause, "give it once per test")]
    return []


def _find_title_mismatches(
    title_table: dict[int, Section], sections: dict[int, Section]
) -> Iterator[_LineError]:
    for number, entry in title_table.items():
        if number not in sections:
            hint = "add one, or remove it from the title table"
            yield _LineError(entry.line, f"test {number} has no section", hint)
        elif sections[number].title.lower().split() != entry.title.lower().split():
            cause = f"the title table calls test {number} {entry.title!r}"
            yield _LineError(sections[number].line, cause, "use one title")
    for number, section in sections.items():
        if number not in title_table:
            cause = f"test {number} is not in the title table"
            yield _LineError(section.line, cause, "list it there")


def _raise_first_error(errors: list[InputError], extra_hint: str = "") -> None:
    if errors:
        first = errors[0]
        remainder = f" ({len(errors) - 1} more{extra_hint})" if len(errors) > 1 else ""
        hint = f"{first.hint}{remainder}"
        raise InputError(first.cause, path=first.path, line=first.line, hint=hint)


def read_submission(path: StrPath) -> dict[int, Section]:
    """Return the tests by number.

    Raises:
        InputError: The first error that `check_submission` finds.
    """
    sections, errors = check_submission(path)
    _raise_first_error(errors, ": see `duologue submission check`")
    return sections


def read_section(title: str, path: StrPath) -> Section:
    """Return one test, read from a trn file.

    Raises:
        InputError: A line starts with `#`, has no ID or repeats one.
    """
    section = Section(title, {})
    errors: list[_LineError] = []
    for line_number, line in enumerate_lines(read_text(path), COMMENT_PREFIXES):
        if line.startswith("#"):
            cause = "a leading # starts a comment in a submission"
            errors.append(_LineError(line_number, cause, "remove it"))
        else:
            errors += _add_hypothesis(section, line, path, line_number)
    _raise_first_error(_convert_errors(errors, path))
    return section


def format_submission(sections: Sequence[Section], remarks: Iterable[str] = ()) -> str:
    """Return a submission file with `sections` numbered from 1, and `remarks` as comments."""
    headings = [
        f"#{number}. {' '.join(section.title.split())}\n"
        for number, section in enumerate(sections, 1)
    ]
    # Without its dashes, a remark cannot be parsed as a separator.
    parts = [f"#{line.strip(' -')}\n" for remark in remarks for line in remark.splitlines()]
    parts += [f"{_SEPARATOR}\n", *headings, f"{_SEPARATOR}\n"]
    for heading, section in zip(headings, sections, strict=True):
        utterances = ((f"{h.speaker}-{h.sentence}", h.text) for h in section.hypotheses.values())
        parts += [heading, format_trn(utterances)]
    return "".join(parts)
