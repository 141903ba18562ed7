"""Experiments (a) to (e) of Chang, Lee, Wang and Jang (2017), on real and simulated calls.

python benchmarks/paper.py DATA --plots docs/images
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paper_plots
from threadpoolctl import threadpool_limits
from timing import print_table, time_command

from duologue.audio import open_audio
from duologue.audio.mixing import downmix
from duologue.calls.roles import assign_roles, assign_speaker_ids
from duologue.core.types import Diarization, Speaker, Turn, join_turns
from duologue.diarization.ivector import IvectorModel, Settings, Stages
from duologue.diarization.ivector.mfcc import convert_to_frames
from duologue.diarization.model_file import get_shipped_model_path, read_model
from duologue.features.masks import build_mask
from duologue.formats.rttm import read_rttm
from duologue.scoring.der.score import score_turns

DEFAULT_SETTINGS = Settings()
PAPER_SETTINGS = Settings(window=5, overlap=0.5)
WINDOWS_BY_OVERLAP = {0.5: [1, 1.5, 2, 3, 4, 5, 6], 1: [2, 3, 4, 5, 6], 2: [4, 5, 6]}
STEPS = {
    "clustering": lambda stages: stages.clustered,
    "first alignment": lambda stages: stages.first_alignment[-1],
    "free decoding": lambda stages: stages.decoded,
    "second alignment": lambda stages: stages.second_alignment[-1],
    "second decoding": lambda stages: stages.realigner.decode_regions(stages.second_alignment[-1]),
}
WINDOW_CLASSES = ("agent", "customer", "mixed")
MIN_PURITY = 0.9  # The fraction of a window's speech that makes it one party's.


class Trial(NamedTuple):
    """One call with its reference."""

    name: str
    reference: list[Turn]
    stages: Stages

    def replace_settings(self, settings: Settings) -> Trial:
        return self._replace(stages=replace(self.stages, settings=settings))

    def label_roles(self, regions) -> list[Turn]:
        """Run step 9, given the role of the first speaker."""
        turns = join_turns(self.stages.turns(regions))
        speakers = tuple(map(Speaker, dict.fromkeys(turn.speaker for turn in turns)))
        first = "customer" if min(self.reference).speaker == "customer" else "agent"
        diarization = Diarization(turns[-1].end, tuple(turns), speakers)
        ids = assign_speaker_ids(speakers, assign_roles(diarization, first=first))
        return [turn._replace(speaker=ids[turn.speaker]) for turn in turns]


def load_trials(directory: Path, model: IvectorModel) -> list[Trial]:
    return [
        Trial(
            file.stem,
            join_turns(read_rttm(file.with_suffix(".rttm"))[file.stem]),
            Stages.of(map(downmix, open_audio(file).blocks()), model),
        )
        for file in sorted(directory.glob("*.flac"))
    ]


def compute_metrics(trials: list[Trial], step) -> dict[str, float]:
    """Return percentages after `step`, which maps the stages of a call to its regions."""
    score = score_turns(
        {trial.name: trial.reference for trial in trials},
        {trial.name: trial.label_roles(step(trial.stages)) for trial in trials},
    )
    fractions = {
        "Recall": score.customer.recall,
        "Precision": score.customer.precision,
        "F": score.customer.f,
        "DER": score.der,
        "Confusion": score.confusion / score.scored,
    }
    return {name: 100 * fraction for name, fraction in fractions.items()}


def print_metrics(title: str, heading: str, rows: dict[str, dict[str, dict[str, float]]]) -> None:
    """Print `rows`, which are keyed by row name, then call set, then metric."""
    print(title, end="\n\n")
    first_row = next(iter(rows.values()))
    columns = [(set_name, metric) for set_name in first_row for metric in first_row[set_name]]
    print_table(
        [heading, *(f"{set_name}: {metric}" for set_name, metric in columns)],
        ([name, *(f"{row[c][f]:.1f}" for c, f in columns)] for name, row in rows.items()),
    )


def apply_settings(settings: Settings, sets: dict[str, list[Trial]]) -> dict[str, list[Trial]]:
    return {
        set_name: [trial.replace_settings(settings) for trial in trials]
        for set_name, trials in sets.items()
    }


def report_steps(sets: dict[str, list[Trial]], settings: Settings) -> None:
    sets = apply_settings(settings, sets)
    rows = {
        name: {c: compute_metrics(t, step) for c, t in sets.items()} for name, step in STEPS.items()
    }
    print_metrics(f"(a) {settings.window} s windows, {settings.overlap} s overlap", "After", rows)


def report_iterations(sets: dict[str, list[Trial]], plot_directory: Path) -> None:
    curves, rows = {}, []
    for set_name, trials in apply_settings(Settings(window=4), sets).items():
        for name, start in {"first_alignment": "clustered", "second_alignment": "decoded"}.items():

            def get_regions(stages, rounds, name=name, start=start):
                return [getattr(stages, start), *getattr(stages, name)][: rounds + 1][-1]

            label = f"{set_name}, {name.replace('_', ' ')}"
            curve = curves[label] = [
                compute_metrics(trials, lambda stages, rounds=rounds: get_regions(stages, rounds))[
                    "F"
                ]
                for rounds in range(DEFAULT_SETTINGS.rounds + 1)
            ]
            iteration_counts = [len(getattr(trial.stages, name)) for trial in trials]
            metrics = [f"{curve[rounds]:.1f}" for rounds in (0, 1, 2, 5, 10, 20)]
            rows.append(
                [label, *metrics, f"{np.median(iteration_counts):.0f}", max(iteration_counts)]
            )
    print("(b) F by round, 4 s windows\n")
    print_table(["", "Before", 1, 2, 5, 10, 20, "Median rounds", "Most rounds"], rows)
    paper_plots.plot_iterations(curves, plot_directory / "ivector-rounds.png")


def report_windows(sets: dict[str, list[Trial]], plot_directory: Path) -> None:
    results = {
        (window, overlap): {
            set_name: compute_metrics(trials, STEPS["second alignment"])
            for set_name, trials in apply_settings(
                Settings(window=window, overlap=overlap), sets
            ).items()
        }
        for overlap, windows in WINDOWS_BY_OVERLAP.items()
        for window in windows
    }
    rows = {f"{window}, {overlap}": metrics for (window, overlap), metrics in results.items()}
    print_metrics("(c) The final result by window", "Window, overlap (s)", rows)
    paper_plots.plot_windows(results, plot_directory / "ivector-windows.png")


def report_timelines(trial: Trial, plot_directory: Path) -> None:
    turns_by_step = {name: trial.label_roles(step(trial.stages)) for name, step in STEPS.items()}
    paper_plots.plot_timelines(
        turns_by_step | {"reference": trial.reference}, plot_directory / "ivector-stages.png"
    )


def classify_windows(trial: Trial) -> np.ndarray:
    """Return `agent`, `customer` or `mixed` for each window, according to the reference."""
    stages, frame_counts = trial.stages, []
    for role in WINDOW_CLASSES[:2]:
        intervals = [
            [convert_to_frames(t.start), convert_to_frames(t.end)]
            for t in trial.reference
            if t.speaker == role
        ]
        mask = build_mask(np.array(intervals), len(stages.power))[stages.speech]
        frame_counts.append(np.array([mask[start:end].sum() for start, end in stages.windows]))
    is_pure = [frames > MIN_PURITY * sum(frame_counts) for frames in frame_counts]
    return np.select(is_pure, WINDOW_CLASSES[:2], WINDOW_CLASSES[2])


def report_pair_scores(sets: dict[str, list[Trial]], plot_directory: Path) -> None:
    rows = defaultdict(dict)
    for set_name, trials in sets.items():
        pooled, all_classes = defaultdict(list), []
        for trial in trials:
            if any(turn.speaker == "customer" for turn in trial.reference):
                classes, scores = classify_windows(trial), trial.stages.scores.matrix()
                all_classes += list(classes)
                # Adjacent windows share frames, which would inflate their score.
                for i, j in zip(*np.triu_indices(len(classes), 2), strict=True):
                    pooled[" and ".join(sorted([classes[i], classes[j]]))].append(scores[i, j])
        print(
            f"{set_name}: {np.mean(np.array(all_classes) == 'mixed'):.0%} of the windows are mixed"
        )
        for pair in map(" and ".join, combinations_with_replacement(WINDOW_CLASSES, 2)):
            scores = pooled[pair] or [np.nan]
            rows[pair][set_name] = {"Mean": np.mean(scores), "Deviation": np.std(scores)}
    print_metrics("\n(e) PLDA scores of pairs of 5 s windows", "Pair", rows)
    # Many calls have no window of 5 s that is one party's alone.
    trial = max(
        sets["Simulated"], key=lambda t: min(map(list(classify_windows(t)).count, WINDOW_CLASSES))
    )
    paper_plots.plot_scores(
        trial.stages.scores.matrix(), classify_windows(trial), plot_directory / "ivector-scores.png"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds calls/mono and speech/dev.tsv")
    parser.add_argument("--plots", type=Path, required=True, help="directory for the plots")
    parser.add_argument("--calls", type=int, default=100, help="how many calls to simulate")
    parser.add_argument("--only", nargs="+", choices=list("abcde"), default=list("abcde"))
    parser.add_argument("--model", default=get_shipped_model_path("ivector"))
    options = parser.parse_args()
    options.plots.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1)
    model = IvectorModel.from_arrays(read_model(options.model).arrays)
    with tempfile.TemporaryDirectory() as directory:
        simulate = [sys.executable, "-m", "duologue", "simulate", options.data / "speech/dev.tsv"]
        time_command([*simulate, "-o", directory, "--calls", options.calls, "--seed", 1])
        sets = {"Real": options.data / "calls/mono", "Simulated": Path(directory)}
        sets = {set_name: load_trials(path, model) for set_name, path in sets.items()}

    experiments = {
        "a": lambda: [
            report_steps(sets, settings) for settings in (DEFAULT_SETTINGS, PAPER_SETTINGS)
        ],
        "b": lambda: report_iterations(sets, options.plots),
        "c": lambda: report_windows(sets, options.plots),
        "d": lambda: report_timelines(
            sets["Simulated"][0].replace_settings(PAPER_SETTINGS), options.plots
        ),
        "e": lambda: report_pair_scores(apply_settings(PAPER_SETTINGS, sets), options.plots),
    }
    for letter in options.only:
        experiments[letter]()


if __name__ == "__main__":
    main()
