"""`duologue review`."""

import os
import signal
import sqlite3
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from duologue.cli.index_progress import IndexProgress
from duologue.core.errors import DuologueError
from duologue.review.checks import CHECKS_FILE_NAME
from duologue.review.library import CallLibrary
from duologue.review.results import ResultDirectory


@click.command()
@click.argument("results")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8100,
    show_default=True,
    metavar="N",
    help="The port; 0 selects a free one.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Any address but loopback needs DUOLOGUE_API_KEY.",
)
@click.option(
    "--checks",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help=f"The checks.  [default: RESULTS/{CHECKS_FILE_NAME}, else built-in ones]",
)
@click.option(
    "--audio",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    metavar="DIR",
    help="Where the recordings are now, if they were moved.",
)
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
def command(
    results: str,
    port: int,
    host: str,
    checks: Path | None,
    audio: tuple[Path, ...],
    no_browser: bool,
) -> None:
    """Review RESULTS, an output directory of `duologue diarize`, in the browser.

    Compare agents, find the calls to listen to, search what was said, and correct calls in place.
    """
    try:
        from duologue.review.web.app import create_app, run_server, watch_in_background
        from duologue.service.security import create_listener, format_listener_url, read_api_key
    except ModuleNotFoundError as error:
        hint = "install the extra `serve`: pip install 'duologue[serve]'"
        raise DuologueError(f"review needs the package {error.name}", hint=hint) from None

    api_key = read_api_key(host)
    directory = ResultDirectory(results, audio)
    try:
        library = CallLibrary(directory, checks or directory.path / CHECKS_FILE_NAME)
    except sqlite3.Error as error:
        cause, hint = f"cannot open the index ({error})", "check the free space, or delete the file"
        raise DuologueError(cause, path=directory.index_path, hint=hint) from error
    app = create_app(library, api_key=api_key)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that calls.csv is completed.
    with (
        suppress(KeyboardInterrupt),
        create_listener(host, port) as listener,
        watch_in_background(library, IndexProgress()),
    ):
        url = format_listener_url(listener)
        print(f"Reviewing at {url}  (Ctrl+C stops)", flush=True)
        if not no_browser and _has_desktop():
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        run_server(app, listener)


def _has_desktop() -> bool:
    """Without a display, `webbrowser` would start a text browser in this terminal."""
    has_display = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    return bool(has_display) and sys.stdout.isatty()
