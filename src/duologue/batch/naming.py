"""Ensuring that no two calls share a recording id, in their file names or inside their files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from duologue.batch.jobs import Job, JobFailure
from duologue.batch.manifest import FORMAT_BY_SUFFIX, compute_record_key
from duologue.batch.output_directory import OutputDirectory
from duologue.core.errors import InputError, Option
from duologue.formats.text_file import escape_field
from duologue.storage.locations import make_absolute, redact_url, remove_suffix


def disambiguate_names(jobs: list[Job]) -> list[Job]:
    """Prefix ids that collide with as many parent directories as make them unique.

    Files that differ only in their extension keep it. Ids from a call list are not changed.
    """
    indexes_by_id = defaultdict(list)
    for index, job in enumerate(jobs):
        indexes_by_id[escape_field(job.name)].append(index)
    jobs = list(jobs)
    for indexes in indexes_by_id.values():
        if len(indexes) > 1:
            for index, name in zip(
                indexes, _find_unique_names([jobs[i] for i in indexes]), strict=True
            ):
                jobs[index] = jobs[index]._replace(name=name)
    return jobs


def _find_unique_names(jobs: list[Job]) -> list[str]:
    paths = [redact_url(make_absolute(job.audio[0].location)).replace("\\", "/") for job in jobs]
    parts = [path.split("/") for path in paths]
    for keep_suffix in (False, True):
        for depth in range(max(map(len, parts))):
            names = []
            for job, (*directories, file_name) in zip(jobs, parts, strict=True):
                stem = remove_suffix(file_name)
                if job.columns is not None and job.name.rpartition("/")[2] != stem:
                    names.append(job.name)
                    continue
                parents = directories[: len(directories) - job.name.count("/")]
                name = job.name + (file_name.removeprefix(stem) if keep_suffix else "")
                names.append("/".join([*filter(None, parents[::-1][:depth][::-1]), name]))
            if len(set(map(escape_field, names))) == len(names):
                return names
    return [job.name for job in jobs]


def list_stored_names(directory: OutputDirectory, jobs: Iterable[Job]) -> dict[str, str]:
    """Return the stored calls that one of `jobs` would share an RTTM id with, as name: source."""
    names = {job.name for job in jobs if "_" in escape_field(job.name)}
    keys = set(directory.list_keys()) if names else set()
    new_ids = {escape_field(name) for name in names if compute_record_key(name) not in keys}
    if not keys or not new_ids:
        return {}
    stored_names = set()

    def collect_name(path: str) -> bool:
        for suffix in FORMAT_BY_SUFFIX:
            if path.endswith(suffix) and escape_field(name := path.removesuffix(suffix)) in new_ids:
                stored_names.add(name)
        return False

    list(directory.store.walk_files(directory.location, collect_name, lambda error: None))
    return {
        name: redact_url(directory.get_location(name))
        for name in stored_names
        if compute_record_key(name) in keys
    }


def reject_duplicate_names(
    jobs: Iterable[Job], taken: Mapping[str, str]
) -> Iterator[Job | JobFailure]:
    """Yield each job, or a failure if an earlier job or a name in `taken` has its id.

    Args:
        jobs: The jobs, in order of precedence.
        taken: What uses each name that is not available to other names.
    """
    stored = {escape_field(name): (name, owner) for name, owner in taken.items()}
    source_by_id: dict[str, str] = {}
    for job in jobs:
        call_id = escape_field(job.name)
        name, owner = stored.get(call_id, (job.name, None))
        if owner := source_by_id.get(call_id) or (owner if name != job.name else None):
            error = InputError(
                f"would share the name {call_id} with {owner}",
                path=job.source,
                hint=t"rename it, give a directory above both, or use {Option('calls')}",
            )
            yield JobFailure.from_job(job, error)
        else:
            source_by_id[call_id] = job.source
            yield job
