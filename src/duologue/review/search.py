"""Searching an output directory without the web application."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from duologue.core.diagnostics import warn
from duologue.core.errors import DuologueError, InputError
from duologue.core.files import StrPath
from duologue.review.checks import CHECKS_FILE_NAME, Check, parse_checks, read_checks_text
from duologue.review.index import CallIndex, CallStatus, is_corruption
from duologue.review.indexing import ProgressCallback, open_index, synchronize_index
from duologue.review.query import Hit, Query
from duologue.review.results import ResultDirectory

TRANSCRIPT_HINT = "run `duologue diarize` again with --transcribe, or with --transcript DIR"


def search_results(
    path: StrPath, query: Query, on_progress: ProgressCallback = lambda *_: None
) -> Iterator[Hit]:
    """Update the index of the directory `path`, and yield the hits by call name and time.

    A damaged result is skipped with a `damaged_result` warning.

    Raises:
        InputError: `path` is not a directory, or has no results or no transcripts.
        DuologueError: The index cannot be read or written.
    """
    directory = ResultDirectory(path)
    try:
        try:
            keys = _find_keys(open_index(directory), directory, query, on_progress)
        except sqlite3.Error as error:
            if not is_corruption(error):
                raise
            keys = _find_keys(open_index(directory, rebuild=True), directory, query, on_progress)
    except sqlite3.Error as error:
        hint = "check the free space, or delete the file"
        cause = f"cannot update the index ({error})"
        raise DuologueError(cause, path=directory.index_path, hint=hint) from error
    for key in keys:
        try:
            if call := directory.read_summary(key):
                yield from query.find_hits(call)[0]
        except InputError as error:
            warn(error.format(flags=True), code="damaged_result")


def _find_keys(
    index: CallIndex, directory: ResultDirectory, query: Query, on_progress: ProgressCallback
) -> list[str]:
    checks: list[Check] = []
    with suppress(InputError):  # Evaluating them now only saves `review` from reading again.
        checks_path = directory.path / CHECKS_FILE_NAME
        checks = parse_checks(read_checks_text(checks_path), checks_path)
    synchronize_index(index, directory, checks, on_progress, reevaluate_checks=False)
    for (message,) in index.fetch("SELECT error FROM calls WHERE status = ?", CallStatus.DAMAGED):
        warn(message, code="damaged_result")
    if not index.fetch("SELECT 1 FROM calls WHERE status < ? LIMIT 1", CallStatus.DAMAGED):
        hint = "pass the output directory of `duologue diarize`"
        raise InputError("has no results", path=directory.path, hint=hint)
    if not index.fetch("SELECT 1 FROM calls WHERE has_words LIMIT 1"):
        raise InputError("has no transcripts to search", path=directory.path, hint=TRANSCRIPT_HINT)
    sql = "SELECT key FROM calls WHERE id IN (SELECT rowid FROM speech(?)) ORDER BY name, key"
    return [key for (key,) in index.fetch(sql, query.format_expression())]
