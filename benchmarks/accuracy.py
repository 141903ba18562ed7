"""The default method with default options: speaker counts, DER, roles, names, speed and memory.

python benchmarks/accuracy.py DATA --corpora CORPORA --work DIR [--baseline COMMAND] [--rows ...]

With a baseline, each rate has the 95% interval of its difference, from a paired bootstrap over
calls. The derived sets and all results are cached in DIR; a baseline's are keyed by its command.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from call_sets import SAMPLE_RATE, CallSets
from systems import System, compute_paired_interval, compute_rate
from timing import print_table, time_command
from voices import LARGE_GALLERY_SIZE, tally_enrollments, tally_identification

import duologue
from duologue.calls.roles import OTHER_ROLE

INTERRUPTION_TOLERANCE_SECONDS = 0.5
SET_TITLES = {
    "stereo": "Two-channel",
    "mono": "Mono",
    "legs": "One leg",
    "transfers": "Transfer",
    "customer_opens": "Customer opens",
    "customer_opens_after_pause": "Customer opens, after 0.5 s",
    "digits": "Isolated words",
    "beeps": "Beep or click",
    "real": "Other real calls",
    "real_stereo": "Other real calls, two-channel",
    "meetings": "Meetings",
    "two": "Simulated",
    "hard": "Simulated, hard",
    "hold": "Simulated, with hold music",
    "one": "Simulated, one speaker",
    "three": "Simulated, three speakers",
    "music": "Music only",
}

# Each `tally_` function returns a (numerator, denominator) pair per call.


def tally_speaker_count(system, set_name):
    references = system.get_references(set_name)
    return [
        (len(call.speakers) == len({turn.speaker for turn in references[recording]}), 1)
        for recording, call in system.get_calls(set_name).items()
    ]


def tally_error(system, set_name, kind):
    return [(getattr(s, kind), s.scored) for _, s in sorted(system.score_set(set_name).items())]


def tally_aligned_error(system, set_name, kind):
    scores = system.score_set(set_name)
    aligned_ids = sorted(scores.keys() - system.sets.misaligned_ids)
    return [(getattr(scores[name], kind), scores[name].scored) for name in aligned_ids]


def tally_worse_than_mix(system, _):
    stereo, mono = system.score_set("stereo"), system.score_set("mono")
    return [(stereo[name].der > mono[name].der + 0.02, 1) for name in sorted(stereo)]


def tally_roles(system, set_name, outcome):
    """Count the calls whose two roles are both `correct`, or of which one is `swapped`."""
    tallies = []
    for recording, score in sorted(system.score_set(set_name).items()):
        reference_ids = {turn.speaker for turn in system.get_references(set_name)[recording]}
        if reference_ids >= OTHER_ROLE.keys():
            roles = {s.id: s.role for s in system.get_calls(set_name)[recording].speakers}
            assigned = {role: roles.get(score.mapping.get(role)) for role in OTHER_ROLE}
            if outcome == "correct":
                tallies.append((all(assigned[role] == role for role in OTHER_ROLE), 1))
            else:
                tallies.append((any(assigned[role] == OTHER_ROLE[role] for role in OTHER_ROLE), 1))
    return tallies


def tally_interruptions(system, _, denominator_set):
    """Match the mono interruptions one to one with those of the two-channel calls, by start.

    They are computed from the turns, even where the result reports null.
    """
    tallies = []
    for recording in system.get_calls("mono"):
        calls = {name: system.get_calls(name)[recording] for name in ("mono", "stereo")}
        metrics = {n: replace(c, interruptions_null_reason=None).metrics for n, c in calls.items()}
        starts = {n: [s["start"] for s in m["interruption_stretches"]] for n, m in metrics.items()}
        unmatched = list(starts["stereo"])
        for start in starts["mono"]:
            matches = [s for s in unmatched if abs(s - start) <= INTERRUPTION_TOLERANCE_SECONDS]
            if matches:
                unmatched.remove(matches[0])
        tallies.append((len(starts["stereo"]) - len(unmatched), len(starts[denominator_set])))
    return tallies


def tally_null_interruptions(system, set_name):
    calls = system.get_calls(set_name).values()
    return [(call.metrics["interruptions"] is None, 1) for call in calls]


def tally_speech_lost(system, _):
    """Score the calls with a beep against the system's own result without it."""
    references, hypotheses = (
        {recording: list(call.turns) for recording, call in system.get_calls(name).items()}
        for name in ("quiet", "beeps")
    )
    scores = duologue.score_turns(references, hypotheses).recordings
    return [(scores[name].missed, scores[name].scored) for name in references]


def tally_speech(system, set_name):
    calls = system.get_calls(set_name).values()
    return [(sum(turn.duration for turn in call.turns), call.duration) for call in calls]


def tally_music(system, set_name):
    calls = system.get_calls(set_name).values()
    return [(any(sound.kind == "music" for sound in call.sounds), 1) for call in calls]


def tally_turns(system, set_name, measure):
    """Sum the `confidence` of the turns, or count those that are `correct`.

    A turn is correct if its speaker talks in it at least as much as any other speaker does.
    """
    scores, references = system.score_set(set_name), system.get_references(set_name)
    tallies = []
    for recording, call in system.get_calls(set_name).items():
        reference_ids = {hyp: ref for ref, hyp in scores[recording].mapping.items()}
        values = []
        for turn in call.turns:
            seconds = Counter()
            for other in references[recording]:
                overlap = min(other.end, turn.end) - max(other.start, turn.start)
                seconds[other.speaker] += max(overlap, 0)
            if max_seconds := max(seconds.values()):
                is_correct = seconds[reference_ids.get(turn.speaker)] >= max_seconds - 0.01
                values.append(is_correct if measure == "correct" else turn.confidence)
        tallies.append((sum(values), len(values)))
    return tallies


def list_identification_measures(is_large):
    def tally(system, _, outcome):
        return tally_identification(system, outcome, is_large)

    suffix = f", {LARGE_GALLERY_SIZE} voices" if is_large else ""
    titles = {
        "named": "Named on another day",
        "misnamed": "Given another's name",
        "impostor_named": "Impostors named",
    }
    return {title + suffix: partial(tally, outcome=outcome) for outcome, title in titles.items()}


COUNT = {"Right count": tally_speaker_count}
CONFUSION = {"Confusion": partial(tally_error, kind="confusion")}
DER = {"DER": partial(tally_error, kind="errors")}
DER_PARTS = {
    "Missed speech": partial(tally_error, kind="missed"),
    "False alarm": partial(tally_error, kind="false_alarm"),
}
ALIGNED = {
    "DER, aligned references": partial(tally_aligned_error, kind="errors"),
    "Confusion, aligned references": partial(tally_aligned_error, kind="confusion"),
}
RIGHT_ROLES = {"Right roles": partial(tally_roles, outcome="correct")}
ROLES = RIGHT_ROLES | {"Swapped roles": partial(tally_roles, outcome="swapped")}
CONFIDENCE = {
    "Mean turn confidence": partial(tally_turns, measure="confidence"),
    "Turns with the right speaker": partial(tally_turns, measure="correct"),
}
STANDARD = COUNT | DER | CONFUSION
# For each choice of `--rows`: the measures of each set.
ROW_GROUPS = {
    "stereo": {"stereo": STANDARD | DER_PARTS | ALIGNED},
    "mono": {"mono": STANDARD | DER_PARTS | ALIGNED | {"Calls with false music": tally_music}},
    "mix": {"stereo": {"Calls with DER 2 points above their mix": tally_worse_than_mix}},
    "legs": {"legs": STANDARD},
    "transfers": {"transfers": STANDARD},
    "digits": {"digits": COUNT | DER},
    "roles": dict.fromkeys(
        ["stereo", "mono", "customer_opens", "customer_opens_after_pause"], ROLES
    ),
    "names": {
        "mono": {"Enrollments accepted": lambda system, _: tally_enrollments(system)}
        | list_identification_measures(is_large=False)
    },
    "names300": {"mono": list_identification_measures(is_large=True)},
    "interruptions": {
        "mono": {
            "Calls with null interruptions": tally_null_interruptions,
            "Interruption recall": partial(tally_interruptions, denominator_set="stereo"),
            "Interruption precision": partial(tally_interruptions, denominator_set="mono"),
        }
    },
    "beeps": {"beeps": {"Speech lost": tally_speech_lost}},
    "real": {"real": STANDARD | ROLES, "real_stereo": COUNT | DER},
    "meetings": {"meetings": COUNT | DER},
    "simulated": {"two": STANDARD | ROLES},
    "hard": {"hard": STANDARD | RIGHT_ROLES},
    "hold": {"hold": STANDARD, "music": {"Labeled as speech": tally_speech}},
    "counts": {"one": COUNT, "three": STANDARD},
    "confidence": {"mono": CONFIDENCE, "transfers": CONFIDENCE},
}
RESOURCE_GROUPS = ("speed", "memory", "wheel")


def format_rate(tallies):
    rate, total = compute_rate(tallies), np.sum(tallies, axis=0)
    if np.isnan(rate):
        return "null"
    is_count = np.array_equal(np.round(tallies), tallies)
    return f"{rate:.1f} ({total[0]:.0f}/{total[1]:.0f})" if is_count else f"{rate:.2f}"


def build_rate_rows(groups, systems):
    for group in groups:
        for set_name, measures in ROW_GROUPS[group].items():
            for title, tally in measures.items():
                tallies = [np.array(tally(system, set_name), float) for system in systems]
                cells = [format_rate(system_tallies) for system_tallies in tallies]
                if len(systems) > 1:
                    low, high = compute_paired_interval(*tallies)
                    cells.append("" if "null" in cells else f"{low:+.2f} to {high:+.2f}")
                yield SET_TITLES[set_name], title, *cells


def build_resource_rows(groups, systems, peers, scratch):
    """Time whole processes on one thread, alternating between the systems."""
    sets = systems[0].sets

    def time_systems(source, repeats):
        commands = [
            system.build_command("diarize", source, "-o", scratch / f"out{index}", "-j1", "--force")
            for index, system in enumerate(systems)
        ]
        runs = [[time_command(command) for command in commands] for _ in range(repeats)]
        return [min(system_runs) for system_runs in zip(*runs, strict=True)]

    def write_long_call(seconds):
        samples, _ = soundfile.read(sets.data / "calls/mono/gecko_demo.flac", dtype="int16")
        soundfile.write(
            scratch / "call.wav", np.resize(samples, seconds * SAMPLE_RATE), SAMPLE_RATE
        )
        return scratch / "call.wav"

    if "speed" in groups:
        for set_name in ("mono", "stereo"):
            paths = sorted(sets.get_directory(set_name).glob("*.flac"))
            seconds = sum(soundfile.info(path).duration for path in paths)
            timings = time_systems(paths[0].parent, repeats=2)
            title = f"{SET_TITLES[set_name]}, {seconds / 3600:.1f} h"
            yield title, "Times real time", *(f"{seconds / t.cpu:,.0f}" for t in timings)
            for name, command in peers if set_name == "mono" else ():
                peer = time_command([*shlex.split(command), scratch / name, 0, *paths])
                measure = f"Times the speed of {name} ({seconds / peer.cpu:,.0f})"
                yield title, measure, *(f"{peer.cpu / t.cpu:.1f}" for t in timings)
    if "memory" in groups:
        for title, seconds, repeats in ("5-minute call", 300, 3), ("4-hour call", 4 * 3600, 1):
            timings = time_systems(write_long_call(seconds), repeats)
            yield title, "CPU seconds", *(f"{timing.cpu:.2f}" for timing in timings)
            yield title, "Peak MB", *(f"{timing.megabytes:.0f}" for timing in timings)
    if "wheel" in groups:
        command = ["uv", "build", "--quiet", "--wheel", "-o", scratch, Path(__file__).parents[1]]
        subprocess.run(command, check=True)
        megabytes = next(scratch.glob("*.whl")).stat().st_size / 1e6
        yield "Wheel", "MB", f"{megabytes:.1f}", *[""] * (len(systems) - 1)


def parse_arguments():
    all_groups = [*ROW_GROUPS, *RESOURCE_GROUPS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="the public data's directory")
    add("--corpora", type=Path, help="the corpora's directory, for the `digits` rows")
    add("--work", type=Path, help="the cache directory; by default a temporary one")
    add("--rows", nargs="+", choices=all_groups, default=all_groups, help="by default all")
    add("--model", type=Path, help="a model file to measure instead of the shipped one")
    add("--baseline", metavar="COMMAND", help="the `duologue` command of another release")
    add("--baseline-model", type=Path, metavar="FILE", help="the baseline's model file")
    add(
        "--development",
        type=Path,
        metavar="DIR",
        help="use these calls from scripts/export_harper_valley.py, calibration speakers and "
        "other seeds, instead of the test sets",
    )
    add(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help="also time `COMMAND OUTPUT_DIR 0 AUDIO...`",
    )
    add("-j", "--jobs", type=int, default=1, help="calls at once, except when timing")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        bank = arguments.development or arguments.data / "bank"
        work = (arguments.work or Path(scratch)) / f"cache-{bank.resolve().name}"
        sets = CallSets(arguments.data, arguments.corpora, bank, work, bool(arguments.development))
        this_command = (sys.executable, "-m", "duologue")
        systems = [System(this_command, arguments.model, sets, True, arguments.jobs)]
        if arguments.baseline or arguments.baseline_model:
            command = tuple(shlex.split(arguments.baseline or "")) or this_command
            is_this_package = not arguments.baseline
            systems.append(
                System(command, arguments.baseline_model, sets, is_this_package, arguments.jobs)
            )
        header = ["Calls", "Measure", "duologue", "Baseline"][: 2 + len(systems)]
        if groups := [group for group in arguments.rows if group in ROW_GROUPS]:
            rate_header = [
                header[0],
                "Measure, %",
                *header[2:],
                *["Difference"] * (len(systems) - 1),
            ]
            print_table(rate_header, build_rate_rows(groups, systems))
        if groups := [group for group in arguments.rows if group in RESOURCE_GROUPS]:
            print_table(header, build_resource_rows(groups, systems, arguments.peer, Path(scratch)))


if __name__ == "__main__":
    main()
