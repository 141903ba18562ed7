"""`duologue stream`."""

from functools import partial
from typing import Any

import click

import duologue
from duologue.cli.options import add_diarize_options
from duologue.pipeline.options import DEFAULT_LATENCY_SECONDS


@click.command()
@click.argument("source")
@click.option(
    "--latency",
    type=float,
    default=DEFAULT_LATENCY_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="The maximum delay between speech and its label.",
)
@partial(add_diarize_options, exclude=("turns", "method"))
def command(source: str, latency: float, **options: Any) -> None:
    """Label speech while it arrives, printing each event as a line of JSON.

    SOURCE is a file, a named pipe, or - for standard input. The last event is the call's result.
    """
    for event in duologue.stream_source(duologue.Diarizer(**options), source, latency):
        click.echo(event.to_json())
