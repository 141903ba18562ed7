"""`duologue enroll`."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from duologue.cli.output import print_diagnostic
from duologue.core.types import Role


@click.command()
@click.argument("name", required=False)
@click.argument("audio", nargs=-1)
@click.option("--voices", required=True, metavar="FILE", help="The voices file; created if needed.")
@click.option("--role", type=click.Choice(["agent", "customer"]),
              help="NAME's role on calls.  [default: its current role, or agent]")  # fmt: skip
@click.option("--calls", metavar="FILE.csv",
              help="Enroll each agent_name of this call list from their own calls.")  # fmt: skip
@click.option("--raw", metavar="ENCODING:RATE:CHANNELS", help="The format of headerless audio.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N",
              help="With --calls, agents at once.  [default: the cores]")  # fmt: skip
@click.option("--model", metavar="FILE", help="A model other than the shipped one.")
@click.option("--list", "print_list", is_flag=True, help="List the enrolled voices.")
@click.option("--remove", metavar="NAME", help="Erase a voice's speech and voiceprints.")
@click.option("--update", is_flag=True, help="Rebuild the voiceprints after a change of model.")
def command(
    name: str | None,
    audio: tuple[str, ...],
    voices: str,
    role: Role | None,
    calls: str | None,
    raw: str | None,
    jobs: int | None,
    model: str | None,
    print_list: bool,
    remove: str | None,
    update: bool,
) -> None:
    """Enroll NAME's voice from AUDIO, in which only NAME speaks, or all agents of a call list."""
    if sum([name is not None, calls is not None, print_list, remove is not None, update]) != 1:
        raise click.UsageError(
            "give one of NAME AUDIO..., --calls FILE.csv, --list, --remove NAME and --update"
        )
    if role and calls is not None:
        raise click.UsageError("--calls enrolls agents; drop --role")

    from duologue.enrollment import operations

    if print_list:
        for voice in operations.list_voices(voices):
            click.echo(f"{voice.name}\t{voice.role}\t{voice.seconds:.0f} s")
    elif remove is not None:
        operations.remove_voice(remove, voices)
    elif calls is not None:
        from duologue.batch.call_enrollment import enroll_calls

        report = enroll_calls(
            calls, voices=voices, model=model, raw=raw, jobs=jobs, progress=_show_progress
        )
        for voice in report.voices:
            _print_enrolled(voice.name, voice.role, voice.seconds)
        for error in report.errors:
            print_diagnostic("error", error)
        if report.errors:
            sys.exit(1)
    elif name is None:
        operations.update_voices(voices, model)
    else:
        voice = operations.enroll(name, *audio, voices=voices, role=role, model=model, raw=raw)
        _print_enrolled(voice.name, voice.role, voice.seconds)


def _print_enrolled(name: str, role: Role, seconds: float) -> None:
    click.echo(f"Enrolled {name} as {role}, from {seconds:.0f} s of speech", err=True)


def _show_progress(steps: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    with click.progressbar(
        steps, total, description, hidden=not sys.stderr.isatty(), file=sys.stderr
    ) as bar:
        yield from bar
