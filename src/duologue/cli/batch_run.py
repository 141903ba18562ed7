"""What the commands that run a batch share: options, progress, the summary and the exit status."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import click

from duologue.audio import Legs
from duologue.batch import Batch, Outcome
from duologue.cli.output import print_diagnostic
from duologue.core.allocator import retain_freed_memory
from duologue.core.errors import UsageError

INTERRUPTED_EXIT_STATUS = 130  # What shells report for Ctrl-C.

_BATCH_OPTIONS = (
    click.option("--legs", nargs=2, multiple=True, metavar="A B", help="Two files of one call."),
    click.option("--calls", metavar="FILE.csv", help="The phone system's list of calls."),
    click.option("-j", "--jobs", type=int, metavar="N", help="Worker processes.  [default: cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "--force",
        is_flag=True,
        help="Process every call again, and replace read-only files and others' files.",
    ),
)


def add_batch_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Add --legs, --calls, --jobs, --scheduler and --force."""
    for add_option in reversed(_BATCH_OPTIONS):
        command = add_option(command)
    return command


def collect_sources(
    inputs: tuple[str, ...],
    legs: tuple[tuple[str, str], ...],
    calls: str | None,
    output: str | None,
) -> list[str | Legs]:
    """Validate the arguments that name files, and return the inputs of the batch."""
    if not (inputs or legs or calls):
        raise click.UsageError("Missing argument 'INPUT...', --legs or --calls.")
    if "" in (output, *inputs):
        raise UsageError("a path is empty", hint="check the shell variable that should hold it")
    return [*inputs, *(Legs(*pair) for pair in legs)]


@dataclass
class BatchSummary:
    """The number of outcomes of each status, and the duration of the processed audio."""

    counts: Counter[str] = field(default_factory=Counter)
    audio_seconds: float = 0.0

    def add_outcome(self, outcome: Outcome) -> None:
        self.counts[outcome.status] += 1
        self.audio_seconds += outcome.call.duration if outcome.call else 0.0

    def __str__(self) -> str:
        return (
            f"{self.counts['done']} done ({self.audio_seconds / 3600:.2f} h), "
            f"{self.counts['current']} up to date, {self.counts['failed']} failed"
        )


def run_batch(
    create_batch: Callable[[], Batch],
    *,
    has_output: bool,
    handle_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> None:
    """Run a batch and report on stderr. Exits with 1 if a call failed and with 130 on Ctrl-C.

    Args:
        create_batch: Plans the batch.
        has_output: Whether the batch writes to an output directory.
        handle_outcome: Called with each outcome.
    """
    retain_freed_memory()
    summary, batch = BatchSummary(), None
    try:
        with create_batch() as batch:
            shares_terminal = not has_output and sys.stdout.isatty()
            has_progress = batch.due > 1 and sys.stderr.isatty() and not shares_terminal
            with _show_progress(batch, summary) if has_progress else nullcontext() as update:
                for outcome in batch:
                    summary.add_outcome(outcome)
                    handle_outcome(outcome)
                    if update and batch.finished:
                        update()
    except KeyboardInterrupt:
        print_diagnostic("stopped", "run the same command to resume" if has_output else "by Ctrl-C")
        sys.exit(INTERRUPTED_EXIT_STATUS)
    finally:
        for error in batch.errors if batch else ():
            print_diagnostic("error", error)
    if has_output and (summary.counts.total() > 1 or summary.counts["current"]):
        print(f"duologue: {summary}", file=sys.stderr)
    if batch.errors:
        sys.exit(1)


@contextmanager
def _show_progress(batch: Batch, summary: BatchSummary) -> Iterator[Callable[[], None]]:
    """Display a progress bar, and yield a function that updates it."""
    from rich import progress  # Only a run on a terminal pays for this import.
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(bar_width=None),
        progress.MofNCompleteColumn(),
        progress.TextColumn("calls, {task.description}"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        refresh_per_second=2,
        speed_estimate_period=300,
        redirect_stdout=False,
        transient=True,
    )

    def update_bar() -> None:
        speed = summary.audio_seconds / (bar.tasks[0].elapsed or 1)
        text = f"{summary.audio_seconds / 3600:.1f} h of audio, {speed:,.0f}x real time,"
        text += f" {len(batch.errors)} failed," if batch.errors else ""
        bar.update(task_id, completed=batch.finished, description=text)

    with bar:
        task_id = bar.add_task("starting,", total=batch.due)
        yield update_bar
