"""Time every command and its Python call, on a small and a large input.

python benchmarks/everything.py DATA

A command's figure is of the whole process. A Python call's is of a second call in one process.
"""

import argparse
import compileall
import shlex
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from call_sets import DUOLOGUE
from timing import print_table, time_command

import duologue
from duologue.audio.encoder import write_audio
from duologue.simulation.manifest import load_sessions, read_manifest

EXAMPLES = Path(__file__).resolve().parents[1] / "docs/examples"
WARM_CALL_SCRIPT = """
import sys, time, duologue
exec(sys.argv[1])
start = time.process_time()
exec(sys.argv[1])
print(time.process_time() - start)
"""
# Each job's command and Python call; a, b and c are its input files.
CALL_JOBS = {
    "diarize": ("diarize {a}", "duologue.diarize({a})"),
    "diarize --method ivector": (
        "diarize {a} --method ivector",
        "duologue.diarize({a}, method='ivector')",
    ),
    "diarize --transcript": (
        "diarize {a} --transcript {b}",
        "duologue.diarize({a}, transcript={b})",
    ),
    "stream": ("stream {a}", "list(duologue.stream_source(duologue.Diarizer(), {a}, 1.0))"),
    "extract": (
        "extract {a} -o x.wav",
        "duologue.extract({a}, duologue.diarize({a}), 'customer').write('x.wav')",
    ),
    "view": ("view {a} -o x.html", "duologue.write_page({a}, 'x.html', duologue.diarize({a}))"),
}
ENROLL = "enroll Ann {a} --voices {b}", "duologue.enroll('Ann', {a}, voices={b})"
WORDS = "score words {a} {b}", "duologue.score_words({a}, {b}).wer"
TURNS = "score turns {a} {b}", "duologue.score_turns({a}, {b})"
COMPARE = "compare {a} {b} {c}", "duologue.compare({a}, {b}, {c})"


def create_audio_inputs(data):
    """Make calls from a seed that nothing was tuned on, and recordings of one voice."""
    manifest, calls, voices = data / "speech/dev.tsv", {}, {}
    for size, seconds in {"1 minute": 60, "1 hour": 3600}.items():
        options = ["--calls=1", f"--seconds={seconds}", "--seed=9006"]
        time_command([DUOLOGUE, "simulate", manifest, "-o", seconds, *options])
        words = Path(f"{seconds}/call_0000.ctm")
        words.write_text("".join(f"call_0000 1 {n / 3:.2f} 0.3 word\n" for n in range(3 * seconds)))
        calls[size] = words.with_suffix(".flac"), words
    speech = next(load_sessions(read_manifest(manifest)[::-1])).samples
    for size, seconds in {"30 s": 30, "10 minutes": 600}.items():
        write_audio(f"voice{seconds}.wav", np.resize(speech, seconds * 8000), 8000)
        voices[size] = f"voice{seconds}.wav", f"voices{seconds}.npz"
    return calls, voices


def write_small_manifest(data):
    rows = [
        f"{u.file}\t{u.start}\t{u.end}\t{u.speaker}\n"
        for u in read_manifest(data / "speech/train.tsv")
    ]
    Path("small.tsv").write_text("file\tstart\tend\tspeaker\n" + "".join(rows[-100:]))
    return Path("small.tsv")


def list_jobs(data):
    """Yield each job's name, command, Python call, and inputs by size."""
    calls, voices = create_audio_inputs(data)
    examples, scoring = EXAMPLES / "scoring", data / "scoring"
    texts = {
        "4 lines": [examples / f"{name}.trn" for name in ("ref", "old", "new")],
        "LibriSpeech": [scoring / f"librispeech/test-other.{n}.trn" for n in ("ref", "b2", "s5")],
    }
    turns = {
        "3 turns": [examples / "ref.rttm", examples / "hyp.rttm"],
        "AMI": [scoring / "ami/ref.rttm", scoring / "ami/sc.rttm"],
    }
    manifests = {
        "100 utterances": [write_small_manifest(data)],
        "1.7 hours": [data / "speech/dev.tsv"],
    }
    evaluation = {"3 sites": [EXAMPLES / "rm1989/evaluation.toml"]}
    yield "--help", "--help", None, {"": []}
    yield "demo", "demo", None, {"1 minute": []}
    for name, interfaces in CALL_JOBS.items():
        yield name, *interfaces, calls
    yield "enroll", *ENROLL, voices
    yield "score words", *WORDS, texts
    yield "score turns", *TURNS, turns
    yield "compare", *COMPARE, texts
    yield "sclite", "sclite -r {a} -h {b} -i rm -o all stdout", None, texts
    yield "submission tabulate", "submission tabulate {a}", None, evaluation
    yield "simulate", "simulate {a} -o simulated", None, manifests
    yield "train --method ivector", "train {a} --method ivector -o x.npz", None, manifests


def measure_jobs(data):
    for name, command, python, inputs in list_jobs(data):
        for size, files in inputs.items():
            paths = dict(zip("abc", map(str, files), strict=False))
            arguments = [DUOLOGUE, *(word.format(**paths) for word in shlex.split(command))]
            timing, python_seconds = time_command(arguments), ""
            if timing.cpu < 5:  # The first run fills the caches.
                timing = time_command(arguments, repeats=2)
            if python:
                code = python.format(**{key: repr(path) for key, path in paths.items()})
                output = time_command([sys.executable, "-c", WARM_CALL_SCRIPT, code]).stdout
                python_seconds = f"{float(output):.3f}"
            yield f"`{name}`", size, f"{timing.cpu:.2f}", f"{timing.megabytes:.0f}", python_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    compileall.compile_dir(Path(duologue.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as work_directory, chdir(work_directory):
        print_table(["Command", "Input", "CPU s", "MB", "In Python, CPU s"], measure_jobs(data))


if __name__ == "__main__":
    main()
