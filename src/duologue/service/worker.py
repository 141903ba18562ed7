"""The entry points of a worker process."""

import logging
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from duologue.audio.recording import AudioLimitError
from duologue.core.diagnostics import collect_warnings
from duologue.core.errors import DuologueError
from duologue.core.file_cache import FileCache
from duologue.pipeline.diarizer import Diarizer
from duologue.pipeline.resources import ResourceCache
from duologue.service.config import BACKGROUND_NICENESS
from duologue.service.errors import ServiceError
from duologue.service.jobs import Job, JobResult
from duologue.service.logs import configure_logging, describe_exception, log_event

type JobHandler = Callable[[Diarizer, Job], JobResult]

_diarizer: Diarizer | None = None


def initialize_worker(server_pid: int, upload_directory: Path) -> None:
    """Tie this process's lifetime to the server's, and lower its priority."""
    # A terminal or systemd signals every process, but running jobs must finish first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    configure_logging()

    def exit_with_server() -> None:
        while os.getppid() == server_pid:
            time.sleep(1)
        shutil.rmtree(upload_directory, ignore_errors=True)
        os._exit(1)

    if os.name == "posix":  # Elsewhere the parent's id does not change when it exits.
        os.nice(BACKGROUND_NICENESS)
        threading.Thread(target=exit_with_server, daemon=True).start()


def load_diarizer(options: Mapping[str, Any]) -> None:
    """Load this process's models."""
    global _diarizer
    cache = ResourceCache(sidecars=FileCache(max_entries=0))  # No transcript outlives its request.
    _diarizer = Diarizer(cache=cache, **options)


def run_job(handler: JobHandler, job: Job) -> JobResult:
    """Return `handler(diarizer, job)`. Every failure is raised as a ServiceError."""
    try:
        job.start_marker.touch()
        if _diarizer is None:
            raise RuntimeError("the models failed to load")
        with collect_warnings():  # They belong in the result, not in the log.
            return handler(_diarizer, job)
    except ServiceError:
        raise
    except AudioLimitError as error:
        raise ServiceError(413, "audio_limit_exceeded", str(error), "file") from None
    except DuologueError as error:
        failure = ServiceError.from_diagnostic(error)
        message = failure.message.replace(f"{job.directory}{os.sep}", "")
        raise ServiceError(failure.status, failure.code, message, failure.param) from None
    except Exception as error:
        log_event("job_failed", logging.ERROR, **describe_exception(error))
        raise ServiceError(500, "internal_error", "the job failed; see the server's log") from None
