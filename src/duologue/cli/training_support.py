"""What the `train` and `finetune` commands share."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.logging import RichHandler
from rich.progress import track

from duologue.core.errors import DuologueError, InputError, UsageError
from duologue.core.output_paths import validate_output_path
from duologue.core.progress import Progress


def require_training_extra() -> None:
    """Raise `DuologueError` unless the libraries of the extra `train` are installed."""
    if not (find_spec("torch") and find_spec("onnx")):
        raise DuologueError(
            "training the default method needs PyTorch and ONNX",
            hint="run `uv pip install '.[train]'` in a clone of duologue",
        )


def validate_model_path(output: Path, inputs: Iterable[object]) -> None:
    """Raise `UsageError` now if writing `output` would fail, or do harm, after the training."""
    hint = "give -o another file"
    try:
        validate_output_path(output, inputs=inputs)
    except InputError as error:
        raise UsageError(error.cause, path=output, hint=hint) from None
    directory = next(parent for parent in output.resolve().parents if os.path.lexists(parent))
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise UsageError("is not a writable directory", path=directory, hint=hint)


@contextmanager
def report_progress() -> Iterator[Progress]:
    """Yield a progress bar on stderr, where the training's log goes too."""
    console, logger = Console(stderr=True), logging.getLogger("duologue.training")
    handler = RichHandler(console=console, show_level=False, show_path=False)

    def track_steps(steps: Iterable[Any], description: str, total: int) -> Iterable[Any]:
        return track(steps, description, total, console=console, refresh_per_second=2)

    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield track_steps
    finally:
        logger.removeHandler(handler)
