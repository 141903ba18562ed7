"""The progress callback of long loops."""

from collections.abc import Callable, Iterable
from typing import Any

# Takes the steps, a description and the step count; yields the steps while reporting progress.
Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]


def skip_progress(steps: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    """Return `steps` without reporting progress."""
    return steps
