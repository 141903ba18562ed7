"""`duologue view`."""

from pathlib import Path
from typing import Any

import click

from duologue.cli.audio_argument import legs_option, open_call
from duologue.cli.options import add_diarize_options
from duologue.core.errors import InputError
from duologue.view import write_page


@click.command()
@click.argument("inputs", nargs=-1, metavar="AUDIO [RESULT]...")
@click.option("-o", "--output", required=True, metavar="FILE.html", help="The page to write.")
@click.option("--reference", metavar="FILE", help="The true turns, to show where results differ.")
@click.option("--no-audio", is_flag=True, help="Do not embed the audio in the page.")
@click.option("--force", is_flag=True, help="Replace a read-only file, or one that is not HTML.")
@legs_option
@add_diarize_options
def command(
    inputs: tuple[str, ...],
    output: str,
    reference: str | None,
    no_audio: bool,
    force: bool,
    legs: tuple[str, str] | None,
    **options: Any,
) -> None:
    """Write one HTML file in which to play and correct a call. It works offline.

    RESULT is a result JSON or an RTTM; without one, AUDIO is diarized. Several are compared with
    the first, or with --reference.
    """
    audio, results = (inputs[0], inputs[1:]) if inputs and not legs else (None, inputs)
    if audio and Path(audio).is_dir():
        raise InputError(
            "is a directory, and a page shows one call",
            path=audio,
            hint="name a recording, or open a directory of results with `duologue review`",
        )
    recording = open_call(audio, legs, options["raw"])
    write_page(
        recording, output, *results, reference=reference, audio=not no_audio, force=force, **options
    )
