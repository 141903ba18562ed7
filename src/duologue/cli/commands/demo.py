"""`duologue demo`."""

from pathlib import Path

import click

import duologue
from duologue import demo
from duologue.formats.catalog import DEFAULT_FORMATS
from duologue.scoring.der.report import format_turn_score


@click.command()
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="DIR",
              help="Also write the result there, as RTTM and JSON.")  # fmt: skip
def command(output: Path | None) -> None:
    """Diarize the bundled call; print its timeline and its score against the reference.

    The call is synthetic, so its score says nothing of the accuracy on real ones.
    """
    call = duologue.diarize(demo.AUDIO)
    click.echo(call.render())
    click.echo(format_turn_score(duologue.score_turns(demo.TURNS, call)))
    if output:
        for name in DEFAULT_FORMATS:
            call.write(output / f"{call.recording}.{name}")
    click.echo(f"\nThe call, two synthetic voices, is {demo.AUDIO}", err=True)
