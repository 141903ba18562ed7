"""The options shared by every command that diarizes."""

from collections.abc import Callable, Container
from typing import Any

import click

from duologue.pipeline.options import CHOICES, DEFAULT_WHISPER, Options, format_flag

# Field of `Options`: (metavar, help text).
HELP = {
    "speakers": ("N", "The number of speakers, if you know it."),
    "min_speakers": ("N", "Find at least this many speakers."),
    "max_speakers": ("N", "Find at most this many speakers."),
    "method": (None, "The diarization method.  [default: bayes]"),
    "model": ("FILE", "A model made by `duologue train` or `finetune`."),
    "raw": ("ENCODING:RATE:CHANNELS", "The format of headerless audio."),
    "channels": (None, "Downmix the channels or diarize them separately; auto decides per file."),
    "first": (None, "The first speaker's role, absent better evidence; none assigns no roles."),
    "agent_channel": (None, "The agent's channel in a two-channel recording."),
    "direction": (None, "Who placed the call: the customer (inbound) or the agent (outbound)."),
    "agent_name": ("NAME", "The agent's name, stored in the result."),
    "voices": ("FILE", "Identify the speakers enrolled in this file."),
    "turns": ("FILE|DIR", "Use these turns: RTTM, a result, or a transcript with speakers."),
    "transcript": ("FILE|DIR", "Attribute this transcript's words (JSON, CTM, SRT, WebVTT)."),
    "transcribe": (None, "Transcribe with faster-whisper, on this machine."),
    "whisper": ("MODEL", f"Whisper model, by name or directory.  [default: {DEFAULT_WHISPER}]"),
    "language": ("CODE", "The language to transcribe, such as en.  [default: detected]"),
    "cues": ("FILE", "Additional phrases that indicate an agent or a customer."),
    "redact": (None, "Remove card numbers and other identifiers; transcribes if it must."),
    "redact_kinds": ("KIND,...", "Redact only these, such as card_number,keypad.  [default: all]"),
    "redact_patterns": ("FILE", "Additional patterns and keywords to redact."),
    "hold_seconds": ("S", "Non-talk this long counts as hold."),
    "interruption_seconds": ("S", "An interruption lasts at least this long."),
    "monologue_pause_seconds": ("S", "A monologue continues across pauses up to this long."),
    "backchannel_seconds": ("S", 'A shorter turn is a back-channel, such as "mm-hm".'),
}
_TYPES_BY_METAVAR: dict[str | None, type] = {"N": int, "S": float}

force_option = click.option(
    "--force", is_flag=True, help="Replace the output even if it is a recording or read-only."
)


def add_diarize_options[Command: Callable[..., Any]](
    command: Command, *, exclude: Container[str] = ()
) -> Command:
    """Add a flag for each field of `Options` not in `exclude`, passed under the field's name."""
    for name, (metavar, help_text) in reversed(HELP.items()):
        if name in exclude:
            continue
        default = getattr(Options, name)
        if name in CHOICES:
            settings: dict[str, Any] = {"type": click.Choice(CHOICES[name], case_sensitive=False)}
        elif isinstance(default, bool):
            settings = {"is_flag": True}
        else:
            settings = {"type": _TYPES_BY_METAVAR.get(metavar, str), "metavar": metavar}
        settings |= {"default": default, "show_default": bool(default), "help": help_text}
        command = click.option(format_flag(name), **settings)(command)
    return command
