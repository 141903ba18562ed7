"""`diarize_many`: validating a request and planning its batch."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from duologue import diarization
from duologue.audio import AUDIO_SUFFIXES, Legs
from duologue.batch.jobs import BatchConfig, Exporter, Job, JobFailure, compute_fingerprint
from duologue.batch.manifest import CALLS_TABLE, FAILURES_TABLE, FORMAT_BY_SUFFIX
from duologue.batch.naming import disambiguate_names, list_stored_names, reject_duplicate_names
from duologue.batch.output_directory import OutputDirectory
from duologue.batch.planning import Plan, plan_jobs
from duologue.batch.runner import Batch
from duologue.batch.sidecars import SidecarIndex
from duologue.calls.writers import build_missing_words_error
from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import StrPath, compute_file_digest, get_stat_signature, walk_files
from duologue.formats.catalog import DEFAULT_FORMATS, WORD_FORMATS, parse_formats, split_extension
from duologue.formats.sidecars import SidecarKind
from duologue.pipeline.options import CHOICES, FILE_OPTIONS, OptionKeywords, Options
from duologue.storage.locations import (
    get_file_name,
    is_url,
    join_location,
    make_absolute,
    redact_url,
    remove_suffix,
    to_location,
)
from duologue.storage.registry import is_directory
from duologue.version import __version__

type Inputs = StrPath | Legs | Iterable[StrPath | Legs]

_SIDECAR_KINDS: tuple[SidecarKind, ...] = ("turns", "transcript")
# The options that name one file for all calls.
_SHARED_FILE_OPTIONS = tuple(name for name in FILE_OPTIONS if name not in _SIDECAR_KINDS)
_OUTPUT_SUFFIXES = tuple(suffix.lower() for suffix in FORMAT_BY_SUFFIX)


def diarize_many(
    inputs: Inputs = (),
    output: StrPath | None = None,
    *,
    formats: str | Iterable[str] = DEFAULT_FORMATS,
    calls: StrPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    discard_corrections: bool = False,
    **options: Unpack[OptionKeywords],
) -> Batch:
    """Diarize many calls. The work is done while the returned iterator is consumed.

    An unusable input yields a failed outcome instead of raising an exception.

    Args:
        inputs: Files, directories, URLs and `Legs`.
        output: A directory or URL for the results. Calls that are up to date there are skipped,
            and outcomes come in order of completion. If None, they come in input order.
        formats: The formats to write, as names or one comma-separated string.
        calls: A call list, whose calls are added to `inputs`.
        jobs: The number of worker processes; by default the number of usable cores.
        scheduler: The address of a Dask scheduler to run on.
        force: Process every call again, and replace read-only files and files that duologue did
            not write. Corrections are kept.
        discard_corrections: Process every call again, and discard its corrections and edits.
        **options: The fields of `Options`.

    Raises:
        UsageError: The arguments are invalid.
        DuologueError: The call list, a shared file or the output directory is unusable. This can
            also be raised during iteration.
    """
    return prepare_batch(
        inputs,
        output,
        options=Options.from_keywords(options),
        formats=formats,
        calls=calls,
        jobs=jobs,
        scheduler=scheduler,
        force=force,
        discard_corrections=discard_corrections,
    )


def prepare_batch(
    inputs: Inputs,
    output: StrPath | None,
    *,
    options: Options,
    formats: str | Iterable[str],
    calls: StrPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    discard_corrections: bool = False,
    exporter: Exporter | None = None,
) -> Batch:
    """Like `diarize_many`, with outputs from an `exporter`; `formats` may then be empty."""
    formats = parse_formats(formats)
    if not formats and not exporter:
        raise UsageError("no format is requested", hint="give one, such as rttm")
    _validate_usage(options, formats, jobs, scheduler)

    def locate(path: StrPath) -> str:
        # Workers on other machines have their own working directories.
        return make_absolute(to_location(path)) if scheduler else to_location(path)

    sources = [
        Legs(locate(s.first), locate(s.second)) if isinstance(s, Legs) else locate(s)
        for s in ([inputs] if isinstance(inputs, str | os.PathLike | Legs) else inputs)
    ]
    call_list = None if calls is None else locate(calls)
    paths: dict[str, Any] = {n: locate(p) for n in FILE_OPTIONS if (p := getattr(options, n))}
    options = replace(options, **paths)
    directory = None if output is None else OutputDirectory(locate(output))
    if directory and names_output_file(directory.location):
        hint = "give a directory, or call `Call.write` for one file"
        raise UsageError("names a file", path=redact_url(directory.location), hint=hint)

    is_excluded = _build_exclusion_test(options, directory, call_list, sources, bool(exporter))
    plan = plan_jobs(sources, call_list, is_excluded)
    if directory:
        taken = list_stored_names(directory, plan.jobs)
        plan = _apply_step(plan, reject_duplicate_names(plan.jobs, taken))
        if "csv" in formats:
            plan = _apply_step(plan, map(_reject_table_name, plan.jobs))
    else:
        plan = _apply_step(plan, reject_duplicate_names(disambiguate_names(plan.jobs), {}))
    has_several_calls = len(plan.jobs) + len(plan.failures) > 1
    for kind in _SIDECAR_KINDS:
        if location := paths.get(kind):
            index = SidecarIndex(kind, location, directory, has_several_calls=has_several_calls)
            plan = _apply_step(plan, index.attach_sidecars(plan.jobs))
    config = BatchConfig(
        options=options,
        output=directory.location if directory else None,
        formats=formats,
        force=force,
        discard_corrections=discard_corrections,
        require_matching_id=has_several_calls,
        exporter=exporter,
        call_list=call_list and redact_url(make_absolute(call_list)),
        run_id=os.urandom(16).hex(),
        version=__version__,
        fingerprint=_compute_config_fingerprint(options, exporter) if directory else "",
    )
    return Batch(plan, config, jobs, scheduler)


def names_output_file(location: str) -> bool:
    """Return whether `location` has an output format's extension and is not a directory."""
    try:
        split_extension(get_file_name(location))
    except UsageError:
        return False
    return not is_directory(location)


def list_shared_files(options: Options) -> list[str]:
    """Return the paths of the model, the voices and the cues."""
    paths = [getattr(options, name) for name in _SHARED_FILE_OPTIONS]
    if not options.model and not options.turns:
        # `model_file.get_shipped_model_path` would import NumPy in a run with nothing to do.
        name = f"{options.method or CHOICES['method'][0]}.npz"
        paths.append(Path(diarization.__file__).with_name("models") / name)
    return [os.fspath(path) for path in paths if path]


def _validate_usage(
    options: Options, formats: tuple[str, ...], jobs: int | None, scheduler: str | None
) -> None:
    for name in FILE_OPTIONS:
        value = getattr(options, name)
        if not isinstance(value, str | os.PathLike | None):
            raise UsageError(t"{Option(name)} serves many calls", hint="give a file or a directory")
        if name in _SHARED_FILE_OPTIONS and value and is_url(os.fspath(value)):
            hint = "give a path that every worker can read"
            raise UsageError(t"{Option(name)} does not accept a URL", hint=hint)
    if not (options.transcript or options.uses_recognizer):
        for name in set(formats).intersection(WORD_FORMATS):
            raise build_missing_words_error(name)
    if jobs is not None and not (hasattr(jobs, "__index__") and jobs >= 1):
        raise UsageError(t"{Option('jobs')} is {jobs!r}", hint="use a whole number from 1")
    if jobs and scheduler:
        raise UsageError(t"{Option('jobs')} contradicts {Option('scheduler')}", hint="drop one")


def _build_exclusion_test(
    options: Options,
    directory: OutputDirectory | None,
    call_list: str | None,
    sources: list[str | Legs],
    exports_audio: bool,
) -> Callable[[str], bool]:
    """Return a test for files that belong to the run: its sidecars, options' files and outputs."""
    named = [call_list, *(getattr(options, name) for name in FILE_OPTIONS)]
    locations = {make_absolute(location) for location in named if location}
    output = directory and make_absolute(directory.location).rstrip("/")
    prefixes = tuple(join_location(path, "") for path in (*locations, output) if path)
    inputs = [make_absolute(source) + "/" for source in sources if isinstance(source, str)]
    # Exported audio below an input directory must not become an input of the next run.
    excludes_audio = (
        exports_audio and output and not any(p.startswith(f"{output}/") for p in inputs)
    )

    def is_excluded(location: str) -> bool:
        if location[location.rfind(".") :].lower() in AUDIO_SUFFIXES:
            return bool(excludes_audio) and make_absolute(location).startswith(f"{output}/")
        location = make_absolute(location)
        return location in locations or (
            location.startswith(prefixes) and location.lower().endswith(_OUTPUT_SUFFIXES)
        )

    return is_excluded


def _reject_table_name(job: Job) -> Job | JobFailure:
    if job.name not in map(remove_suffix, (CALLS_TABLE, FAILURES_TABLE)):
        return job
    hint = t"rename it, or set an id with {Option('calls')}"
    error = InputError(f"would replace the table {job.name}.csv", path=job.source, hint=hint)
    return JobFailure.from_job(job, error)


def _apply_step(plan: Plan, results: Iterable[Job | JobFailure]) -> Plan:
    """Return `plan` with the jobs in `results`, and with the failures in `results` added."""
    jobs, failures = [], list(plan.failures)
    for result in results:
        if isinstance(result, Job):
            jobs.append(result)
        else:
            failures.append(result)
    return plan._replace(jobs=jobs, failures=failures)


def _compute_config_fingerprint(options: Options, exporter: Exporter | None) -> str:
    digests = []
    for path in list_shared_files(options):
        try:
            digests.append(compute_file_digest(path))
        except OSError as error:
            cause = f"cannot read it ({error.strerror})"
            raise InputError(cause, path=path, hint="check its permissions") from error
    whisper_signatures = []
    if options.uses_recognizer and Path(options.whisper_model).is_dir():  # Too large to hash.
        signatures = (get_stat_signature(file.path) for file in walk_files(options.whisper_model))
        whisper_signatures = [(s.size, s.mtime_ns) for s in signatures if s]
    provenance = options.get_provenance()
    return compute_fingerprint(__version__, provenance, digests, whisper_signatures, repr(exporter))
