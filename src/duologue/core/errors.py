"""Exceptions and warnings. Each renders as one line: `PATH[:LINE]: cause; hint`."""

import os
from dataclasses import dataclass
from string.templatelib import Template, convert

type Message = str | Template


@dataclass(frozen=True)
class Option:
    """An option that a message refers to, as in `t"drop {Option('min_speakers')}"`.

    Python callers see `min_speakers` and the command line shows `--min-speakers`.
    """

    name: str
    value: object = None

    def format(self, *, flags: bool) -> str:
        """Return the option, with its value if it has one, as a flag or as a keyword argument."""
        if flags:
            flag = "--" + self.name.replace("_", "-")
            return flag if self.value is None else f"{flag} {self.value}"
        return self.name if self.value is None else f"{self.name}={self.value!r}"


def _split_message(message: Message) -> tuple[str | Option, ...]:
    """Return the parts of `message`, with every interpolation but the options rendered as text."""
    if isinstance(message, str):
        return (message,)
    parts: list[str | Option] = []
    for part in message:
        if isinstance(part, str):
            parts.append(part)
        elif isinstance(part.value, Option):
            parts.append(part.value)
        else:
            parts.append(format(convert(part.value, part.conversion), part.format_spec))
    return tuple(parts)


def _join_parts(parts: tuple[str | Option, ...], *, flags: bool) -> str:
    return "".join(part if isinstance(part, str) else part.format(flags=flags) for part in parts)


class Diagnostic(Exception):
    """The fields that errors and warnings share.

    Attributes:
        cause: What is wrong.
        path: The file or URL concerned, if there is one.
        line: The line in `path`, counted from 1.
        option: The keyword name of the option concerned; by default the first that `cause` names.
        hint: How to fix it.
    """

    def __init__(
        self,
        cause: Message,
        *,
        path: str | os.PathLike[str] | None = None,
        line: int | None = None,
        option: str | None = None,
        hint: Message | None = None,
    ) -> None:
        self._cause_parts = _split_message(cause)
        self._hint_parts = _split_message(hint or "")
        self.cause = _join_parts(self._cause_parts, flags=False)
        self.path = None if path is None else os.fspath(path)
        self.line = line
        option_names = (part.name for part in self._cause_parts if isinstance(part, Option))
        self.option = option or next(option_names, None)
        self.hint = _join_parts(self._hint_parts, flags=False) or None
        super().__init__(self.cause)

    def format(self, *, flags: bool = False) -> str:
        """Return the message; with `flags`, options are spelled as on the command line."""
        location = ":".join(str(part) for part in (self.path, self.line) if part is not None)
        text = self.format_without_location(flags=flags)
        return f"{location}: {text}" if location else text

    def format_without_location(self, *, flags: bool = False) -> str:
        """Return the cause and the hint."""
        text = _join_parts(self._cause_parts, flags=flags)
        return f"{text}; {_join_parts(self._hint_parts, flags=flags)}" if self.hint else text

    def __str__(self) -> str:
        return self.format()


class DuologueError(Diagnostic):
    """A failure that the user can act on; the command line exits with 1."""


class InputError(DuologueError, ValueError):
    """An input cannot be used."""


class UsageError(DuologueError, ValueError):
    """Options are invalid or contradict each other; the command line exits with 2."""


class DuologueWarning(Diagnostic, UserWarning):
    """The job was done, but its input or result needs attention.

    Attributes:
        code: A stable identifier of the kind of warning, such as `truncated_audio`.
    """

    code = "general"
