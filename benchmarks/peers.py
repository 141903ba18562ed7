"""DER and speaker confusion of duologue and other diarizers, with paired bootstrap intervals.

python benchmarks/peers.py CALLS --peer NAME COMMAND --stored NAME RTTM [--speakers N]

CALLS is a directory of FLAC files with reference RTTM files. A peer runs as
`COMMAND OUTPUT_DIR SPEAKERS AUDIO...` and writes an RTTM file per call. `--stored` reads a peer's
earlier output, from a file or a directory. accuracy.py compares the speeds.
"""

import argparse
import shlex
import tempfile
from pathlib import Path

from call_sets import DUOLOGUE, read_references
from systems import compute_paired_interval, compute_rate
from timing import print_table, time_command

import duologue
from duologue.formats.rttm import read_rttm

METHODS = {"duologue": "bayes", "duologue, `ivector`": "ivector"}


def collect_hypotheses(arguments, scratch):
    """Return each system's turns by recording, with the default method first."""
    paths = sorted(arguments.calls.glob("*.flac"))
    hypotheses = {}
    for name, method in METHODS.items():
        time_command([DUOLOGUE, "diarize", *paths, "-o", scratch / method, "--method", method])
        hypotheses[name] = read_references(scratch / method)
    for name, command in arguments.peer:
        time_command([*shlex.split(command), scratch / name, arguments.speakers, *paths])
        hypotheses[name] = read_references(scratch / name)
    for name, path in arguments.stored:
        hypotheses[name] = read_references(Path(path)) if Path(path).is_dir() else read_rttm(path)
    return hypotheses


def build_rows(references, hypotheses):
    default_tallies = {}
    for name, turns in hypotheses.items():
        complete_turns = {recording: turns.get(recording, []) for recording in references}
        scores = duologue.score_turns(references, complete_turns).recordings
        cells = []
        for kind in ("errors", "confusion"):
            tallies = [(getattr(scores[r], kind), scores[r].scored) for r in references]
            baseline = default_tallies.setdefault(kind, tallies)
            low, high = compute_paired_interval(tallies, baseline)
            interval = "" if tallies is baseline else f"{low:+.2f} to {high:+.2f}"
            cells += [f"{compute_rate(tallies):.2f}", interval]
        right_count = sum(
            len({t.speaker for t in complete_turns[r]}) == len({t.speaker for t in references[r]})
            for r in references
        )
        yield name, *cells, f"{right_count} of {len(references)}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("calls", type=Path)
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"))
    parser.add_argument("--stored", nargs=2, action="append", default=[], metavar=("NAME", "RTTM"))
    parser.add_argument("--speakers", type=int, default=2, help="given to peers; 0 lets them count")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        hypotheses = collect_hypotheses(arguments, Path(scratch))
    header = ["System", "DER %", "Difference", "Confusion %", "Difference", "Right count"]
    print_table(header, build_rows(read_references(arguments.calls), hypotheses))


if __name__ == "__main__":
    main()
