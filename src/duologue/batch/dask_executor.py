"""Workers on a Dask cluster. Needs the extra `cluster`."""

import asyncio
import logging
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Self

import distributed

from duologue.batch.jobs import BatchConfig, Job, JobResult
from duologue.batch.worker import run_dask_task
from duologue.core.diagnostics import warn
from duologue.core.errors import DuologueError, Option, UsageError
from duologue.storage.locations import redact_url

_WORKER_POLL_SECONDS = 2.0
_TASKS_PER_THREAD = 2
_CLIENT_LOGGER = logging.getLogger("distributed.client")


def _reject_log_record(record: logging.LogRecord) -> bool:
    return False


class DaskExecutor:
    """A client of the scheduler at `address`.

    Raises:
        UsageError: `address` is invalid.
        DuologueError: The scheduler does not answer.
    """

    crash_error: type[Exception] = distributed.KilledWorker
    max_attempts = 2  # Within each, the scheduler applies its own `allowed-failures`.
    target_task_seconds = 1.0

    def __init__(self, address: str) -> None:
        self._address = redact_url(address)
        # A client that fails to connect must be closed, or it delays the interpreter's exit. That
        # needs a reference before its constructor raises.
        self._client: Any = object.__new__(distributed.Client)
        try:
            distributed.Client.__init__(self._client, address, set_as_default=False)
        except Exception as error:
            with suppress(Exception):
                self._client.close()
            if isinstance(error, ValueError | TypeError):
                raise UsageError(
                    t"Dask cannot use {Option('scheduler', self._address)}",
                    hint="write tcp://HOST:PORT, or tls://HOST:PORT with certificates in Dask's "
                    "configuration",
                ) from error
            raise DuologueError(
                "no Dask scheduler answers",
                path=self._address,
                hint="check the address, that it is running, and the certificates if it uses TLS",
            ) from error
        self._poll_workers()
        if not self._thread_count:
            cause = "has no workers yet, so the run waits for `dask worker` to join"
            warn(cause, code="no_workers", path=self._address)

    def submit(self, jobs: Sequence[Job], config: BatchConfig) -> Future[list[JobResult]]:
        # The futures of Dask's own executor never complete if a worker dies while it holds the
        # result and the repeated task then fails.
        async def await_result(future: Any) -> list[JobResult]:
            return await future

        # `partial` keeps Dask from searching the jobs for futures.
        task = partial(run_dask_task, jobs, config)
        future = self._client.submit(task, key=f"duologue-{uuid.uuid4()}")
        return asyncio.run_coroutine_threadsafe(
            await_result(future), self._client.loop.asyncio_loop
        )

    def get_capacity(self) -> int:
        if time.monotonic() - self._poll_time > _WORKER_POLL_SECONDS:
            self._poll_workers()
        return _TASKS_PER_THREAD * self._thread_count or 1

    def __enter__(self) -> Self:
        # The client logs lost results and connections with tracebacks; both are handled here.
        _CLIENT_LOGGER.addFilter(_reject_log_record)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._client.close()
        _CLIENT_LOGGER.removeFilter(_reject_log_record)
        if isinstance(error, Exception):
            raise DuologueError(
                f"the cluster failed ({type(error).__name__})",
                path=self._address,
                hint="check that it is up, with this duologue on every machine, and run again",
            ) from error

    def _poll_workers(self) -> None:
        self._thread_count = sum(self._client.nthreads().values())
        self._poll_time = time.monotonic()
