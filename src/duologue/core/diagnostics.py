"""Warnings that belong to one call, collected in a context variable so that threads stay apart."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from duologue.core.errors import DuologueWarning, Message

_collected: ContextVar[list[DuologueWarning] | None] = ContextVar("warnings", default=None)


@contextmanager
def collect_warnings() -> Iterator[list[DuologueWarning]]:
    """Yield a list that receives this context's warnings in place of the `warnings` module."""
    collected: list[DuologueWarning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


@contextmanager
def record_warnings() -> Iterator[list[DuologueWarning]]:
    """Like `collect_warnings`, but also emit the warnings when the block ends."""
    try:
        with collect_warnings() as collected:
            yield collected
    finally:
        for warning in collected:
            emit_warning(warning)


def emit_warning(warning: DuologueWarning) -> None:
    """Pass `warning` to the innermost `collect_warnings`, or else to the `warnings` module."""
    if (collected := _collected.get()) is None:
        warnings.warn(warning, skip_file_prefixes=(__file__.removesuffix("core/diagnostics.py"),))
    else:
        collected.append(warning)


def warn(
    cause: Message,
    *,
    code: str,
    path: str | os.PathLike[str] | None = None,
    line: int | None = None,
    hint: Message | None = None,
) -> None:
    """Emit a `DuologueWarning`. A result stores `cause` and `hint`, so keep paths out of them."""
    warning = DuologueWarning(cause, path=path, line=line, hint=hint)
    warning.code = code
    emit_warning(warning)
