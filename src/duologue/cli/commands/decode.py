"""`duologue decode`."""

import shutil
import sys
import tempfile
from contextlib import ExitStack

import click

from duologue.audio import Legs, open_audio
from duologue.audio.encoder import encode_audio
from duologue.audio.mixing import downmix
from duologue.cli.audio_argument import legs_option, open_call
from duologue.storage.locations import is_url, redact_url
from duologue.storage.registry import get_store


@click.command()
@click.argument("audio", required=False, metavar="AUDIO")
@click.option("--mono", is_flag=True, help="Downmix the channels.")
@click.option("--raw", metavar="ENCODING:RATE:CHANNELS", help="The format of headerless audio.")
@legs_option
def command(audio: str | None, mono: bool, raw: str | None, legs: tuple[str, str] | None) -> None:
    """Write a file or URL to standard output as 16-bit WAV, at its own rate."""
    if sys.stdout.isatty():
        raise click.UsageError("Standard output is a terminal; redirect it to a file or a pipe.")
    with ExitStack() as stack:
        if any(map(is_url, locations := legs or [audio or ""])):
            recordings = [
                open_audio(
                    stack.enter_context(get_store(location).fetch_file(location)),
                    raw=raw,
                    name=redact_url(location),
                )
                for location in locations
            ]
            recording = open_audio(Legs(*recordings)) if legs else recordings[0]
        else:
            recording = open_call(audio, legs, raw)
        blocks = recording.blocks(recording.rate)
        if mono:
            blocks = (downmix(block)[:, None] for block in blocks)
        # The header holds the length, which is known only at the end, and a pipe cannot seek.
        spool = stack.enter_context(tempfile.TemporaryFile())
        encode_audio(spool, ".wav", blocks, recording.rate, 1 if mono else recording.channels)
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
