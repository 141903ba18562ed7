"""Finding the voice that recurs in an agent's calls."""

from collections.abc import Sequence
from typing import NamedTuple

from duologue.enrollment.scoring import VoiceScorer
from duologue.enrollment.voices_file import EnrollmentSample

MIN_SINGLE_CALL_PROBABILITY = 0.9
# Every match counts this much besides its `agent_probability`, so that recurrence outweighs a few
# swapped roles, while the roles decide between the agent and a recurring announcement or customer.
_RECURRENCE_WEIGHT = 0.5


class Candidate(NamedTuple):
    """One speaker of a call, and the confidence of its role if that is `agent`; otherwise 0."""

    sample: EnrollmentSample
    agent_probability: float


def _match_calls(
    calls: Sequence[Sequence[Candidate]], samples: Sequence[EnrollmentSample], scorer: VoiceScorer
) -> list[Candidate | None]:
    """Return each call's candidate that matches `samples`, scored without its own sample."""
    matches: list[Candidate | None] = []
    for candidates in calls:
        others = [s for s in samples if not any(s is c.sample for c in candidates)]
        centroid = scorer.compute_centroid(others or samples)
        scores = [float(scorer.compute_scores(c.sample.voiceprint, centroid)) for c in candidates]
        is_match = scores and max(scores) >= scorer.match_threshold
        matches.append(candidates[scores.index(max(scores))] if is_match else None)
    return matches


def select_consistent_samples(
    calls: Sequence[Sequence[Candidate]],
    existing_samples: Sequence[EnrollmentSample],
    scorer: VoiceScorer,
) -> list[EnrollmentSample | None]:
    """Return the agent's sample from each call, or None for a call without the agent's voice.

    That voice is the one of `existing_samples`. Without them it must occur in more than half of
    the calls that have speech, and have the agent's role in at least one.
    """
    if existing_samples:
        return [match and match.sample for match in _match_calls(calls, existing_samples, scorer)]
    call_count = sum(map(bool, calls))
    min_probability = MIN_SINGLE_CALL_PROBABILITY if call_count == 1 else 0
    seeds = [c for call in calls for c in call if c.agent_probability > min_probability]
    matches = max(
        (_match_calls(calls, [seed.sample], scorer) for seed in seeds),
        key=lambda matches: sum(_RECURRENCE_WEIGHT + m.agent_probability for m in matches if m),
        default=[],
    )
    if any(matches):
        matches = _match_calls(calls, [match.sample for match in matches if match], scorer)
    if 2 * sum(map(bool, matches)) <= call_count or not matches:
        return [None] * len(calls)
    return [match and match.sample for match in matches]
