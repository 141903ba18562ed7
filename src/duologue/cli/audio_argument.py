"""The audio argument of commands that take one call: a file, standard input or two legs."""

from pathlib import Path

import click

from duologue import audio as audio_io  # Its names load on first use, so --help needs no NumPy.
from duologue.core.diagnostics import warn

legs_option = click.option(
    "--legs", nargs=2, metavar="A B", help="Two files of one call, in place of AUDIO."
)


def open_call(
    audio: str | None, legs: tuple[str, str] | None, raw: str | None
) -> audio_io.Recording:
    """Open the AUDIO argument or the --legs option; exactly one must be set."""
    if legs and not audio:
        return audio_io.open_audio(audio_io.Legs(*legs), raw=raw)
    if legs or not audio:
        raise click.UsageError("Give either AUDIO or --legs A B.")
    recording = audio_io.open_audio(audio, raw=raw)
    if partner := audio_io.find_leg_partner(audio):
        warn(
            "is named as one leg of a call, and is used alone",
            code="single_leg",
            path=audio,
            hint=f"for both, give it and {Path(partner).name} with --legs",
        )
    return recording
