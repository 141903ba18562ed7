"""`duologue redact`: recordings with their identifiers silenced."""

from functools import partial
from typing import Any

import click

from duologue import redaction
from duologue.audio import Legs
from duologue.batch.api import prepare_batch
from duologue.cli.audio_argument import open_call
from duologue.cli.batch_run import add_batch_options, collect_sources, run_batch
from duologue.cli.options import add_diarize_options
from duologue.core.errors import UsageError
from duologue.core.files import is_directory
from duologue.formats.catalog import SUFFIXES
from duologue.pipeline.diarizer import diarize
from duologue.pipeline.options import FILE_OPTIONS, Options
from duologue.storage.locations import is_url


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="DIR|FILE",
    help="Write to this directory or URL, or one call to a file such as call.wav.",
)
@click.option(
    "--format",
    "formats",
    metavar="NAME,...",
    multiple=True,
    help=f"Redacted results to write beside the audio: {', '.join(SUFFIXES)}.  [default: json]",
)
@partial(add_diarize_options, exclude=("redact",))
@add_batch_options
def command(
    inputs: tuple[str, ...],
    output: str,
    formats: tuple[str, ...],
    legs: tuple[tuple[str, str], ...],
    calls: str | None,
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    **keywords: Any,
) -> None:
    """Write recordings in which spoken and keyed numbers are silenced.

    INPUT is an audio file, a directory to search, or a URL. Without --transcript, the calls are
    transcribed. A call that cannot be redacted fails, and nothing is written for it. With -o DIR,
    a rerun processes only new and changed calls.
    """
    sources = collect_sources(inputs, legs, calls, output)
    options = Options.from_keywords(keywords | {"redact": True})
    if redaction.has_audio_suffix(output) and not is_url(output) and not is_directory(output):
        if len(sources) != 1 or calls or scheduler or formats or any(map(is_directory, inputs)):
            cause = "names one audio file, but the other arguments describe a batch"
            raise UsageError(cause, path=output, hint="give a directory with -o")
        _redact_file(sources[0], output, options, force=force)
        return
    create_batch = partial(
        prepare_batch,
        sources,
        output,
        options=options,
        formats=",".join(formats) or "json",
        calls=calls,
        jobs=jobs,
        scheduler=scheduler,
        force=force,
        exporter=redaction.RedactedAudioExporter(),
    )
    run_batch(create_batch, has_output=True)


def _redact_file(source: str | Legs, path: str, options: Options, *, force: bool) -> None:
    """Write one call's audio, and print the start, end and kind of each redaction."""
    inputs = list(source) if isinstance(source, Legs) else [source]
    inputs += (getattr(options, name) for name in FILE_OPTIONS)
    redaction.validate_audio_path(path, inputs, force=force)
    if isinstance(source, Legs):
        audio = open_call(None, (str(source[0]), str(source[1])), options.raw)
    else:
        audio = open_call(source, None, options.raw)
    call = diarize(audio, **options.get_keywords())
    redaction.write_redacted_audio(audio, call, path, force=force)
    for item in call.redactions:
        click.echo(f"{item.start:.3f}\t{item.end:.3f}\t{item.kind}")
