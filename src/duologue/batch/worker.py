"""Entry points in worker processes. The client imports this module without loading NumPy."""

import os
import signal
import threading
import time
from collections.abc import Sequence

from duologue.batch.jobs import BatchConfig, Job, JobResult
from duologue.core.allocator import retain_freed_memory

_PARENT_POLL_SECONDS = 0.1


def run_task(jobs: Sequence[Job], config: BatchConfig) -> list[JobResult]:
    """Process `jobs` in order, and return a result for each."""
    from duologue.batch.task import run_job  # A run with nothing to do loads no pipeline.

    return [run_job(job, config) for job in jobs]


def run_dask_task(jobs: Sequence[Job], config: BatchConfig) -> list[JobResult]:
    """Like `run_task`, in a process that Dask has started."""
    retain_freed_memory()  # Dask sets a low MALLOC_TRIM_THRESHOLD_.
    return run_task(jobs, config)


def initialize_local_worker(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent, keep stdout for its results, and exit when it does."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    retain_freed_memory()
    if os.name == "posix":  # Windows does not reparent processes.
        threading.Thread(target=exit_with_parent, daemon=True).start()
