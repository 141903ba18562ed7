"""`duologue diarize`: who spoke when, for one call or a batch."""

from typing import Any

import click

from duologue.audio import Legs
from duologue.batch.api import diarize_many, names_output_file
from duologue.batch.jobs import Outcome
from duologue.batch.runner import Batch
from duologue.cli.batch_run import add_batch_options, collect_sources, run_batch
from duologue.cli.options import add_diarize_options
from duologue.core.errors import UsageError
from duologue.core.files import write_text
from duologue.core.output_paths import validate_output_path
from duologue.formats.catalog import DEFAULT_FORMATS, SUFFIXES, parse_formats, split_extension
from duologue.storage.locations import is_url

# The formats in which one stream can hold several calls.
CONCATENABLE_FORMATS = ("timeline", "rttm", "json", "stm", "ctm")


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option(
    "-o",
    "--output",
    metavar="DIR|FILE",
    help="Write to this directory or URL, or one call to a file such as call.json.",
)
@click.option(
    "--format",
    "formats",
    metavar="NAME,...",
    multiple=True,
    help=f"Any of {', '.join(SUFFIXES)}.  [default: timeline; with -o, rttm,json]",
)
@add_diarize_options
@add_batch_options
@click.option(
    "--discard-corrections", is_flag=True, help="Process every call again, without your edits."
)
def command(
    inputs: tuple[str, ...],
    output: str | None,
    formats: tuple[str, ...],
    legs: tuple[tuple[str, str], ...],
    **keywords: Any,
) -> None:
    """Say who spoke when, and who is the customer.

    INPUT is an audio file, a directory to search, a URL, or - for standard input. With -o DIR, a
    rerun processes only new and changed calls, and keeps your corrections.
    """
    sources = collect_sources(inputs, legs, keywords["calls"], output)
    formats = parse_formats(",".join(formats)) if formats else ()
    if not output:
        _print_results(sources, formats or ("timeline",), keywords)
    elif not is_url(output) and names_output_file(output):
        _write_file(sources, output, formats, keywords)
    else:
        formats = formats or DEFAULT_FORMATS
        run_batch(
            lambda: diarize_many(sources, output, formats=formats, **keywords), has_output=True
        )


def _get_single_file_format(formats: tuple[str, ...]) -> str:
    if sum(len(SUFFIXES[name]) for name in formats) > 1:
        cause = f"--format {','.join(formats)} makes several files"
        raise UsageError(cause, hint="give a directory with -o")
    return formats[0]


def _print_results(
    sources: list[str | Legs], formats: tuple[str, ...], keywords: dict[str, Any]
) -> None:
    format_name, separator = _get_single_file_format(formats), ""

    def create_batch() -> Batch:
        batch = diarize_many(sources, formats=formats, **keywords)
        if batch.due > 1 and format_name not in CONCATENABLE_FORMATS:
            raise UsageError(f"--format {format_name} holds one call per file", hint="add -o DIR")
        return batch

    def print_call(outcome: Outcome) -> None:
        nonlocal separator
        if outcome.call:
            text = separator + outcome.call.render(format_name)
            click.echo(text.encode("utf-8", "surrogateescape"), nl=False)
            separator = "\n" if format_name == "timeline" else ""

    run_batch(create_batch, has_output=False, handle_outcome=print_call)


def _write_file(
    sources: list[str | Legs], path: str, formats: tuple[str, ...], keywords: dict[str, Any]
) -> None:
    format_name = _get_single_file_format(formats or (split_extension(path)[1],))
    several_calls_error = UsageError(
        "names one file, but there are several calls", path=path, hint="give a directory with -o"
    )
    is_written = False

    def create_batch() -> Batch:
        batch = diarize_many(sources, formats=format_name, **keywords)
        if batch.due > 1:
            raise several_calls_error
        inputs = [file.location for job in batch.pending_jobs for file in job.inputs]
        inputs += keywords.values()
        validate_output_path(path, inputs=inputs, force=keywords["force"])
        return batch

    def write_call(outcome: Outcome) -> None:
        nonlocal is_written
        if outcome.call and is_written:  # Two files that were named like legs are unrelated.
            raise several_calls_error
        if outcome.call:
            write_text(path, outcome.call.render(format_name), force=keywords["force"])
            is_written = True

    run_batch(create_batch, has_output=False, handle_outcome=write_call)
