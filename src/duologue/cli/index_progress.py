"""The progress of indexing, on stderr."""

import sys
import time

from duologue.review.indexing import BATCH_SIZE

_LOG_INTERVAL_SECONDS = 10


class IndexProgress:
    """A progress callback: one line that is rewritten on a terminal, else a line every 10 s."""

    def __init__(self) -> None:
        self._next_log_time = 0.0

    def __call__(self, done_count: int, total_count: int) -> None:
        if total_count <= BATCH_SIZE:  # It takes under a second.
            return
        line = f"duologue: indexed {done_count:,} of {total_count:,} calls"
        is_finished = done_count == total_count
        if sys.stderr.isatty():
            print(f"\r{line}", end="\n" if is_finished else "", file=sys.stderr, flush=True)
        elif is_finished or time.monotonic() >= self._next_log_time:
            self._next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
            print(line, file=sys.stderr, flush=True)
