"""Short test calls, and ways to run `duologue diarize` on them."""

import csv
import os
import subprocess
import sys
import time
import wave
from functools import cache
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import duologue
from duologue import demo
from duologue.audio import open_audio
from duologue.cli.main import cli
from duologue.formats.rttm import read_rttm

RATE = 8000


@cache
def load_samples(speaker=None):
    """Return the bundled call as 16-bit samples; with `speaker`, all other turns are silent."""
    samples = (open_audio(demo.AUDIO).read()[:, 0] * 32767).astype("<i2")
    mask = np.full(len(samples), speaker is None)
    for turn in read_rttm(demo.TURNS)["demo"]:
        mask[int(turn.start * RATE) : int(turn.end * RATE)] |= turn.speaker == speaker
    return samples * mask


def write_call(path, start=0, seconds=10, speaker=None):
    """Write an excerpt of the bundled call as WAV; each `start` gives different audio."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(load_samples(speaker)[start * RATE : (start + seconds) * RATE].tobytes())
    return path


def write_calls(directory, count, seconds=10):
    for index in range(count):
        write_call(directory / f"{index:02}.wav", index, seconds)
    return directory


def write_legs(directory, name):
    """Write NAME-in.wav and NAME-out.wav, whose parties take turns."""
    first = write_call(directory / f"{name}-in.wav", seconds=20, speaker="customer")
    return first, write_call(directory / f"{name}-out.wav", seconds=21, speaker="agent")


def write_turns(path, first="agent", second="customer"):
    path.parent.mkdir(parents=True, exist_ok=True)
    line = "SPEAKER {} 1 {} 4 <NA> <NA> {} <NA> <NA>\n"
    path.write_text(line.format(path.stem, 0.5, first) + line.format(path.stem, 5, second))
    return path


def run_batch(inputs, output, **options):
    """Run a batch in which nothing may fail, and return the ids of the processed calls."""
    outcomes = list(duologue.diarize_many(inputs, output, jobs=1, **options))
    assert [outcome.error for outcome in outcomes if outcome.error] == []
    return sorted(outcome.recording for outcome in outcomes if outcome.status == "done")


def invoke_diarize(*arguments, **options):
    """Run the command in this process."""
    return CliRunner().invoke(
        cli, ["diarize", "--jobs", "1", *map(str, arguments)], catch_exceptions=False, **options
    )


def start_diarize(*arguments, env=None, **options):
    """Start the command in a subprocess."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    command = [sys.executable, "-m", "duologue", "diarize", *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | (env or {}), **options)


def run_diarize(*arguments, **options):
    """Run the command in a subprocess, and wait for it."""
    with start_diarize(*arguments, **options) as process:
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def list_messages(stderr):
    """Return the lines of `stderr`, except for the warning about roles that short calls get."""
    return [line for line in stderr.splitlines() if "; state them with --first" not in line]


def has_warnings(stderr):
    return any("warning" in line for line in list_messages(stderr))


def read_files(directory):
    """Return the content of every file below `directory`, including hidden ones."""
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


def list_visible_files(directory):
    return sorted(name for name in read_files(directory) if not name.startswith("."))


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.005)


# Python runs this when any process starts, including workers.
_SITECUSTOMIZE = """
import os, signal, sys, time

def handle_audit_event(event, arguments):
    if event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            raise PermissionError("tests stay on the loopback interface")
    if event != "open" or not str(arguments[0]).endswith(".wav"):
        return
    if not isinstance(arguments[0], (str, os.PathLike)) or arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    name = os.path.basename(arguments[0])
    pid_path = os.path.join(os.path.dirname(__file__), name + ".pid")
    if name.startswith(("crash_always", "crash_once", "hang")):
        is_first_attempt = not os.path.exists(pid_path)
        with open(pid_path, "a") as file:
            print(os.getpid(), file=file)
        if name.startswith("hang"):
            time.sleep(600)
        if is_first_attempt or name.startswith("crash_always"):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(handle_audit_event)
"""


def inject_faults(directory):
    """Return environment variables under which reading certain files kills or blocks a process.

    `crash_always*.wav` kills every reader, `crash_once*.wav` the first one, and `hang*.wav` blocks.
    Each such reader appends its process id to `NAME.pid` in `directory`.
    """
    directory.mkdir(exist_ok=True)
    (directory / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    paths = filter(None, [str(directory), os.getenv("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}
