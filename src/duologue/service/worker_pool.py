"""The processes that diarize uploads."""

import asyncio
import logging
import os
import tempfile
from concurrent.futures import Future
from pathlib import Path

from loky import BrokenProcessPool, ProcessPoolExecutor

from duologue.calls.cues import read_cues
from duologue.service.config import ServiceConfig
from duologue.service.errors import ServiceError
from duologue.service.jobs import Job, JobResult
from duologue.service.logs import log_event
from duologue.service.metrics import Metrics
from duologue.service.request_options import merge_options
from duologue.service.worker import JobHandler, initialize_worker, load_diarizer, run_job

_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc otherwise unmaps each job's arrays, and the next job page-faults on them again.
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


class WorkerPool:
    """One single-process executor per worker, because a crash fails every job of an executor.

    Attributes:
        upload_directory: The parent of the jobs' directories. It is removed by `close`.

    Raises:
        DuologueError: A model, voices or cues file cannot be loaded.
    """

    def __init__(self, config: ServiceConfig, metrics: Metrics) -> None:
        self._config = config
        self._metrics = metrics
        self._options = merge_options(config, {"transcribe": config.has_recognizer})
        if cues := config.options.get("cues"):
            read_cues(cues)  # Without a recognizer, they would first be read by a request.
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="duologue-")
        self.upload_directory = Path(self._temporary_directory.name)
        self._executors: dict[int, ProcessPoolExecutor] = {}
        self._idle_indices: asyncio.Queue[int] = asyncio.LifoQueue()  # The warmest cache first.
        try:
            self._start_worker(0).result()  # Alone, so that a model is downloaded only once.
            for future in [self._start_worker(index) for index in range(1, config.workers)]:
                future.result()
        except BaseException:
            self.close()
            raise
        for index in self._executors:
            self._idle_indices.put_nowait(index)

    async def run(self, handler: JobHandler, job: Job) -> JobResult:
        """Run `handler` in the next idle worker. Cancellation stops the job.

        Raises:
            ServiceError: The job failed or timed out, or its worker crashed.
        """
        index = await self._idle_indices.get()
        try:
            async with asyncio.timeout(self._config.job_timeout):
                try:
                    return await self._submit_job(index, handler, job)
                except BrokenProcessPool:
                    if job.start_marker.exists():  # The job itself may have caused the crash.
                        raise
                self._restart_worker(index, "crashed")
                return await self._submit_job(index, handler, job)
        except BrokenProcessPool:
            self._restart_worker(index, "crashed")
            raise ServiceError(500, "worker_crashed", "the worker process died; retry") from None
        except TimeoutError:
            self._restart_worker(index, "timed_out")
            message = (
                f"the job exceeded the limit of {self._config.job_timeout:g} s; split the audio"
            )
            raise ServiceError(504, "job_timeout", message) from None
        except asyncio.CancelledError:
            self._restart_worker(index, "canceled")
            raise
        finally:
            self._idle_indices.put_nowait(index)

    def close(self) -> None:
        """Kill the workers and remove any remaining uploads."""
        for executor in self._executors.values():
            executor.shutdown(kill_workers=True)
        self._temporary_directory.cleanup()

    def _submit_job(self, index: int, handler: JobHandler, job: Job) -> asyncio.Future[JobResult]:
        return asyncio.wrap_future(self._executors[index].submit(run_job, handler, job))

    def _start_worker(self, index: int) -> Future[None]:
        self._executors[index] = ProcessPoolExecutor(
            1,
            initializer=initialize_worker,
            initargs=(os.getpid(), self.upload_directory),
            env=_WORKER_ENVIRONMENT,
        )
        return self._executors[index].submit(load_diarizer, self._options)

    def _restart_worker(self, index: int, reason: str) -> None:
        log_event("worker_restarted", logging.WARNING, reason=reason)
        self._metrics.worker_restarts.inc()
        self._executors[index].shutdown(wait=False, kill_workers=True)
        self._start_worker(index)
