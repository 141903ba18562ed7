"""The state of a running review: a table that follows the results and the checks."""

import math
import sqlite3
import threading
import time
from concurrent.futures import BrokenExecutor
from pathlib import Path

from duologue.calls.call import Call
from duologue.core.errors import DuologueError, InputError
from duologue.review.checks import parse_checks, read_checks_text
from duologue.review.index import is_corruption
from duologue.review.indexing import ProgressCallback, open_index, read_entries, synchronize_index
from duologue.review.results import ResultDirectory
from duologue.review.table import CallTable

MIN_POLL_SECONDS = 2.0
TABLE_DELAY_SECONDS_PER_CALL = 0.003  # Five minutes for 100,000 calls.
MAX_DUTY_CYCLE = 0.1  # The fraction of time spent on rescanning, or on reloading while indexing.
_TABLE_RETRY_SECONDS = 60


class CallLibrary:
    """The calls of one directory. Requests read `table`, which is replaced and never modified.

    Attributes:
        table: The latest snapshot.
        progress: The done and the total call count while indexing, else None.
        errors: By source, the problems that the pages report: `checks`, `index`, `tables`.
        failures: The recordings that `diarize` could not process.

    Raises:
        InputError: The checks file is invalid.
    """

    def __init__(self, directory: ResultDirectory, checks_path: Path) -> None:
        self.directory, self.checks_path = directory, checks_path
        self.progress: tuple[int, int] | None = (0, 0)
        self.errors: dict[str, str] = {}
        self.failures = directory.read_failures()
        self.is_synchronized = threading.Event()
        self._checks = parse_checks(read_checks_text(checks_path), checks_path)
        self._table_lock = threading.Lock()
        self._wake_up = threading.Event()
        self._is_stopping = self._is_corrupt = False
        self._tables_due_time = math.inf  # When calls.csv is next rewritten.
        self._next_reload_time = 0.0
        self._index = open_index(directory)
        try:
            self.table = CallTable(self._index, self._checks)
        except sqlite3.Error as error:
            if not is_corruption(error):
                raise
            self._index = open_index(directory, rebuild=True)
            self.table = CallTable(self._index, self._checks)

    def reload_table(self) -> None:
        """Replace `table` if the index or the checks have changed."""
        with self._table_lock:
            index, checks, table = self._index, self._checks, self.table
            if (table.index, table.revision, table.checks) != (index, index.get_revision(), checks):
                start_time = time.monotonic()
                self.table = CallTable(index, checks)
                interval = (time.monotonic() - start_time) / MAX_DUTY_CYCLE
                self._next_reload_time = start_time + max(interval, MIN_POLL_SECONDS)

    def reload_checks(self) -> None:
        """Read the checks file. If it is invalid, the previous checks remain in force."""
        try:
            self._checks = parse_checks(read_checks_text(self.checks_path), self.checks_path)
            self.errors.pop("checks", None)
        except InputError as error:
            self.errors["checks"] = f"{error}. The previous checks still apply."

    def refresh(self, on_progress: ProgressCallback = lambda *_: None) -> None:
        """Bring the checks, the index and `table` up to date. A failure is put in `errors`."""

        def report_progress(done_count: int, total_count: int) -> None:
            if self._is_stopping:
                raise InterruptedError
            self.progress = (done_count, total_count) if total_count else None
            on_progress(done_count, total_count)
            # Late in a long run, two large tables would be in memory beside the workers.
            if 0 < done_count <= total_count / 2 and time.monotonic() > self._next_reload_time:
                self.reload_table()

        self.reload_checks()
        try:
            if self._is_corrupt or self._index.is_detached():
                self._index = open_index(self.directory, rebuild=self._is_corrupt)
                self._is_corrupt = False
            synchronize_index(self._index, self.directory, self._checks, report_progress)
            self.reload_table()
            self.failures = self.directory.read_failures()
            self.errors.pop("index", None)
        except (sqlite3.Error, OSError, BrokenExecutor, DuologueError) as error:
            self.report_index_error(error)
        finally:
            self.progress = None
            self.is_synchronized.set()

    def report_index_error(self, error: Exception) -> None:
        """Show `error` on the pages, and schedule a rebuild if the index is corrupt."""
        self.errors["index"] = f"The index could not be updated ({error}); lists may be outdated."
        if isinstance(error, sqlite3.Error) and is_corruption(error):
            self._is_corrupt = True

    def save_correction(self, key: str, call: Call, expected_version: str) -> str:
        """Store `call`, update the index, and return the new version. See `ResultDirectory`."""
        version = self.directory.save_call(key, call, expected_version)
        # Rewriting a large calls.csv blocks other saves, so it waits for a pause in the edits.
        delay = len(self.table) * TABLE_DELAY_SECONDS_PER_CALL
        self._tables_due_time = time.monotonic() + delay
        self.update_call(key)
        return version

    def update_call(self, key: str) -> None:
        """Index one call now. Its empty signature makes the next scan verify it."""
        try:
            self._index.write(list(read_entries(self.directory, {key: ""}, self._checks)))
            self.reload_table()
        except sqlite3.Error as error:
            self.report_index_error(error)

    def request_refresh(self) -> None:
        """Make `watch` scan without waiting for its interval."""
        self._wake_up.set()

    def watch(self, on_progress: ProgressCallback) -> None:
        """Refresh repeatedly until `stop` is called, and rewrite calls.csv after corrections."""
        while not self._is_stopping:
            self._wake_up.clear()
            if time.monotonic() >= self._tables_due_time:
                self._write_summary_tables()
            self.refresh(on_progress)
            self._wake_up.wait(max(self.directory.scan_seconds / MAX_DUTY_CYCLE, MIN_POLL_SECONDS))
        if math.isfinite(self._tables_due_time):
            self._write_summary_tables()

    def stop(self) -> None:
        """End `watch` after its current batch of calls."""
        self._is_stopping = True
        self._wake_up.set()

    def _write_summary_tables(self) -> None:
        self._tables_due_time = math.inf
        try:
            self.directory.write_summary_tables()
            self.errors.pop("tables", None)
        except DuologueError as error:
            self._tables_due_time = time.monotonic() + _TABLE_RETRY_SECONDS
            self.errors["tables"] = f"calls.csv lacks the latest corrections: {error}"
