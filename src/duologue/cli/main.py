"""The Click group. A subcommand's module is imported only when it is run."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from duologue.cli.output import report_errors
from duologue.version import __version__

# Module `duologue.cli.commands.NAME` defines `command`.
SUMMARIES = {
    "demo": "Diarize the bundled call and score the result.",
    "diarize": "Say who spoke when, and who is the customer.",
    "stream": "Label a live call while it arrives.",
    "enroll": "Enroll a speaker, to identify them on later calls.",
    "extract": "Save one party's audio.",
    "redact": "Silence card numbers and other identifiers in recordings.",
    "decode": "Write any recording to standard output as WAV.",
    "view": "Make a page to see and hear a call.",
    "review": "Review a directory of calls in the browser.",
    "search": "Search what was said in a directory of calls.",
    "serve": "Diarize uploads and live calls over HTTP and WebSocket.",
    "score": "Score turns or words against a reference.",
    "compare": "Test whether systems differ significantly.",
    "sclite": "Score with sclite's own flags and reports.",
    "submission": "Run NIST's October 1989 evaluation protocol.",
    "simulate": "Make labeled calls from single-speaker speech.",
    "train": "Train a model from single-speaker speech.",
    "finetune": "Adapt the model to your own calls.",
}


class LazyGroup(click.Group):
    """Loads each command on demand, and reports its errors and warnings on stderr."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            import_module(f"duologue.cli.commands.{cmd_name}").command
            if cmd_name in SUMMARIES
            else None
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with report_errors():
            return super().main(*args, **kwargs)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="duologue")
def cli() -> None:
    """Who spoke when on a phone call, and speech scoring as NIST does it."""


def main() -> None:
    """Run the command line."""
    # The matrices are small, so BLAS threads only cost start-up time. Parallel work uses --jobs.
    if sys.argv[1:2] not in (["train"], ["finetune"]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1:2] in (["score"], ["sclite"]):
        gc.disable()  # Scoring allocates many small values and no reference cycles.
    else:
        gc.set_threshold(50_000)  # Imports create many objects and almost no garbage.
    if sys.stdout is None:  # It was closed. Writes to this descriptor fail, and are reported.
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115, PTH123
    try:
        cli(prog_name="duologue")
    finally:
        # Skip the collection at interpreter exit, which would visit every object. Triton, which
        # PyTorch imports, would report the frozen objects as leaks.
        if "triton" not in sys.modules:
            gc.freeze()
