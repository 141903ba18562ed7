"""`duologue score`. Each subcommand imports its scorer when it runs."""

import os
import sys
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

_EDIT_COLORS = {"S": "yellow", "D": "red", "I": "cyan"}


@click.group()
def command() -> None:
    """Score turns or words against a reference."""


@command.command("turns")
@click.argument("reference")
@click.argument("hypothesis")
@create_collar_option("Exclude on each side of a reference boundary.  [default: 0.25]")
@add_turn_options
@add_json_option
def print_turn_score(reference: str, hypothesis: str, as_json: bool, **options: Any) -> None:
    """Compute DER, JER and the customer's F.

    Each side is an RTTM file, a result JSON, a transcript with speaker labels, a directory of
    these, or a Kaldi data directory.
    """
    from duologue.scoring.der.report import format_turn_score
    from duologue.scoring.der.score import score_turns

    score = score_turns(reference, hypothesis, **select_given_options(options))
    if as_json:
        print_json(score.as_dict())
    else:
        print_text(format_turn_score(score))


@command.command("words")
@click.argument("reference", type=PathArgument)
@click.argument("hypothesis", type=PathArgument)
@add_word_options
@create_collar_option("For tcpWER, the maximum distance between paired words.  [default: 5]")
@click.option("--utterances", is_flag=True, help="Show each utterance's counts and alignment.")
@click.option("--confusions", default=0, metavar="N", help="List the N most frequent errors.")
@add_json_option
def print_word_score(
    reference: PathArgument,
    hypothesis: PathArgument,
    utterances: bool,
    confusions: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Compute WER with NIST's counts; with speakers, also cpWER, tcpWER and WDER.

    Each side is trn, Kaldi text, plain lines, STM, CTM, a result JSON, a recognizer's
    transcript, subtitles, a directory of these, or a Kaldi data directory.
    """
    from duologue.scoring.wer.report import format_alignment, format_word_score
    from duologue.scoring.wer.score import score_words

    score = score_words(reference, hypothesis, **select_given_options(options))
    if as_json:
        print_json(score.as_dict(utterances=utterances, confusions=confusions))
        return
    if utterances:
        import shutil  # It loads four compression libraries.

        line_width = shutil.get_terminal_size((100, 0)).columns
        use_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")

        def highlight(edit: str, text: str) -> str:
            return click.style(text, fg=_EDIT_COLORS[edit]) if use_color else text

        for alignment in score.utterances:
            print_text(format_alignment(alignment, line_width, highlight))
    print_text(format_word_score(score, characters=options["characters"], confusions=confusions))
