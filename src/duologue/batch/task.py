"""Processing jobs. The same code runs in the client, in the local pool and on Dask."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from duologue.audio import Legs, Recording, open_audio
from duologue.audio.leg_check import describe_leg_mismatch
from duologue.batch.jobs import (
    BatchConfig,
    Job,
    JobFailure,
    JobResult,
    Outcome,
    compute_fingerprint,
)
from duologue.batch.manifest import FORMAT_VERSION, Manifest
from duologue.batch.output_directory import OutputDirectory
from duologue.batch.publisher import Publisher
from duologue.calls.call import Call
from duologue.core.diagnostics import collect_warnings, warn
from duologue.core.errors import (
    Diagnostic,
    DuologueError,
    DuologueWarning,
    InputError,
    Option,
    UsageError,
)
from duologue.core.files import compute_file_digest
from duologue.pipeline.diarizer import Diarizer
from duologue.pipeline.resources import ResourceCache
from duologue.storage.base import FatalStorageError
from duologue.storage.locations import is_stream, is_url, redact_url
from duologue.storage.registry import get_store
from duologue.version import __version__

_RESOURCE_CACHE = ResourceCache()


class _FatalError(Exception):
    """Wraps an error that does not depend on the job."""


class _RowConflictError(Exception):
    """Wraps a `UsageError` that the job's row of the call list causes."""


def run_job(job: Job, config: BatchConfig) -> JobResult:
    """Process `job`, and return its outcomes, warnings and errors."""
    result, start_time = JobResult(), time.perf_counter()
    with collect_warnings() as result.warnings:
        try:
            if config.version != __version__:
                cause = f"a worker has duologue {__version__}, not {config.version}"
                raise DuologueError(cause, hint="install the same version on every machine")
            result.outcomes = _JobRunner(job, config, result.warnings).run()
        except _FatalError as error:
            result.fatal_error = error.args[0]
        except DuologueError as error:
            result.fatal_error = error
    result.seconds = time.perf_counter() - start_time
    return result


def _get_diarizer(config: BatchConfig) -> Diarizer:
    """Return this process's diarizer for the run, so that all its calls use the same files."""
    options = config.options.get_keywords()
    try:
        return _RESOURCE_CACHE.models.load(
            config.run_id, lambda: Diarizer(cache=_RESOURCE_CACHE, **options)
        )
    except DuologueError as error:
        raise _FatalError(error) from None


def _count_speakers(recording: Recording) -> int:
    return len(Diarizer(cache=_RESOURCE_CACHE).diarize(recording).speakers)


def _create_temporary_directory(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="duologue-")))


class _JobRunner:
    def __init__(self, job: Job, config: BatchConfig, warnings: list[DuologueWarning]) -> None:
        self._job = job
        self._config = config
        self._warnings = warnings
        self._publisher = (
            Publisher(OutputDirectory(config.output), job, config) if config.output else None
        )
        self._local_paths: dict[str, str] = {}
        self._has_invalid_input = False

    def run(self) -> list[Outcome | JobFailure]:
        """Return the job's outcomes, raising only errors that other jobs would repeat."""
        try:
            return self._process()
        except FatalStorageError, UsageError, _FatalError:
            raise
        except _RowConflictError as error:
            failure = error.args[0]
        except DuologueError as error:
            cues = self._config.options.cues
            if cues and error.path == os.fspath(cues):
                raise
            failure = error
        except Exception as error:  # A defect must not abort the other jobs.
            cause = f"failed unexpectedly ({type(error).__name__}: {error})"
            failure = DuologueError(cause, hint="please report it")
        finally:
            for warning in self._warnings:
                self._restore_location(warning)
        self._restore_location(failure)
        if self._publisher and self._has_invalid_input:
            with suppress(InputError):
                self._publisher.remove_outputs()
        return [JobFailure.from_job(self._job, failure.with_traceback(None))]

    def _restore_location(self, diagnostic: Diagnostic) -> None:
        """Name the URL instead of its downloaded copy, and the job's audio if there is no path."""
        locations = {path: redact_url(location) for location, path in self._local_paths.items()}
        path = diagnostic.path
        diagnostic.path = self._job.source if path is None else locations.get(path, path)

    def _process(self) -> list[Outcome | JobFailure]:
        job, config, publisher = self._job, self._config, self._publisher
        stored = publisher.read_manifest() if publisher else None
        reusable = None if config.force or config.discard_corrections else stored
        signature = job.compute_input_signature(config)
        is_unchanged = reusable and reusable.input_signature == (signature or "")
        if publisher and reusable and is_unchanged and (outcome := publisher.republish(reusable)):
            return [outcome]

        with ExitStack() as temporary_files:
            # Leaving this block verifies that no input changed, so it precedes publishing.
            with ExitStack() as fetches:
                for file in job.inputs:
                    self._fetch_file(file.location, fetches)
                with self._track_invalid_input():
                    audio = self._open_audio(is_known_pair=bool(stored and stored.corrections))
                if audio is None:
                    return self._process_legs_separately()
                if publisher:
                    manifest = self._build_manifest(audio, signature)
                    is_unchanged = reusable and reusable.input_digest == (
                        manifest.input_digest or ""
                    )
                    if is_unchanged and (outcome := publisher.republish(manifest)):
                        return [outcome]
                turns = self._export_stored_turns(temporary_files)
                with self._track_invalid_input():
                    call, exports = self._diarize(audio, turns), None
                    if config.exporter:
                        directory = _create_temporary_directory(temporary_files)
                        exports = config.exporter.export(call, audio, directory)
            if publisher:
                call = publisher.publish(manifest, call, exports)
                for leg in job.separate_jobs:
                    Publisher(publisher.directory, leg, config).remove_outputs()
        return [Outcome(job.recording, job.source, "done", call)]

    def _fetch_file(self, location: str, stack: ExitStack) -> str:
        self._local_paths[location] = stack.enter_context(get_store(location).fetch_file(location))
        return self._local_paths[location]

    @contextmanager
    def _track_invalid_input(self) -> Iterator[None]:
        """Note an error in the content of readable audio, which invalidates a stored result."""
        try:
            yield
        except InputError:
            paths = (self._local_paths[file.location] for file in self._job.audio)
            self._has_invalid_input = all(os.access(path, os.R_OK) for path in paths)
            raise

    def _process_legs_separately(self) -> list[Outcome | JobFailure]:
        if self._publisher:
            self._publisher.remove_outputs()
        runners = (_JobRunner(leg, self._config, self._warnings) for leg in self._job.separate_jobs)
        return [outcome for runner in runners for outcome in runner.run()]

    def _open_audio(self, *, is_known_pair: bool) -> Recording | None:
        """Open the audio; return None for files that are named like legs but are unrelated."""
        recordings = [
            open_audio(
                self._local_paths[location],
                raw=self._config.options.raw,
                name=None if location == "-" else redact_url(location),
            )
            for location, _ in self._job.audio
        ]
        if len(recordings) == 1:
            return recordings[0]
        first, second = recordings
        needs_check = self._job.separate_jobs and not is_known_pair
        if needs_check and (mismatch := describe_leg_mismatch(first, second, _count_speakers)):
            warn(
                f"is processed separately from {second.name}: {mismatch}",
                code="unrelated_legs",
                path=first.name,
                hint=t"use {Option('legs')} if they are one call",
            )
            return None
        return open_audio(Legs(first, second))

    def _build_manifest(self, audio: Recording, signature: str | None) -> Manifest:
        """Return the fields of the manifest that describe the inputs."""
        job, config = self._job, self._config
        digests = {
            kind: _RESOURCE_CACHE.sidecars.read(
                compute_file_digest, self._local_paths[file.location]
            )
            for kind, file in job.sidecars.items()
        }
        input_digest = compute_fingerprint(
            config.fingerprint, audio.digest(), digests, job.options, job.uses_stored_turns
        )
        location = job.audio[0].location
        is_local_file = not (is_url(location) or is_stream(location))
        return Manifest(
            format=FORMAT_VERSION,
            name=job.name,
            input_digest=input_digest if all(digests.values()) else None,
            input_signature=signature,
            source=job.identifying_source,
            audio_digest=audio.digest(),
            audio_mtime=Path(location).stat().st_mtime if is_local_file else None,
            raw=config.options.raw,
            turns_digest=digests.get("turns"),
        )

    def _export_stored_turns(self, temporary_files: ExitStack) -> str | None:
        """Return a local file with the call's stored turns, if the job uses them."""
        if not (self._publisher and self._job.uses_stored_turns):
            return None
        prefix = self._publisher.directory.get_location(self._job.name)
        if not (call := self._publisher.read_stored_call()):
            return self._fetch_file(f"{prefix}.rttm", temporary_files)
        path = _create_temporary_directory(temporary_files) / "turns.json"
        replace(call, words=None).write(path)  # The words may be unredacted.
        self._local_paths[f"{prefix}.json"] = str(path)
        return str(path)

    def _diarize(self, audio: Recording, stored_turns: str | None) -> Call:
        job, config = self._job, self._config
        overrides: dict[str, Any] = dict(job.options)
        overrides |= {kind: self._local_paths[file.location] for kind, file in job.sidecars.items()}
        if stored_turns:
            overrides["turns"] = stored_turns
        diarizer = _get_diarizer(config)
        try:
            diarizer = diarizer.with_options(**overrides)
        except UsageError as error:
            error.path = job.source
            raise _RowConflictError(error) from None
        call = diarizer.diarize(
            audio, recording=job.recording, require_matching_id=config.require_matching_id
        )
        return job.set_audio_locations(call)
