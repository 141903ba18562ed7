"""Finding each job's turns or transcript, with one listing of their directory."""

from collections.abc import Iterable, Iterator

from duologue.batch.jobs import Job, JobFailure
from duologue.batch.manifest import compute_record_key
from duologue.batch.output_directory import OutputDirectory
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError, UsageError
from duologue.formats.sidecars import (
    SIDECAR_SUFFIXES,
    SidecarKind,
    build_missing_sidecar_error,
    list_sidecar_names,
)
from duologue.storage.base import FileInfo
from duologue.storage.locations import get_file_name, is_same_file, is_url, redact_url
from duologue.storage.registry import get_directory_store, get_store, is_directory


class SidecarIndex:
    """The files that the option `kind` names.

    Args:
        kind: The option.
        location: Its value, a file or a directory.
        output: The run's output directory.
        has_several_calls: Whether the run has more than one input.

    Raises:
        InputError: `location` does not exist.
        UsageError: It is one call's transcript, but there are several calls.
    """

    def __init__(
        self,
        kind: SidecarKind,
        location: str,
        output: OutputDirectory | None,
        *,
        has_several_calls: bool,
    ) -> None:
        self._kind = kind
        self._location = location
        self._output = output
        self._shared_file: FileInfo | None = None
        self._files: dict[str, FileInfo] = {}
        if is_directory(location):
            entries = get_directory_store(location).walk_files(
                location,
                lambda path: path.lower().endswith(SIDECAR_SUFFIXES[kind]),
                lambda error: warn(error.cause, code="unreadable_sidecar", path=error.path),
            )
            self._files = dict(entries)
            return
        self._shared_file = get_store(location).stat_file(location)
        if not has_several_calls:
            return
        if not is_url(location) and not self._shared_file.signature:
            raise InputError(
                "there is no such file or directory", path=location, hint="check the path"
            )
        if kind == "transcript" and not get_file_name(location).lower().endswith(".ctm"):
            raise UsageError(
                "is one call's transcript, but there are several calls",
                path=redact_url(location),
                hint="give a directory of transcripts, or a CTM file",
            )

    def attach_sidecars(self, jobs: Iterable[Job]) -> Iterator[Job | JobFailure]:
        """Yield each job with its file, or a failure if it has none."""
        for job in jobs:
            legs = [self._attach_file(leg) for leg in job.separate_jobs]
            separate_jobs = (new or old for new, old in zip(legs, job.separate_jobs, strict=True))
            if attached := self._attach_file(job._replace(separate_jobs=tuple(separate_jobs))):
                yield attached
            elif legs and all(legs):
                yield from filter(None, legs)
            else:
                directory = redact_url(self._location)
                error = build_missing_sidecar_error(directory, job.name, self._kind, job.source)
                yield JobFailure.from_job(job, error)

    def _attach_file(self, job: Job) -> Job | None:
        if not (file := self._shared_file or self._find_file(job)):
            return None
        if self._kind == "turns" and self._is_output(job, file):
            return job._replace(uses_stored_turns=True)
        return job._replace(sidecars={**job.sidecars, self._kind: file})

    def _find_file(self, job: Job) -> FileInfo | None:
        names = [
            n for n in list_sidecar_names(job.name, self._kind, job.source) if n in self._files
        ]
        if len(names) > 1 and self._kind == "transcript":
            # Outputs that duologue wrote to the transcripts' directory rank last.
            manifest = OutputDirectory(self._location).read_manifest(compute_record_key(job.name))
            if manifest:
                rank_by_name = {
                    job.name + suffix: 1 + (suffix == ".json") for suffix in manifest.files
                }
                names.sort(key=lambda name: rank_by_name.get(name, 0))
        return self._files[names[0]] if names else None

    def _is_output(self, job: Job, file: FileInfo) -> bool:
        """Return whether `file` is the job's RTTM or recorded JSON in the output directory."""
        if not self._output:
            return False
        prefix = self._output.get_location(job.name)
        if is_same_file(f"{prefix}.rttm", file.location):
            return True
        if not is_same_file(f"{prefix}.json", file.location):
            return False
        manifest = self._output.read_manifest(compute_record_key(job.name))
        return manifest is not None and ".json" in manifest.files
