"""A logistic model of which side of a dialogue is the agent's, from the timing of its turns.

Every feature changes sign when the sides are exchanged, so the model has no intercept.
scripts/fit_role_model.py fits the weights in `role_model.toml`.
"""

import math
import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from duologue.core.types import Seconds, Turn

WEIGHTS_PATH = Path(__file__).with_name("role_model.toml")
MIN_TURN_SECONDS: Seconds = 0.15
_MAX_FIRST_RESPONSE_SECONDS: Seconds = 20.0  # A longer pause after the opening is a queue.
_CLOSING_UTTERANCE_COUNT = 4
_QUESTION_DECAY = 0.8  # Per run.
_CLOSING_TIME_CONSTANT: Seconds = 6.0


class RoleFeatures(NamedTuple):
    """Each value is positive if it describes the side that opens, and negative for the other.

    Attributes:
        opening: Always 1.
        complete_opening: The recording does not start in or just before speech, as a late one does.
        short_opening: The first run is as short as "hello", and the response is longer.
        short_runs: The difference in the fraction of runs as short as an answer.
        talk_share: The difference in talk share after the opening, on a call of several minutes.
        response_latency: The difference in mean log response latency.
        long_pauses: Who resumes with a sentence after pauses, weighted by their length.
        closing_sentence: Who says the last long utterances before a short farewell.
        closing_share: The difference in talk share, with weights that decay from the end.
        closing_questions: Whose sentences get short answers, with weights that decay from the end.
    """

    opening: float
    complete_opening: float
    short_opening: float
    short_runs: float
    talk_share: float
    response_latency: float
    long_pauses: float
    closing_sentence: float
    closing_share: float
    closing_questions: float


class _SignedValue(NamedTuple):
    sign: int
    value: float


def _rescale(value: float, low: float, high: float) -> float:
    """Map `low` to 0 and `high` to 1, clipping beyond them."""
    return min(max((value - low) / (high - low), 0.0), 1.0)


def _compute_mean_difference(items: Iterable[tuple[int, float]]) -> float:
    """Return the mean of the values with sign 1 minus that with sign -1, shrunk for few values."""
    items = list(items)
    mean = fmean(value for _, value in items) if items else 0.0
    difference = 0.0
    for side in (1, -1):
        residuals = [value - mean for sign, value in items if sign == side]
        difference += side * sum(residuals) / (len(residuals) + 1)
    return difference


def _compute_closing(utterances: Sequence[_SignedValue]) -> tuple[float, float]:
    """Return the unscaled `closing_sentence` and `closing_share` of signed durations."""
    sentence = share = share_total = 0.0
    sentence_weight = share_weight = 1.0
    for sign, duration in reversed(utterances):
        length = _rescale(duration, 1.0, 2.0)
        sentence += sentence_weight * length * sign
        sentence_weight *= 1 - 0.7 * length
        mass = share_weight * -math.expm1(-duration / _CLOSING_TIME_CONSTANT)
        share, share_total = share + mass * sign, share_total + mass
        share_weight -= mass
    return sentence, 2 * _rescale(share / share_total, -0.3, 0.3) - 1


def _compute_closing_questions(runs: Sequence[_SignedValue]) -> float:
    """Return the unscaled `closing_questions` of signed durations."""
    total = 0.0
    for (sign, question_seconds), (_, answer_seconds) in pairwise(runs):
        is_question = _rescale(question_seconds, 0.9, 1.5) * _rescale(answer_seconds, 1.5, 0.8)
        total = _QUESTION_DECAY * total + sign * is_question
    return math.tanh(total)


def _compute_pauses(turns: Sequence[Turn], signs: Sequence[int]) -> tuple[float, float]:
    """Return `response_latency` and `long_pauses`; `signs` gives each turn's side."""
    latencies: list[tuple[int, float]] = []
    signed_weight, total_weight, end_time = 0.0, 1.0, turns[0].end
    for turn, (previous_sign, sign) in zip(turns[1:], pairwise(signs), strict=True):
        gap = turn.start - end_time
        end_time = max(end_time, turn.end)
        if latencies or gap < _MAX_FIRST_RESPONSE_SECONDS:
            weight = _rescale(gap, 2.0, 5.0) * _rescale(turn.duration, 0.0, 2.0)
            signed_weight, total_weight = signed_weight + sign * weight, total_weight + weight
        if sign != previous_sign:
            latencies.append((sign, math.log(0.5 + 8 * _rescale(gap, 0.0, 8.0))))
    latency = _rescale(_compute_mean_difference(latencies), -0.5, 0.5) - 0.5
    return latency, signed_weight / total_weight


def compute_role_features(turns: Sequence[Turn], duration: Seconds | None) -> RoleFeatures:
    """Return the features of a dialogue.

    Args:
        turns: The turns of exactly two speakers, by start time; the first is the opening.
        duration: The length of the recording, or None if the call is still in progress.
    """
    turns = [turns[0], *(turn for turn in turns[1:] if turn.duration >= MIN_TURN_SECONDS)]
    utterances = [
        _SignedValue(1 if turn.speaker == turns[0].speaker else -1, turn.duration) for turn in turns
    ]
    runs = [
        _SignedValue(sign, sum(utterance.value for utterance in group))
        for sign, group in groupby(utterances, key=lambda utterance: utterance.sign)
    ]
    has_opening = _rescale(turns[0].start, 0.05, 0.25)
    # A closing needs a dialogue before it, and contains a short "thanks" or "bye".
    min_closing_seconds = min(value for _, value in utterances[-_CLOSING_UTTERANCE_COUNT:])
    has_closing = _rescale(min_closing_seconds, 2.5, 1.5) * _rescale(len(runs), 2, 4)
    if duration is None:
        has_closing = 0.0
    else:
        # A recording that ends in or just after speech may be truncated, so its last turns count
        # only if the opening is missing too.
        trailing_seconds = duration - max(turn.end for turn in turns)
        has_closing *= 1 - has_opening * _rescale(trailing_seconds, 1.2, 0.4)
    closing_sentence, closing_share = _compute_closing(utterances)
    response_latency, long_pauses = _compute_pauses(turns, [sign for sign, _ in utterances])
    response_seconds = runs[1].value if len(runs) > 1 else 0.0
    talk_seconds = sum(value for _, value in runs)
    talk_share = sum(sign * value for sign, value in runs[1:]) / talk_seconds
    return RoleFeatures(
        opening=1.0,
        complete_opening=has_opening,
        short_opening=_rescale(runs[0].value, 1.5, 0.5) * _rescale(response_seconds, 0.5, 1.2),
        short_runs=_compute_mean_difference(
            (s, _rescale(value, 1.4, 0.8)) for s, value in runs[1:]
        ),
        talk_share=_rescale(talk_seconds, 55, 110) * (2 * _rescale(talk_share, -0.2, 0.2) - 1),
        response_latency=response_latency,
        long_pauses=long_pauses,
        closing_sentence=has_closing * closing_sentence,
        closing_share=has_closing * closing_share,
        closing_questions=has_closing * _compute_closing_questions(runs[1:]),
    )


@cache
def _load_weights() -> RoleFeatures:
    return RoleFeatures(**tomllib.loads(WEIGHTS_PATH.read_text(encoding="utf-8")))


def compute_agent_probability(features: RoleFeatures) -> float:
    """Return the probability that the side that opens is the agent's."""
    return 1 / (1 + math.exp(-math.sumprod(features, _load_weights())))
