"""Comparing the initial and the adapted model on held-out calls, mixed to mono."""

from collections.abc import Sequence
from typing import NamedTuple

from duologue.calls.call import Call
from duologue.core.diagnostics import collect_warnings
from duologue.core.progress import Progress
from duologue.core.result import CallResult
from duologue.core.tables import format_percent, format_table
from duologue.features.fbank import FRAME_RATE
from duologue.features.mel import SAMPLE_RATE
from duologue.finetuning.site_call import SiteCall
from duologue.pipeline.diarizer import Diarizer
from duologue.scoring.comparison import Comparison, compare
from duologue.scoring.der.measures import TurnScore
from duologue.scoring.der.score import score_turns

SYSTEM_NAMES = ("the old model", "the new model")


class ModelScore(NamedTuple):
    """One model's results on the held-out calls.

    Attributes:
        turns: The result of `score_turns`.
        correct_count_calls: The number of calls with the reference's speaker count.
        correct_role_calls: The number of calls whose customer is the reference's.
    """

    turns: TurnScore
    correct_count_calls: int
    correct_role_calls: int


class Evaluation(NamedTuple):
    """Both models' results on the held-out calls.

    Attributes:
        recordings: The ids of those calls.
        role_call_count: The number of them whose reference has a customer.
        comparison: The result of `compare`, whose only pair is the old and the new model.
    """

    recordings: list[str]
    role_call_count: int
    before: ModelScore
    after: ModelScore
    comparison: Comparison

    @property
    def is_worse(self) -> bool:
        """Whether the new model has the higher DER, significantly or not."""
        return self.after.turns.errors > self.before.turns.errors

    def __str__(self) -> str:
        columns = [
            [
                "",
                "DER %",
                "  missed",
                "  false alarm",
                "  confusion",
                "Speaker count right",
                "Roles right",
            ]
        ]
        for title, score in ("Before", self.before), ("After", self.after):
            turns = score.turns
            errors = turns.errors, turns.missed, turns.false_alarm, turns.confusion
            rates = [format_percent(s / turns.scored if turns.scored else None) for s in errors]
            count = f"{score.correct_count_calls}/{len(self.recordings)}"
            roles = f"{score.correct_role_calls}/{self.role_call_count}"
            columns.append([title, *rates, count, roles])
        verdict = str(self.comparison)
        table = format_table(list(zip(*columns, strict=True)))
        return f"{table}\n\n{verdict[0].upper()}{verdict[1:]}"


def _score_model(references: Sequence[CallResult], results: Sequence[Call]) -> ModelScore:
    correct_counts = correct_roles = 0
    for reference, result in zip(references, results, strict=True):
        correct_counts += len(result.speakers) == len(reference.speakers)
        expected, found = reference.party("customer"), result.party("customer")
        if expected and found:
            (score,) = score_turns(reference, result).recordings.values()
            correct_roles += score.mapping.get(expected.id) == found.id
    return ModelScore(score_turns(references, results), correct_counts, correct_roles)


def evaluate_models(
    calls: Sequence[SiteCall], old: Diarizer, new: Diarizer, progress: Progress
) -> Evaluation:
    """Diarize the mix of each of `calls` with both diarizers, and test the difference in DER."""
    references: list[CallResult] = []
    old_results: list[Call] = []
    new_results: list[Call] = []
    with collect_warnings():  # They concern results, which are not kept.
        for call in progress(calls, "Testing on held-out calls", len(calls)):
            duration = call.activity.shape[1] / FRAME_RATE
            references.append(
                CallResult(call.recording, duration, tuple(call.turns), call.speakers)
            )
            audio = call.compute_mix(), SAMPLE_RATE
            for diarizer, results in (old, old_results), (new, new_results):
                results.append(diarizer.diarize(audio, recording=call.recording, **call.options))
        return Evaluation(
            [call.recording for call in calls],
            sum(reference.party("customer") is not None for reference in references),
            _score_model(references, old_results),
            _score_model(references, new_results),
            compare(references, old_results, new_results, metric="der", names=SYSTEM_NAMES),
        )
