"""`duologue finetune`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from duologue.cli.batch_run import collect_sources
from duologue.cli.options import HELP, add_diarize_options
from duologue.cli.output import print_diagnostic
from duologue.cli.training_support import report_progress, validate_model_path
from duologue.core.errors import DuologueError, Option
from duologue.finetuning.api import (
    DEFAULT_STEP_COUNT,
    OPTION_NAMES,
    InsufficientDataError,
    finetune,
)


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True,
              help="The model file to write.")  # fmt: skip
@click.option("--music", multiple=True, metavar="FILE|DIR",
              help="Your hold music and prompts, which are not speech.")  # fmt: skip
@click.option("--legs", nargs=2, multiple=True, metavar="A B", help="Two files of one call.")
@click.option("--calls", metavar="FILE.csv", help="The phone system's list of calls.")
@partial(add_diarize_options, exclude=HELP.keys() - OPTION_NAMES)
@click.option("--steps", type=click.IntRange(1), default=DEFAULT_STEP_COUNT, show_default=True,
              help="Batches for each network.")  # fmt: skip
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto",
              show_default=True, help="Where to train.")  # fmt: skip
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed, the same model.")
def command(
    inputs: tuple[str, ...], output: Path, legs: tuple[tuple[str, str], ...], **keywords: Any
) -> None:
    """Adapt the model to your own calls, and test it on some of them.

    INPUT is an audio file, a directory to search or a URL. Calls with a party on each channel need
    no labels. For others, give --turns: RTTM files, or a results directory with your corrections.
    If the new model is worse, nothing is written.
    """
    sources = collect_sources(inputs, legs, keywords["calls"], str(output))
    validate_model_path(output, [*inputs, *keywords["music"], *keywords.values()])
    try:
        with report_progress() as progress:
            report = finetune(sources, output, progress=progress, **keywords)
    except InsufficientDataError as refusal:
        for error in refusal.errors:
            print_diagnostic("error", error)
        raise
    for error in report.errors:
        print_diagnostic("error", error)
    click.echo(report)
    if report.model_path is None:
        raise DuologueError(
            "not written, because the new model is worse on the held-out calls",
            path=output,
            hint=t"keep the old model, or add calls, {Option('music')} or {Option('turns')}",
        )
    click.echo(f"Wrote {output}; use it with --model", err=True)
    if report.errors:
        sys.exit(1)
