"""DER and time for each encoding, against plain WAV, over a directory of calls.

python benchmarks/encodings.py DATA/calls/mono
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import print_table, time_command

import duologue
from duologue.audio import open_audio

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from audio_formats import ENCODINGS, save_audio

BASELINE = "WAV, 16-bit"


def encode_calls(encoding, calls, work_directory):
    """Return a cached directory of all `calls` in `encoding`, and one five-minute call."""
    directory = work_directory / re.sub(r"\W+", "_", encoding)
    single_call = directory / f"single{ENCODINGS[encoding].suffix}"
    if not single_call.exists():
        (directory / "calls").mkdir(parents=True, exist_ok=True)
        for name, samples in calls.items():
            save_audio(encoding, directory / "calls", samples, name)
        save_audio(
            encoding, directory, np.concatenate(list(calls.values()))[: 300 * 8000], "single"
        )
    return directory / "calls", single_call


def measure_encoding(encoding, calls, work_directory, arguments):
    directory, single_call = encode_calls(encoding, calls, work_directory)
    diarize = [sys.executable, "-m", "duologue", "diarize", "--jobs", 1, *arguments.options.split()]
    with tempfile.TemporaryDirectory() as output_directory:
        batch_timing = time_command(
            [*diarize, directory, "-o", output_directory, "--force"], repeats=arguments.repeats
        )
        der = duologue.score_turns(arguments.calls, output_directory).der
    return (
        100 * der,
        time_command([*diarize, single_call], repeats=arguments.repeats).cpu,
        batch_timing.cpu,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="mono FLAC or WAV files, each with its RTTM")
    parser.add_argument("--only", default="", help="a pattern for the encodings to run")
    parser.add_argument("--options", default="", help="more options for diarize")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the encoded calls here, for the next run")
    arguments = parser.parse_args()
    paths = sorted([*arguments.calls.glob("*.flac"), *arguments.calls.glob("*.wav")])
    calls = {path.stem: open_audio(path).read()[:, 0] for path in paths}
    minutes = sum(map(len, calls.values())) / 8000 / 60

    def generate_rows(work_directory):
        baseline = measure_encoding(BASELINE, calls, work_directory, arguments)
        for encoding in ENCODINGS:
            if encoding == BASELINE or re.search(arguments.only, encoding):
                der, *times = (
                    baseline
                    if encoding == BASELINE
                    else measure_encoding(encoding, calls, work_directory, arguments)
                )
                time_pairs = zip(times, baseline[1:], strict=True)
                cells = [f"{cpu:.2f} s ({cpu / base:.1f}x)" for cpu, base in time_pairs]
                yield encoding, f"{der:.1f}", f"{der - baseline[0]:+.1f}", *cells

    header = "Encoding", "DER %", "Against WAV", "One 5-minute call"
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = arguments.keep or Path(temporary_directory)
        print_table(
            [*header, f"{len(calls)} calls, {minutes:.0f} minutes"], generate_rows(work_directory)
        )


if __name__ == "__main__":
    main()
