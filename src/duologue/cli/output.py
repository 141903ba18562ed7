"""Errors and warnings as lines on stderr."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from duologue.core.errors import Diagnostic, DuologueError, DuologueWarning, UsageError
from duologue.core.text import escape_control_characters


def print_diagnostic(kind: str, message: object) -> None:
    """Print an error or a warning as one line on stderr, with options spelled as flags."""
    text = message.format(flags=True) if isinstance(message, Diagnostic) else str(message)
    with suppress(OSError):  # An unwritable stderr must not stop the job.
        print(f"duologue: {kind}: {escape_control_characters(text)}", file=sys.stderr)


@contextmanager
def report_errors() -> Iterator[None]:
    """Print warnings and errors on stderr, and convert an error to its exit status.

    This changes the process's warning filters, so only the command line's entry point uses it.
    """
    with warnings.catch_warnings(action="always", category=DuologueWarning):
        warnings.showwarning = lambda message, *_, **__: print_diagnostic("warning", message)
        try:
            try:
                yield
            finally:
                sys.stdout.flush()  # At interpreter exit, a failure could not be reported.
        except DuologueError as error:
            print_diagnostic("error", error)
            sys.exit(2 if isinstance(error, UsageError) else 1)
        except OSError as error:
            _discard_unwritable_stdout()
            if not isinstance(error, BrokenPipeError):  # The reader, such as `head`, has finished.
                print_diagnostic("error", _convert_os_error(error))
            sys.exit(1)


def _convert_os_error(error: OSError) -> DuologueError:
    reason = error.strerror or error
    if error.filename is None:
        hint = "check the free space, and that standard output is writable"
        return DuologueError(f"input or output failed ({reason})", hint=hint)
    hint = "check the path, its permissions and the free space"
    return DuologueError(f"cannot access it ({reason})", path=str(error.filename), hint=hint)


def _discard_unwritable_stdout() -> None:
    """Keep the interpreter's final flush of stdout from failing again."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
