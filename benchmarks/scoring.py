"""Time scoring beside its peers, in CPU seconds of the whole process and of the Python call.

python benchmarks/scoring.py DATA/scoring [--only REGEX] [--slow]

The peers are jiwer, werx, meeteval, simplejson and spy-der, and with --slow pyannote.metrics.
They are run from this environment or from --peers VENV. NIST's tools come from `sctk`.
"""

import argparse
import compileall
import json
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from timing import print_table, time_command

import duologue

DUOLOGUE = Path(sys.executable).with_name("duologue")
MAX_REPEATED_SECONDS = 1.2
SECONDS_PER_WORD = 0.37
READ_TRN = """
import sys, time
def read_trn(path):
    return dict(line.lower().rstrip(")\\n").rpartition("(")[::-2] for line in open(path))
references, hypotheses = map(read_trn, sys.argv[1:])
references, hypotheses = list(references.values()), [hypotheses[key] for key in references]
"""
JIWER = READ_TRN + "import jiwer; print(jiwer.process_words(references, hypotheses).wer)"
WERX = READ_TRN + "import werx; print(werx.wer(references, hypotheses))"
PYANNOTE = """
import sys, warnings
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate
warnings.simplefilter("ignore")
references, hypotheses = map(load_rttm, sys.argv[1:])
metric = DiarizationErrorRate()
for key in references:
    metric(references[key], hypotheses[key])
print(abs(metric))
"""
# Prints the seconds of the first and the fastest call, and the peak MB before them.
TIME_CALLS = """
import resource, timeit
{prepare}
input_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
from {module} import {function} as score
times = timeit.repeat(
    lambda: score(references, hypotheses), "gc.enable()", time.process_time, {repeat}, {number}
)
print(times[0] / {number}, min(times) / {number}, input_megabytes)
"""
# Each line is a separate string, as if it had been read from a file.
REPEAT_LINES = """
references, hypotheses = (
    [texts[k % len(texts)][:-1] for k in range({count})] for texts in (references, hypotheses)
)
"""
JOIN_LINES = """
scale = {count} / len(" ".join(references).split())
references, hypotheses = (" ".join(texts * 2).split() for texts in (references, hypotheses))
references, hypotheses = (
    " ".join(words[: int(len(words) * scale / 2)]) for words in (references, hypotheses)
)
"""
ONE_PAIR = 'references, hypotheses = "the cat sat on the mat", "the cat sit on a mat today"'


def build_duologue_tool(*arguments, field):
    """Return a command, and a function that parses the error rate in percent from its output."""
    return [DUOLOGUE, *arguments, "--json"], lambda text: 100 * json.loads(text)["total"][field]


def parse_fraction(text):
    return 100 * float(text)


def create_parser(pattern, scale=1):
    return lambda text: scale * float(re.search(pattern, text)[1])


def parse_sclite_rate(text):
    counts = re.search(r"\| Sum .*", text)[0].replace("|", " ").split()
    return 100 * int(counts[7]) / int(counts[2])


def build_sclite_tools(reference, hypothesis, *flags):
    flags = [
        "sclite",
        "-r",
        reference,
        "-h",
        hypothesis,
        "-i",
        "rm",
        *flags,
        "-o",
        "rsum",
        "stdout",
    ]
    return {
        "duologue sclite": ([DUOLOGUE, *flags], parse_sclite_rate),
        "sclite": (["sctk", *flags], parse_sclite_rate),
    }


def build_word_tools(paths, python):
    return {
        "duologue": build_duologue_tool("score", "words", *paths, field="wer"),
        "jiwer": ([python, "-c", JIWER, *paths], parse_fraction),
    }


def build_speaker_tools(metric, paths, peers, work_directory):
    reference, hypothesis = paths
    command = [peers / "bin/meeteval-wer", metric, "-r", reference, "-h", hypothesis]
    command += ["--average-out", "-", "--per-reco-out", work_directory / "meeteval.json"]
    command += ["--collar", "5"] if metric == "tcpwer" else []
    return {
        "duologue": build_duologue_tool("score", "words", *paths, field=metric),
        "meeteval": (command, create_parser(r'error_rate"?: ([\d.]+)', 100)),
    }


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def add_markup(source, target):
    """Make one word in ten an optional word, a fragment or an alternation."""
    rng = random.Random(0)
    templates = ["{0}"] * 27 + ["({0})", "{0}-", "{{ {0} / uh / @ }}"]
    rows = map(str.split, source.read_text().splitlines())
    lines = (
        " ".join([*(rng.choice(templates).format(word) for word in words), utterance_id])
        for *words, utterance_id in rows
    )
    return write_lines(target, lines)


def repeat_trn(source, target, count):
    lines = source.read_text().splitlines()
    return write_lines(target, (f"{line[:-1]}-{k})" for k in range(count) for line in lines))


def assign_times(paths, work_directory):
    """Replace Earnings-21's turn numbers with times at a constant speaking rate."""
    sides = [[line.split() for line in path.read_text().splitlines()] for path in paths]
    word_counts = [Counter(row[0] for row in rows for _ in row[5:]) for rows in sides]
    for path, rows, side_counts in zip(paths, sides, word_counts, strict=True):
        lines, times = [], Counter()
        for recording, channel, speaker, _, _, *words in rows:
            start, duration = times[recording], SECONDS_PER_WORD * word_counts[0][recording]
            times[recording] += duration * len(words) / side_counts[recording]
            interval = f"{start:.2f} {times[recording]:.2f}"
            lines.append(" ".join([recording, channel, speaker, interval, *words]))
        yield write_lines(work_directory / path.name, lines)


def write_many_speakers(path, work_directory, speaker_count):
    """Split the first recordings of an STM file into one 10-word segment per speaker."""
    words = [word for line in path.read_text().splitlines() for word in line.split()[5:]]
    lines = (
        f"x 1 s{k} {4 * k} {4 * k + 4} <> {' '.join(words[10 * k : 10 * k + 10])}"
        for k in range(speaker_count)
    )
    return write_lines(work_directory / f"speakers.{path.name}", lines)


def generate_jobs(data, peers, work_directory, slow):
    """Yield each job's name and its tools; the first tool is the baseline."""
    python = peers / "bin/python"
    paths = [data / f"librispeech/test-other.{name}.trn" for name in ("ref", "b1")]
    werx = {"werx": ([python, "-c", WERX, *paths], parse_fraction)}
    yield "WER, LibriSpeech", build_word_tools(paths, python) | build_sclite_tools(*paths) | werx
    marked = [add_markup(path, work_directory / path.name) for path in paths]
    yield "Markup in the reference", build_sclite_tools(marked[0], paths[1], "-D", "-F")
    copies = [
        repeat_trn(path, work_directory / f"4.{k}", 4)
        for k, path in enumerate([marked[0], paths[1]])
    ]
    yield "Markup in the reference, 4 copies", build_sclite_tools(*copies, "-D", "-F")
    yield "Markup on both sides", build_sclite_tools(*marked, "-D", "-F")

    paths = [data / f"earnings21/{name}.trn" for name in ("ref", "amazon")]
    sclites = build_sclite_tools(*paths) if slow else {}
    yield "WER, Earnings-21", build_word_tools(paths, python) | sclites
    paths = [repeat_trn(path, work_directory / path.name, 4) for path in paths]
    yield "WER, Earnings-21, 4 copies", build_word_tools(paths, python)

    paths = [data / f"earnings21/{name}.turns.stm" for name in ("ref", "amazon")]
    timed_paths = list(assign_times(paths, work_directory))
    yield "cpWER, Earnings-21", build_speaker_tools("cpwer", timed_paths, peers, work_directory)
    yield "tcpWER, Earnings-21", build_speaker_tools("tcpwer", timed_paths, peers, work_directory)
    yield (
        "tcpWER, turn numbers as times",
        build_speaker_tools("tcpwer", paths, peers, work_directory),
    )
    paths = [write_many_speakers(path, work_directory, 2000) for path in paths]
    tool = build_duologue_tool("score", "words", *paths, field="cpwer")
    yield "cpWER, 2,000 speakers", {"duologue": tool}

    reference, hypothesis = paths = data / "ami/ref.rttm", data / "ami/vb.rttm"
    md_eval = ["sctk", "md-eval", "-c", "0", "-r", reference, "-s", hypothesis]
    tools = {
        "duologue": build_duologue_tool("score", "turns", *paths, "--collar", "0", field="der"),
        "md-eval": (md_eval, create_parser(r"DIARIZATION ERROR = ([\d.]+)")),
        "spy-der": ([peers / "bin/spyder", *paths], create_parser(r"Overall.* ([\d.]+)%")),
    }
    pyannote = {"pyannote.metrics": ([python, "-c", PYANNOTE, *paths], parse_fraction)}
    yield "DER, AMI", tools | (pyannote if slow else {})


def time_jobs(jobs, name_pattern):
    for job_name, tools in jobs:
        if not re.search(name_pattern, job_name):
            continue
        # Repeats alternate between the tools, so that a load spike affects all of them.
        timings = {name: time_command(command) for name, (command, _) in tools.items()}
        for _ in range(4):
            for name, (command, _) in tools.items():
                if timings[name].cpu < MAX_REPEATED_SECONDS:
                    timings[name] = min(timings[name], time_command(command))
        baseline = next(iter(timings.values())).cpu
        for name, timing in timings.items():
            _, parse_rate = tools[name]
            cells = f"{timing.cpu:.2f}", f"{timing.cpu / baseline:.1f}", f"{timing.megabytes:.0f}"
            yield job_name, name, *cells, f"{parse_rate(timing.stdout):.2f}"


def time_calls(data, peers, name_pattern, slow):
    short_texts = [data / f"librispeech/test-other.{name}.trn" for name in ("ref", "b1")]
    long_texts = [data / f"earnings21/{name}.trn" for name in ("ref", "amazon")]
    for job_name, paths, prepare, repeat, number in [
        ("One short pair", short_texts, ONE_PAIR, 3, 1000),
        ("100,000 short pairs", short_texts, REPEAT_LINES.format(count=100_000), 1, 1),
        ("A million short pairs", short_texts, REPEAT_LINES.format(count=1_000_000), 1, 1),
        ("11 hour-long pairs", long_texts, "", 7, 1),
        ("One pair of 10,000 words", long_texts, JOIN_LINES.format(count=10_000), 7, 1),
        ("One pair of 100,000 words", long_texts, JOIN_LINES.format(count=100_000), 1, 1),
    ]:
        if not re.search(name_pattern, job_name):
            continue
        for python, module, function in [
            (sys.executable, "duologue", "score_words"),
            (peers / "bin/python", "jiwer", "process_words"),
        ]:
            if module == "jiwer" and "million" in job_name and not slow:
                continue  # It takes about a minute and 4 GB.
            code = READ_TRN + TIME_CALLS.format(
                prepare=prepare, module=module, function=function, repeat=repeat, number=number
            )
            timing = time_command([python, "-c", code, *paths])
            first, fastest, input_megabytes = map(float, timing.stdout.split())
            megabytes = f"{input_megabytes:.0f}", f"{timing.megabytes:.0f}"
            yield job_name, module, f"{first:.3g}", f"{fastest:.3g}", *megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", type=Path, default=Path(sys.prefix), metavar="VENV")
    parser.add_argument("--only", default="", metavar="REGEX", help="select jobs by name")
    parser.add_argument("--slow", action="store_true", help="add 10 minutes of slow peers")
    options = parser.parse_args()
    # pip compiles the peers; an editable install may have no bytecode yet.
    compileall.compile_dir(Path(duologue.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as work_directory:
        jobs = generate_jobs(options.data, options.peers, Path(work_directory), options.slow)
        header = ["Work", "Tool", "CPU s", "Relative", "MB", "Error %"]
        print_table(header, time_jobs(jobs, options.only))
    header = ["Work", "Library", "First call, s", "Fastest call, s", "MB with inputs", "Peak MB"]
    print_table(header, time_calls(options.data, options.peers, options.only, options.slow))


if __name__ == "__main__":
    main()
