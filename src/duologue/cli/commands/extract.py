"""`duologue extract`."""

from typing import Any

import click

from duologue.calls.extraction import extract, validate_excerpt_path
from duologue.cli.audio_argument import legs_option, open_call
from duologue.cli.options import add_diarize_options, force_option
from duologue.pipeline.diarizer import diarize
from duologue.pipeline.options import FILE_OPTIONS


@click.command()
@click.argument("audio", required=False, metavar="AUDIO")
@click.option(
    "--speaker", default="customer", show_default=True, metavar="ID|ROLE", help="Whose audio."
)
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="A .wav, .flac, .opus, .mp3 or .m4a file."
)
@click.option("--mute", is_flag=True, help="Keep the timing: silence the rest, do not cut it.")
@click.option("--keep-overlap", is_flag=True, help="Keep the parts where someone else talks too.")
@force_option
@legs_option
@add_diarize_options
def command(
    audio: str | None,
    speaker: str,
    output: str,
    mute: bool,
    keep_overlap: bool,
    force: bool,
    legs: tuple[str, str] | None,
    **options: Any,
) -> None:
    """Save one party's audio, in mono, at the recording's own rate."""
    inputs = [audio, *(legs or ()), *(options[name] for name in FILE_OPTIONS)]
    validate_excerpt_path(output, inputs, force=force)
    recording = open_call(audio, legs, options["raw"])
    call = diarize(recording, **options)
    excerpt = extract(recording, call, speaker, mute=mute, keep_overlap=keep_overlap)
    excerpt.write(output, force=force)
