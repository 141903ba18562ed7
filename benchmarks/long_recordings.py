"""Time and memory of 4 hours against 24 minutes, and the time to reject oversized audio.

python benchmarks/long_recordings.py DATA
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from call_sets import DUOLOGUE, format_percent
from timing import print_table, time_command

import duologue
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.formats.rttm import read_rttm

SAMPLE_RATE, SHORT_SECONDS, LONG_SECONDS = 8000, 24 * 60, 4 * 3600


def build_duration_rows(data, work, seed):
    """Diarize a simulated conversation, and its first 24 minutes, with each method."""
    options = ["--calls=1", f"--seconds={LONG_SECONDS}", f"--seed={seed}"]
    time_command([DUOLOGUE, "simulate", data / "speech/dev.tsv", "-o", work, *options])
    samples = open_audio(work / "call_0000.flac").read()
    turns = read_rttm(work / "call_0000.rttm")["call_0000"]
    for method in ("bayes", "ivector"):
        short_cpu = None
        for seconds in (SHORT_SECONDS, LONG_SECONDS):
            write_audio(audio := work / "call.wav", samples[: seconds * SAMPLE_RATE], SAMPLE_RATE)
            command = [DUOLOGUE, "diarize", audio, "-o", work / "out", "--force"]
            timing = time_command([*command, "--method", method], repeats=2)
            short_cpu = short_cpu or timing.cpu
            call = duologue.Call.read(work / "out/call.json")
            reference = [t._replace(end=min(t.end, seconds)) for t in turns if t.start < seconds]
            der = format_percent(duologue.score_turns(reference, call).der)
            cells = f"{timing.cpu:.1f}", f"{timing.cpu / short_cpu:.1f}", f"{timing.megabytes:.0f}"
            yield f"`{method}`", seconds // 60, *cells, len(call.speakers), der


def build_rejection_rows(work):
    with (long_path := work / "long.ulaw").open("wb") as file:
        file.truncate(25 * 3600 * SAMPLE_RATE)
    soundfile.write(
        multichannel_path := work / "multichannel.wav", np.zeros((SAMPLE_RATE, 33)), SAMPLE_RATE
    )
    for name, path in {"25 hours": long_path, "33 channels": multichannel_path}.items():
        start = time.perf_counter()
        process = subprocess.run([DUOLOGUE, "diarize", path], capture_output=True, check=False)
        yield name, process.returncode, f"{time.perf_counter() - start:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=9007)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Method", "Minutes", "CPU s", "Times 24 minutes", "MB", "Speakers", "DER %"]
        print_table(header, build_duration_rows(options.data, Path(scratch), options.seed))
        print_table(
            ["Over the limit", "Exit status", "Seconds"], build_rejection_rows(Path(scratch))
        )


if __name__ == "__main__":
    main()
