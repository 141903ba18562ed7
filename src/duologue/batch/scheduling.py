"""Distributing jobs to workers that may crash, whether they are local processes or on Dask."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Protocol

from duologue.batch.jobs import BatchConfig, Job, JobFailure, JobResult
from duologue.core.errors import DuologueError

MAX_JOBS_PER_TASK = 64
_POLL_INTERVAL_SECONDS = 5.0  # Bounds the delay until newly joined workers receive tasks.


class Executor(Protocol):
    """Runs tasks, each of which is a list of jobs, on workers.

    Attributes:
        crash_error: The exception of a task whose worker died.
        max_attempts: How often a job is submitted before it counts as crashing its worker.
        target_task_seconds: The task duration that amortizes the executor's overhead per task.
    """

    crash_error: type[Exception]
    max_attempts: int
    target_task_seconds: float

    def submit(self, jobs: Sequence[Job], config: BatchConfig) -> Future[list[JobResult]]: ...

    def get_capacity(self) -> int:
        """Return the number of tasks to keep in flight."""


def schedule_jobs(
    executor: Executor, jobs: Sequence[Job], config: BatchConfig
) -> Iterator[tuple[Job, JobResult]]:
    """Yield each job with its result, in order of completion.

    The jobs of a crashed task are retried at the end with nothing else in flight, so that a crash
    is attributed to the job that causes it.
    """
    for attempt_index in range(executor.max_attempts):
        crashed_jobs = []
        for task_jobs, future in _run_tasks(executor, jobs, config, isolate=attempt_index > 0):
            if isinstance(future.exception(), executor.crash_error):
                crashed_jobs += task_jobs
            else:
                yield from zip(task_jobs, future.result(), strict=True)
        jobs = crashed_jobs
    for job in jobs:
        error = DuologueError(
            "its worker died on every attempt, so it was skipped",
            path=job.source,
            hint="check the file, and that workers have enough memory",
        )
        yield job, JobResult([JobFailure.from_job(job, error)])


def _run_tasks(
    executor: Executor, jobs: Sequence[Job], config: BatchConfig, *, isolate: bool
) -> Iterator[tuple[list[Job], Future[list[JobResult]]]]:
    pending_jobs = deque(jobs)
    running: dict[Future[list[JobResult]], list[Job]] = {}
    seconds_per_job = math.inf
    while pending_jobs or running:
        capacity = 1 if isolate else executor.get_capacity()
        while pending_jobs and len(running) < capacity:
            # Tasks shrink toward the end of the run, so that the workers finish together.
            job_count = min(
                executor.target_task_seconds / seconds_per_job,
                len(pending_jobs) / (2 * capacity),
                1 if isolate else MAX_JOBS_PER_TASK,
            )
            task_jobs = [pending_jobs.popleft() for _ in range(max(int(job_count), 1))]
            running[executor.submit(task_jobs, config)] = task_jobs
        for future in wait(running, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
            if not future.exception():
                results = future.result()
                seconds_per_job = sum(result.seconds for result in results) / len(results) + 1e-6
            yield running.pop(future), future
