"""Turning files, directories, URLs and a call list into jobs."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from duologue.audio import AUDIO_SUFFIXES, Legs, derive_call_name, find_leg_partner
from duologue.batch.jobs import Job, JobFailure
from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.formats.call_list import CallListRow, read_call_list
from duologue.storage import locations
from duologue.storage.base import FileInfo
from duologue.storage.locations import get_file_name, make_absolute, redact_url, remove_suffix
from duologue.storage.registry import get_directory_store, get_store, is_directory, map_requests

type _AudioKey = tuple[str, ...]  # The absolute locations of a job's audio.

_MAX_LISTED_SUFFIXES = 5


class Plan(NamedTuple):
    """The jobs of a run.

    Attributes:
        jobs: In the order of the inputs.
        failures: The failures that were found without reading audio.
        directories: The input directories.
        list_headings: The headings of the call list's copied columns, if it has rows.
    """

    jobs: list[Job]
    failures: list[JobFailure]
    directories: list[str]
    list_headings: frozenset[str] | None


def plan_jobs(
    inputs: Iterable[str | Legs], call_list: str | None, is_excluded: Callable[[str], bool]
) -> Plan:
    """Find the calls in `inputs` and `call_list`. A file that occurs twice yields one job.

    Args:
        inputs: Files, directories, URLs and pairs of legs.
        call_list: The location of a call list.
        is_excluded: Tests for files in input directories that are the run's own sidecars or
            outputs. They are neither processed nor reported as skipped.

    Raises:
        InputError: The call list cannot be read.
    """
    planner = _Planner(is_excluded)
    for source in inputs:
        try:
            planner.add_input(source)
        except InputError as error:
            planner.add_failure(source.first if isinstance(source, Legs) else source, error)
    headings = planner.add_call_list(call_list) if call_list else None
    return Plan(list(_pair_legs(planner.jobs)), planner.failures, planner.directories, headings)


class _Planner:
    def __init__(self, is_excluded: Callable[[str], bool]) -> None:
        self.jobs: dict[_AudioKey, Job] = {}
        self.failures: list[JobFailure] = []
        self.directories: list[str] = []
        self._is_excluded = is_excluded

    def add_failure(self, location: str, error: InputError) -> None:
        self.failures.append(JobFailure("", redact_url(location), error))

    def add_input(self, source: str | Legs) -> None:
        if isinstance(source, str) and is_directory(source):
            self._add_directory(source)
            return
        paths = source if isinstance(source, Legs) else [source]
        audio = tuple(get_store(path).stat_file(path) for path in paths)
        self._add_job(Job(_get_default_name(audio), audio))

    def add_call_list(self, location: str) -> frozenset[str] | None:
        """Add the list's calls, and return the headings of its copied columns."""
        display_name = redact_url(location)
        with get_store(location).fetch_file(location) as path:
            rows = read_call_list(path, display_name)
        if not rows:
            warn("lists no calls", code="empty_call_list", path=display_name)
        directories = [locations.get_parent(location), *self.directories, ""]

        def locate_audio(row: CallListRow) -> tuple[FileInfo, ...]:
            paths = filter(None, (row.path, row.other_leg))
            return tuple(self._locate_file(path, directories) for path in paths)

        is_remote = any(map(locations.is_url, [location, *(row.path for row in rows)]))
        line_by_key: dict[_AudioKey, int] = {}
        for row, audio in zip(
            rows, map_requests(locate_audio, rows, is_remote=is_remote), strict=True
        ):
            key, name, error = _get_audio_key(audio), "", row.error
            if key in line_by_key:
                cause = f"lists the audio of line {line_by_key[key]} again"
                error = error or InputError(
                    cause, path=display_name, line=row.line, hint="keep one row"
                )
            elif audio:
                line_by_key[key] = row.line
                # Even an invalid row replaces a directory's job, which would lack its options.
                replaced = [self.jobs.pop((leg,), None) for leg in key]
                name = (
                    replaced[0].name if replaced[0] and len(key) == 1 else _get_default_name(audio)
                )
                name = row.id or name
            if row.id and not _is_valid_id(row.id):
                cause = f"the id {row.id!r} cannot name a file in the output directory"
                error = InputError(cause, path=display_name, line=row.line, hint="change it")
            if error:
                source = redact_url(audio[0].location) if audio else display_name
                self.failures.append(JobFailure(name, source, error, is_listed=True))
            else:
                self._add_job(Job(name, audio, row.options, row.columns))
        return frozenset(heading for row in rows for heading in row.columns) if rows else None

    def _add_job(self, job: Job) -> None:
        self.jobs.setdefault(_get_audio_key(job.audio), job)

    def _add_directory(self, directory: str) -> None:
        self.directories.append(directory)
        skipped_suffixes: Counter[str] = Counter()
        failure_count, has_audio = len(self.failures), False

        def is_selected(relative_path: str) -> bool:
            if self._is_excluded(locations.join_location(directory, relative_path)):
                return False
            suffix = os.path.splitext(relative_path)[1].lower()  # noqa: PTH122
            if suffix not in AUDIO_SUFFIXES:
                skipped_suffixes[suffix or "no extension"] += 1
            return suffix in AUDIO_SUFFIXES

        def add_walk_error(error: InputError) -> None:
            self.add_failure(error.path or directory, error)

        store = get_directory_store(directory)
        for entry in store.walk_files(directory, is_selected, add_walk_error):
            has_audio = True
            self._add_job(Job(remove_suffix(entry.relative_path), (entry.file,)))
        if count := skipped_suffixes.total():
            suffixes = [suffix for suffix, _ in skipped_suffixes.most_common(_MAX_LISTED_SUFFIXES)]
            warn(
                f"skipped {count} file{'s' * (count > 1)} without an audio extension "
                f"({', '.join(suffixes)})",
                code="skipped_files",
                path=redact_url(directory),
                hint="name a file as an input to have it read",
            )
        if not has_audio and len(self.failures) == failure_count:
            hint = "check the directory's name"
            raise InputError("holds no audio files", path=redact_url(directory), hint=hint)

    def _locate_file(self, path: str, directories: list[str]) -> FileInfo:
        """Return `path` below the first of `directories` where it exists, or else the first."""
        path = locations.to_location(path).removeprefix("./")
        candidates = [
            locations.join_location(directory, path)
            for directory in ([""] if locations.is_absolute(path) else directories)
        ]
        for candidate in candidates:
            job = self.jobs.get((make_absolute(candidate),))
            try:
                file = job.audio[0] if job else get_store(candidate).stat_file(candidate)
            except InputError:  # An unsupported URL fails its own job later.
                continue
            if file.signature:
                return file
        return FileInfo(candidates[0], None)


def _get_audio_key(audio: tuple[FileInfo, ...]) -> _AudioKey:
    return tuple(make_absolute(file.location) for file in audio)


def _get_default_name(audio: tuple[FileInfo, ...]) -> str:
    first, last = get_file_name(audio[0].location), get_file_name(audio[-1].location)
    return remove_suffix(derive_call_name(first, last)) or "audio"


def _is_valid_id(call_id: str) -> bool:
    parts = call_id.replace("\\", "/").split("/")
    return "\0" not in call_id and all(part and not part.startswith(".") for part in parts)


def get_paired_name(name: str) -> str | None:
    """Return the name of the call whose leg has the job name `name`; None if it is not a leg's."""
    partner = find_leg_partner(f"{name}.x")
    return partner and remove_suffix(derive_call_name(f"{name}.x", partner))


def _pair_legs(jobs: dict[_AudioKey, Job]) -> Iterator[Job]:
    """Merge the jobs NAME-in and NAME-out, and drop jobs whose audio is another job's leg."""
    paired_locations = {leg for key in jobs if len(key) == 2 for leg in key}
    names = {job.name for job in jobs.values()}
    for key, job in jobs.items():
        if len(key) == 1 and key[0] in paired_locations:
            continue
        if len(key) > 1 or not (partner_location := find_leg_partner(key[0])):
            yield job
            continue
        partner = None if partner_location in paired_locations else jobs.get((partner_location,))
        if partner and _can_pair(job, partner):
            paired_locations.add(partner_location)
            first, second = sorted((job, partner), key=lambda leg: leg.name.lower())
            yield _merge_legs(first, second, names)
            continue
        if not partner:
            warn(
                f"is named as one leg of a call, but {get_file_name(partner_location)} is not "
                "among the inputs, so it is processed alone",
                code="missing_leg",
                path=job.source,
            )
        yield job


def _can_pair(first: Job, second: Job) -> bool:
    """Return False if a call list gave the jobs unrelated ids or conflicting options."""
    agree = all(second.options.get(name, value) == value for name, value in first.options.items())
    return agree and find_leg_partner(f"{first.name}.x") == f"{second.name}.x"


def _merge_legs(first: Job, second: Job, names: set[str]) -> Job:
    name = get_paired_name(first.name) or first.name
    is_listed = first.columns is not None or second.columns is not None
    return Job(
        name=f"{name}-legs" if name in names else name,  # Asterisk can keep the mix, NAME.wav, too.
        audio=first.audio + second.audio,
        options={**second.options, **first.options},
        columns={**(second.columns or {}), **(first.columns or {})} if is_listed else None,
        separate_jobs=(first, second),
    )
