"""Timing whole processes, and printing tables, for every benchmark."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
# A child's peak memory starts from its parent's, so a minimal interpreter spawns it.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Timing(NamedTuple):
    """CPU and wall-clock seconds, peak resident megabytes, and the output of a process."""

    cpu: float
    wall: float
    megabytes: float
    stdout: str


def time_command(command: Sequence[object], *, repeats: int = 1, **options) -> Timing:
    """Run `command` on one thread `repeats` times; return the run with the least CPU time."""
    runs = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as usage:
            arguments = [sys.executable, "-S", "-c", _LAUNCHER, usage.name, *map(str, command)]
            start = time.perf_counter()
            process = subprocess.run(
                arguments, capture_output=True, text=True, env=os.environ | ONE_THREAD, **options
            )
            wall = time.perf_counter() - start
            if process.returncode:
                raise SystemExit(f"{command[0]} failed:\n{process.stderr[-2000:]}")
            cpu, megabytes = map(float, usage.read().split())
        runs.append(Timing(cpu, wall, megabytes, process.stdout))
    return min(runs)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
