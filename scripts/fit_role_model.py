"""Fit the role model and write src/duologue/calls/role_model.toml.

python scripts/export_harper_valley.py DATA CORPORA CALLS --turns-only
python scripts/fit_role_model.py DATA CALLS

The calls follow one script, so each is also used with other openings, endings and pauses. Simulated
dialogues, in which only the opening indicates the roles, limit the weights of the other features.
The calls are also short, so the weight of the talk share comes from long simulated dialogues, on
the assumption `TALKATIVE_AGENT_FRACTION`.
"""

import argparse
import csv
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from duologue.calls.participants import select_utterances
from duologue.calls.role_model import WEIGHTS_PATH, RoleFeatures, compute_role_features
from duologue.calls.roles import MIN_ROLE_PROBABILITY, OTHER_ROLE
from duologue.core.types import Turn, join_turns
from duologue.formats.rttm import read_rttm
from duologue.simulation.corpus import prepare_speakers, sample_speakers
from duologue.simulation.dialogue import plan_dialogue
from duologue.simulation.energy_vad import LABEL_FRAME_RATE
from duologue.simulation.manifest import load_sessions, read_manifest

L2_PENALTY = 0.0004
REPEAT_COUNT = 3
SIMULATED_COUNT = 1500
MAX_CALLS_PER_AGENT = 30
TALKATIVE_AGENT_FRACTION = 0.85  # Of long calls, those in which the agent talks more.


def get_end_time(turns):
    return max(turn.end for turn in turns)


def shift_turns(turns, seconds):
    shifted = (t._replace(start=max(t.start + seconds, 0), end=t.end + seconds) for t in turns)
    return [turn for turn in shifted if turn.end > 0]


def keep_opening(turns, rng):
    return turns


def trim_initial_silence(turns, rng):
    return shift_turns(turns, max(rng.uniform(-1.2, 1.2), 0) - turns[0].start)


def start_late(turns, rng):
    """Start at, within or shortly before a random turn of the first 60%."""
    index = rng.integers(1, max(int(0.6 * len(turns)), 2))
    turn = turns[index]
    pause = max(turn.start - get_end_time(turns[:index]), 0)
    leads = [0, -rng.uniform(0, 0.7 * turn.duration), min(pause, rng.uniform(0, 1))]
    return shift_turns(turns, rng.choice(leads, p=[0.4, 0.2, 0.4]) - turn.start)


def add_outbound_opening(turns, rng):
    """Let the customer answer the telephone before the agent's greeting."""
    start = rng.uniform(0, 3)
    answer = Turn(start, start + rng.lognormal(np.log(0.55), 0.45), "customer")
    return [answer, *shift_turns(turns, answer.end + rng.uniform(0.3, 1.5) - turns[0].start)]


def end_early(turns, rng):
    return turns[: max(int(len(turns) * rng.uniform(0.4, 0.9)), 4)]


def shuffle_pauses(turns, rng):
    """Permute the pauses between turns, as in a script that makes neither side wait."""
    pauses = [max(turn.start - previous.end, 0.05) for previous, turn in pairwise(turns)]
    shuffled = [turns[0]]
    for turn, pause in zip(turns[1:], rng.permutation(pauses), strict=True):
        start = shuffled[-1].end + pause
        shuffled.append(turn._replace(start=start, end=start + turn.duration))
    return start_late(shuffled, rng) if rng.random() < 0.5 else shuffled


def favor_talkative_agent(turns, rng):
    """Usually give the agent's role to the side that talks more, and start at either side."""
    difference = sum(turn.duration * (1 if turn.speaker == "agent" else -1) for turn in turns)
    if (difference > 0) != (rng.random() < TALKATIVE_AGENT_FRACTION):
        turns = [turn._replace(speaker=OTHER_ROLE[turn.speaker]) for turn in turns]
    return shift_turns(turns, -turns[rng.integers(1, 6)].start)


# Each variant's share of the training weight.
CALL_VARIANT_WEIGHTS = {
    keep_opening: 0.12,
    trim_initial_silence: 0.08,
    start_late: 0.3,
    add_outbound_opening: 0.1,
    end_early: 0.04,
    shuffle_pauses: 0.06,
}
# The same, with the duration of the dialogues in seconds.
SIMULATED_VARIANTS = {keep_opening: (0.27, 60), favor_talkative_agent: (0.03, 180)}


def compute_signed_features(turns, trailing_seconds):
    """Return a dialogue's features with the agent's side positive; None if it has one speaker."""
    utterances = select_utterances(turns)
    if len({turn.speaker for turn in utterances}) < 2:
        return None
    turns = turns[turns.index(utterances[0]) :]
    features = compute_role_features(turns, get_end_time(turns) + trailing_seconds)
    return np.array(features) * (1 if turns[0].speaker == "agent" else -1)


def vary_calls(directory, transform, rng):
    call_counts = Counter()
    with (directory / "speakers.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            call_counts[row["agent_id"]] += 1
            if call_counts[row["agent_id"]] > MAX_CALLS_PER_AGENT:
                continue
            turns = sorted(read_rttm(directory / f"{row['id']}.rttm")[row["id"]])
            for _ in range(REPEAT_COUNT):
                trailing_seconds = max(float(row["duration"]) - get_end_time(turns), 0)
                if transform is end_early or rng.random() < 0.3:
                    trailing_seconds = rng.uniform(0, 1)
                yield compute_signed_features(transform(turns, rng), trailing_seconds)


def load_speakers(manifest):
    utterances = read_manifest(manifest)
    files = set(sorted({utterance.file for utterance in utterances})[::60])
    return list(prepare_speakers(load_sessions(u for u in utterances if u.file in files)))


def simulate_dialogues(speakers, seconds, transform, rng):
    for _ in range(SIMULATED_COUNT):
        segments = plan_dialogue(
            sample_speakers(speakers, 2, False, rng), seconds * LABEL_FRAME_RATE, rng
        )
        turns = join_turns(
            Turn(
                segment.start / LABEL_FRAME_RATE,
                segment.end / LABEL_FRAME_RATE,
                ("agent", "customer")[segment.speaker_index],
            )
            for segment in segments
        )
        yield compute_signed_features(transform(turns, rng), rng.uniform(0.2, 0.7))


def fit_weights(feature_sets, set_weights):
    """Minimize the weighted, L2-regularized logistic loss; every example is positive."""

    def compute_loss(weights):
        losses = [np.logaddexp(0, -features @ weights).mean() for features in feature_sets]
        return np.dot(losses, set_weights) + L2_PENALTY / 2 * weights @ weights

    return minimize(compute_loss, np.zeros(len(RoleFeatures._fields)), tol=1e-8).x


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the public data's directory")
    parser.add_argument("calls", type=Path, help="the output of export_harper_valley.py")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    examples = {t.__name__: vary_calls(arguments.calls, t, rng) for t in CALL_VARIANT_WEIGHTS}
    speakers = load_speakers(arguments.data / "speech/train.tsv")
    for transform, (_, seconds) in SIMULATED_VARIANTS.items():
        name = f"simulated, {transform.__name__}"
        examples[name] = simulate_dialogues(speakers, seconds, transform, rng)
    feature_sets = {
        name: np.array([row for row in rows if row is not None]) for name, rows in examples.items()
    }
    set_weights = [*CALL_VARIANT_WEIGHTS.values(), *(w for w, _ in SIMULATED_VARIANTS.values())]
    weights = fit_weights(feature_sets.values(), set_weights).round(2)
    lines = [
        f"{name} = {weight}" for name, weight in zip(RoleFeatures._fields, weights, strict=True)
    ]
    header = (
        "# Written by scripts/fit_role_model.py from Gridspace-Stanford Harper Valley (CC BY 4.0)."
    )
    WEIGHTS_PATH.write_text("\n".join([header, *lines, ""]))
    for name, features in feature_sets.items():
        probabilities = expit(features @ weights)
        correct = np.mean(probabilities >= MIN_ROLE_PROBABILITY)
        swapped = np.mean(probabilities <= 1 - MIN_ROLE_PROBABILITY)
        print(f"{name}: {correct:.1%} correct, {swapped:.1%} swapped")


if __name__ == "__main__":
    main()
