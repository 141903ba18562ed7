"""`duologue compare`."""

from typing import Any

import click

from duologue.cli.score_output import print_json, print_text
from duologue.cli.scoring_options import (
    PathArgument,
    add_json_option,
    add_turn_options,
    add_word_options,
    create_collar_option,
    select_given_options,
)


@click.command()
@click.argument("reference", type=PathArgument)
@click.argument("hypotheses", type=PathArgument, nargs=-1, required=True)
@click.option(
    "--metric",
    type=click.Choice(["wer", "cpwer", "tcpwer", "wder", "der"]),
    help="[default: der if the reference is RTTM or a result, else wer]",
)
@add_word_options
@create_collar_option("As in `score turns` for DER, and in `score words` for tcpWER.")
@add_turn_options
@add_json_option
def command(
    reference: PathArgument, hypotheses: tuple[PathArgument, ...], as_json: bool, **options: Any
) -> None:
    """Test whether two or more systems differ significantly."""
    from duologue.scoring.comparison import compare
    from duologue.scoring.comparison_report import format_comparison

    comparison = compare(reference, *hypotheses, **select_given_options(options))
    if as_json:
        print_json(comparison.as_dict())
    else:
        print_text(format_comparison(comparison))
