"""Single-threaded worker processes on this machine."""

import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Self

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from duologue.batch.jobs import BatchConfig, Job, JobResult
from duologue.batch.worker import initialize_local_worker, run_task

_WORKER_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


class LocalExecutor:
    """Workers from loky, which neither forks nor imports the main script.

    Each worker has a pool of its own, because a crash terminates all workers of a pool.
    """

    crash_error: type[Exception] = BrokenProcessPool
    max_attempts = 3
    target_task_seconds = 0.25

    def __init__(self, worker_count: int) -> None:
        self._pools = [_create_pool() for _ in range(worker_count)]
        self._futures: list[Future[list[JobResult]] | None] = [None] * worker_count

    def submit(self, jobs: Sequence[Job], config: BatchConfig) -> Future[list[JobResult]]:
        index = next(i for i, future in enumerate(self._futures) if not future or future.done())
        with _block_sigint():
            try:
                future = self._pools[index].submit(run_task, jobs, config)
            except BrokenProcessPool:
                self._pools[index].shutdown(kill_workers=True)
                self._pools[index] = _create_pool()
                future = self._pools[index].submit(run_task, jobs, config)
        self._futures[index] = future
        return future

    def get_capacity(self) -> int:
        return len(self._pools)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """A new worker inherits the mask, so Ctrl-C cannot interrupt it before its initializer runs."""
    if os.name != "posix":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _create_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        1, initializer=initialize_local_worker, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
    )


def count_usable_cores() -> int:
    """Return the number of cores that this process may use, within a container's CPU quota."""
    return cpu_count()
