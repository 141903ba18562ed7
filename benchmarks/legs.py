"""How often the leg check accepts true legs and rejects unrelated recordings.

python benchmarks/legs.py DATA/bank DATA/calls/stereo
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from timing import print_table

import duologue
from duologue.audio import open_audio
from duologue.audio.leg_check import describe_leg_mismatch

RATE = 8000


def add_echo(call, gain_db):
    """Add each channel to the other, 150 ms later."""
    echo = np.pad(call[:, ::-1], ((1200, 0), (0, 0)))[: len(call)]
    return call + echo * np.float32(10 ** (gain_db / 20))


def count_speakers(recording):
    return len(duologue.diarize(recording).speakers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="two-channel FLAC calls")
    directories = parser.parse_args().directories
    calls = [open_audio(path).read() for d in directories for path in sorted(d.glob("*.flac"))]
    cases = {
        "Legs of one call": [call.T for call in calls],
        "Legs with echo at -10 dB": [add_echo(call, -10).T for call in calls],
        "Legs with echo at -20 dB": [add_echo(call, -20).T for call in calls],
        "Two whole calls": [(a.sum(axis=1), b.sum(axis=1)) for a, b in pairwise(calls)],
        "Legs of two calls": [(a[:, 0], b[:, 1]) for a, b in pairwise(calls)],
    }
    rows = []
    for name, pairs in cases.items():
        start, accepted_count = time.process_time(), 0
        for pair in pairs:
            length = min(map(len, pair))  # Equal durations leave the decision to the signals.
            first, second = (open_audio((samples[:length], RATE)) for samples in pair)
            accepted_count += describe_leg_mismatch(first, second, count_speakers) is None
        milliseconds = 1000 * (time.process_time() - start) / len(pairs)
        rows.append([name, f"{accepted_count} of {len(pairs)}", f"{milliseconds:.0f}"])
    print_table(["Pair", "Accepted as legs", "CPU ms a pair"], rows)


if __name__ == "__main__":
    main()
