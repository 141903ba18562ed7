"""`Batch`: a run over many calls, as an iterator of their outcomes."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from typing import Self

from duologue.batch.call_outputs import repair_call
from duologue.batch.jobs import BatchConfig, Job, JobFailure, JobResult, Outcome
from duologue.batch.manifest import Failure, Manifest, compute_record_key
from duologue.batch.output_directory import OutputDirectory
from duologue.batch.planning import Plan
from duologue.batch.scheduling import Executor, schedule_jobs
from duologue.batch.summary_tables import write_summary_tables
from duologue.batch.verification import Verifier
from duologue.batch.worker import run_task
from duologue.core.diagnostics import emit_warning, warn
from duologue.core.errors import DuologueError, InputError, Option
from duologue.formats.catalog import SUFFIXES
from duologue.storage.locations import is_stream, is_url, join_location, make_absolute, redact_url
from duologue.storage.registry import map_requests


class Batch(Iterator[Outcome]):
    """An iterator that processes calls as it advances. Closing it stops the workers.

    Attributes:
        config: What the jobs have in common.
        pending_jobs: The jobs that may need work; emptied when all are complete.
        due: Their initial number.
        finished: How many of those are complete.
        errors: The exception of each failed outcome so far.
    """

    def __init__(
        self, plan: Plan, config: BatchConfig, worker_count: int | None, scheduler: str | None
    ) -> None:
        self.config = config
        self._worker_count = worker_count
        self._scheduler = scheduler
        self._directory = OutputDirectory(config.output) if config.output else None
        self._list_headings = plan.list_headings
        self._failures: list[JobFailure] = []
        self._current_keys: set[str] = set()
        self._retried_locations: set[str] = set()
        self._current_jobs: list[Job] = []
        self.pending_jobs = plan.jobs
        self._is_remote = bool(self._directory and self._directory.is_remote)
        if self._directory:
            self._verifier = Verifier(self._directory)
            self._retried_locations = _find_retried_locations(self._directory, plan)
            if not (config.force or config.discard_corrections):
                self._separate_current_jobs(self._directory)
        self.due = len(self.pending_jobs)
        self.finished = 0
        self.errors: list[DuologueError] = []
        self._outcomes = self._run(plan.failures)

    def __next__(self) -> Outcome:
        return next(self._outcomes)

    def close(self) -> None:
        self._outcomes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _separate_current_jobs(self, directory: OutputDirectory) -> None:
        """Find the jobs that are up to date, without reading an input."""
        stored_keys = set(directory.list_keys())
        suffixes = {suffix for name in self.config.formats for suffix in SUFFIXES[name]}

        def verify_job(job: Job) -> str | None:
            key = compute_record_key(job.name)
            try:
                call = self._verifier.verify_call(key) if key in stored_keys else None
            except InputError:  # The job encounters the error again, and reports it.
                return None
            if not (call and call.input_signature and suffixes.issubset(call.suffixes.split())):
                return None
            return key if call.input_signature == job.compute_input_signature(self.config) else None

        jobs, self.pending_jobs = self.pending_jobs, []
        keys = map_requests(verify_job, jobs, is_remote=directory.is_remote)
        for job, key in zip(jobs, keys, strict=True):
            (self._current_jobs if key else self.pending_jobs).append(job)
            if key:
                self._current_keys.add(key)

    def _run(self, planning_failures: list[JobFailure]) -> Generator[Outcome]:
        yield from map(self._record_failure, planning_failures)
        for job in self._current_jobs:
            yield Outcome(job.recording, job.source, "current")
        self._current_jobs = []
        with closing(self._run_jobs()) as results:
            # Without an output directory, the order of the outcomes is the order of the output.
            ordered = results if self._directory else _restore_order(results, self.pending_jobs)
            for job, result in ordered:
                for warning in result.warnings:
                    emit_warning(warning)
                if result.fatal_error:
                    raise result.fatal_error
                self.finished += 1
                for outcome in result.outcomes:
                    if isinstance(outcome, JobFailure):
                        yield self._record_failure(outcome)
                        continue
                    # Reading remote files back would only repeat the worker's requests.
                    if self._is_remote and outcome.recording == job.recording:
                        self._current_keys.add(compute_record_key(job.name))
                    yield outcome
        self.pending_jobs = []
        if self._directory:
            yield from self._complete_directory(self._directory)

    def _complete_directory(self, directory: OutputDirectory) -> Iterator[Outcome]:
        """Repair the remaining calls and write the tables; yield a failure if that is refused."""
        has_repairs = self._repair_calls(directory)
        has_failures = bool(self._failures or directory.read_failures())
        if not (has_repairs or has_failures) and self._verifier.are_tables_current():
            return
        errors = write_summary_tables(
            directory,
            self._merge_failures,
            call_list=self.config.call_list,
            force=self.config.force,
        )
        self._verifier.save_cache(has_current_tables=not (errors or has_repairs or has_failures))
        for error in errors:
            yield self._record_failure(JobFailure("", error.path or "", error))

    def _record_failure(self, failure: JobFailure) -> Outcome:
        self._failures.append(failure)
        self.errors.append(failure.error)
        return failure.to_outcome()

    def _run_jobs(self) -> Generator[tuple[Job, JobResult]]:
        # Another process cannot read this one's file descriptors.
        local_jobs = [job for job in self.pending_jobs if _reads_stream(job)]
        worker_jobs = [job for job in self.pending_jobs if not _reads_stream(job)]
        executor = self._create_executor(len(worker_jobs))
        for job in local_jobs if executor else self.pending_jobs:
            yield job, run_task([job], self.config)[0]
        if executor:
            with executor as running_executor:
                yield from schedule_jobs(running_executor, worker_jobs, self.config)

    def _create_executor(self, job_count: int) -> AbstractContextManager[Executor] | None:
        """Return None if the jobs are to run in this process. Executors are slow to import."""
        if self._scheduler and job_count:
            try:
                from duologue.batch.dask_executor import DaskExecutor
            except ImportError as error:
                raise DuologueError(
                    t"{Option('scheduler')} needs Dask, which is not installed",
                    hint="install duologue with the extra `cluster`",
                ) from error
            return DaskExecutor(self._scheduler)
        if job_count < 2 or self._worker_count == 1:
            return None
        from duologue.batch.local_executor import LocalExecutor, count_usable_cores

        worker_count = min(self._worker_count or count_usable_cores(), job_count)
        return LocalExecutor(worker_count) if worker_count > 1 else None

    def _repair_calls(self, directory: OutputDirectory) -> bool:
        """Apply edits, deletions and removed columns to all calls; return whether any had some."""
        keys = [key for key in directory.list_keys() if key not in self._current_keys]
        self._current_keys = set()
        failed_recordings = {failure.recording for failure in self._failures}

        def find_inconsistent(key: str) -> Manifest | InputError | None:
            try:
                is_intact = self._verifier.verify_call(key)
                if is_intact and self._list_headings is None:
                    return None
                manifest = directory.read_manifest(key)
            except InputError as error:
                return error
            needs_repair = manifest and (not is_intact or self._list_removed_columns(manifest))
            return manifest if needs_repair else None

        has_repairs = False
        for item in filter(
            None, map_requests(find_inconsistent, keys, is_remote=directory.is_remote)
        ):
            has_repairs = True
            if isinstance(item, InputError):
                _warn_unrepaired(item)
                continue
            try:
                repair_call(directory, item.name, self._list_removed_columns(item))
            except InputError as error:
                if item.row.get("recording") not in failed_recordings:
                    _warn_unrepaired(error)
        return has_repairs

    def _list_removed_columns(self, manifest: Manifest) -> set[str]:
        """Return the columns that came from this run's call list, which no longer has them."""
        if self._list_headings is None or manifest.call_list != self.config.call_list:
            return set()
        return manifest.columns.keys() - self._list_headings

    def _merge_failures(self, stored_failures: list[Failure]) -> Iterator[Failure]:
        """Yield this run's failures, and earlier ones whose input exists and was not retried."""
        call_list = self.config.call_list
        for failure in stored_failures:
            if failure.location in self._retried_locations or failure.location == call_list:
                continue
            is_listed = failure.call_list not in (None, call_list) and _may_exist(failure.call_list)
            if is_listed or _may_exist(failure.location):
                yield failure
        for recording, source, error, is_listed in self._failures:
            message, location = error.format(flags=True), make_absolute(source)
            yield Failure(source, recording, message, location, call_list if is_listed else None)


def _find_retried_locations(directory: OutputDirectory, plan: Plan) -> set[str]:
    """Return the locations in failures.csv that `plan` covers."""
    if not (failures := directory.read_failures()):
        return set()
    sources = [redact_url(file.location) for job in plan.jobs for file in job.audio]
    sources += [failure.source for failure in plan.failures]
    directories = [redact_url(make_absolute(path)) for path in plan.directories]
    prefixes = tuple(join_location(path, "") for path in directories)
    planned = {*map(make_absolute, sources), *directories}
    return {
        failure.location
        for failure in failures
        if failure.location in planned
        or (not failure.call_list and failure.location.startswith(prefixes))
    }


def _may_exist(location: str | None) -> bool:
    if not location or is_stream(location):
        return False
    return is_url(location) or os.path.lexists(location)


def _warn_unrepaired(error: InputError) -> None:
    warn(error.cause, code="invalid_output", path=error.path, line=error.line, hint=error.hint)


def _reads_stream(job: Job) -> bool:
    return any(is_stream(file.location) for file in job.inputs)


def _restore_order(
    results: Iterable[tuple[Job, JobResult]], jobs: list[Job]
) -> Iterator[tuple[Job, JobResult]]:
    results, buffered_results = iter(results), {}
    for job in jobs:
        while id(job) not in buffered_results:
            finished_job, result = next(results)
            buffered_results[id(finished_job)] = result
        yield job, buffered_results.pop(id(job))
