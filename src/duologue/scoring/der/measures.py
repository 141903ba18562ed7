"""The measures of one channel: DER as in md-eval, JER as in dscore, and the customer's F."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from duologue.core.intervals import Interval, IntervalSet
from duologue.core.types import Seconds
from duologue.scoring.assignment import maximize_gain, validate_speaker_count
from duologue.scoring.der.activity import Activity, compute_activities
from duologue.scoring.der.sources import Annotation
from duologue.scoring.rates import compute_ratio


class CustomerScore(NamedTuple):
    """Recall and precision of the customer's 10 ms frames."""

    recall: float
    precision: float

    @property
    def f(self) -> float:
        return compute_ratio(2 * self.recall * self.precision, self.recall + self.precision) or 0.0


class TurnScore(NamedTuple):
    """Speaker time in seconds, of one recording or summed over `recordings`.

    Attributes:
        jaccard_errors: One per reference speaker.
        customer: None if the reference has no customer.
        mapping: In one recording's score, the hypothesis speaker of each reference speaker.
        regions: In one recording's score, the evaluated intervals.
        recordings: In the total, each recording's score by ID.
    """

    scored: Seconds
    missed: Seconds
    false_alarm: Seconds
    confusion: Seconds
    jaccard_errors: Sequence[float]
    customer: CustomerScore | None
    mapping: Mapping[str, str] = {}
    regions: Sequence[Interval] = ()
    recordings: Mapping[str, TurnScore] = {}

    @property
    def errors(self) -> Seconds:
        return self.missed + self.false_alarm + self.confusion

    @property
    def der(self) -> float | None:
        return compute_ratio(self.errors, self.scored)

    @property
    def jer(self) -> float | None:
        return compute_ratio(sum(self.jaccard_errors), len(self.jaccard_errors))

    def as_dict(self) -> dict[str, Any]:
        """Return the document that `score turns --json` prints."""
        return {
            "total": self._get_metrics(),
            "recordings": {
                name: score._get_metrics() | {"mapping": score.mapping, "regions": score.regions}
                for name, score in self.recordings.items()
            },
        }

    def _get_metrics(self) -> dict[str, Any]:
        names = ("scored", "missed", "false_alarm", "confusion", "der", "jer")
        metrics = {name: getattr(self, name) for name in names}
        if self.customer:
            metrics["customer"] = self.customer._asdict() | {"f": self.customer.f}
        return metrics

    def __repr__(self) -> str:
        return f"TurnScore({self._get_metrics()})"


def score_channel(
    name: str,
    reference: Annotation,
    hypothesis: Annotation,
    regions: list[Interval] | None,
    *,
    collar: Seconds,
    skip_overlap: bool,
    identity: bool,
) -> tuple[TurnScore, Seconds]:
    """Return one channel's score, and the seconds of speech outside `regions`.

    Without `regions`, the time from the first to the last turn of either side is evaluated.
    The options are those of `score_turns`; `name` is for error messages.
    """
    reference_intervals = _group_intervals(name, reference)
    hypothesis_intervals = _group_intervals(name, hypothesis)
    if regions is None:
        speakers = [*reference_intervals.values(), *hypothesis_intervals.values()]
        speech = [interval for intervals in speakers for interval in intervals] or [(0.0, 0.0)]
        regions = [(min(start for start, _ in speech), max(end for _, end in speech))]
    boundaries = [time for turn in reference.turns for time in (turn.start, turn.end) if collar]
    activities, outside_seconds = [], 0.0
    for activity in compute_activities(
        list(reference_intervals.values()),
        list(hypothesis_intervals.values()),
        regions,
        reference.unscored,
        collars=[(time - collar, time + collar) for time in boundaries],
    ):
        if activity.is_evaluated:
            activities.append(activity)
        elif activity.reference or activity.hypothesis:
            outside_seconds += activity.seconds

    reference_speakers, hypothesis_speakers = list(reference_intervals), list(hypothesis_intervals)
    if identity:
        mapping = _map_by_identity(reference_speakers, reference, hypothesis_speakers, hypothesis)
    else:
        mapping = _map_by_overlap(activities)
    scored = missed = false_alarm = confusion = 0.0
    for activity in activities:
        reference_count, hypothesis_count = len(activity.reference), len(activity.hypothesis)
        if activity.is_in_collar or (skip_overlap and reference_count > 1):
            continue
        correct_count = sum(mapping.get(i) in activity.hypothesis for i in activity.reference)
        scored += activity.seconds * reference_count
        missed += activity.seconds * max(reference_count - hypothesis_count, 0)
        false_alarm += activity.seconds * max(hypothesis_count - reference_count, 0)
        confusion += activity.seconds * (min(reference_count, hypothesis_count) - correct_count)
    score = TurnScore(
        scored,
        missed,
        false_alarm,
        confusion,
        jaccard_errors=_compute_jaccard_errors(activities, mapping if identity else None),
        customer=_score_customer(
            activities,
            _find_customers(reference_speakers, reference),
            _find_customers(hypothesis_speakers, hypothesis),
        ),
        mapping={reference_speakers[i]: hypothesis_speakers[j] for i, j in mapping.items()},
        regions=IntervalSet(regions).list_intervals(),
    )
    return score, outside_seconds


def _group_intervals(name: str, annotation: Annotation) -> dict[str, list[Interval]]:
    """Return each speaker's intervals, with the speakers sorted by name."""
    intervals = defaultdict(list)
    for turn in annotation.turns:
        intervals[turn.speaker].append((turn.start, turn.end))
    validate_speaker_count(len(intervals), name, "check that RTTM field 8 is the speaker's name")
    return dict(sorted(intervals.items()))


def _map_by_overlap(activities: list[Activity]) -> dict[int, int]:
    overlaps: dict[tuple[int, int], Seconds] = defaultdict(float)
    for activity in activities:
        for i in activity.reference:
            for j in activity.hypothesis:
                overlaps[i, j] += activity.seconds
    return maximize_gain(overlaps)


def _map_by_identity(
    reference_speakers: list[str],
    reference: Annotation,
    hypothesis_speakers: list[str],
    hypothesis: Annotation,
) -> dict[int, int]:
    """Map speakers by name, then the remaining ones by role. A name may be a role."""
    unmapped = {name: j for j, name in enumerate(hypothesis_speakers)}
    mapping = {i: unmapped.pop(n) for i, n in enumerate(reference_speakers) if n in unmapped}
    by_role = {hypothesis.roles.get(name, name): j for name, j in reversed(unmapped.items())}
    for i, name in enumerate(reference_speakers):
        if i not in mapping and (role := reference.roles.get(name, name)) in by_role:
            mapping[i] = by_role.pop(role)
    return mapping


def _compute_jaccard_errors(
    activities: list[Activity], mapping: dict[int, int] | None
) -> list[float]:
    """Return each reference speaker's error, under `mapping` or else the optimal one."""
    reference_frames, hypothesis_frames = Counter[int](), Counter[int]()
    intersections = Counter[tuple[int, int]]()
    for activity in activities:
        for j in activity.hypothesis:
            hypothesis_frames[j] += activity.frame_count
        for i in activity.reference:
            reference_frames[i] += activity.frame_count
            for j in activity.hypothesis:
                intersections[i, j] += activity.frame_count
    jaccard_indices = {
        (i, j): count / (reference_frames[i] + hypothesis_frames[j] - count)
        for (i, j), count in (+intersections).items()
    }
    if mapping is None:
        mapping = maximize_gain(jaccard_indices)
    return [
        1.0 - jaccard_indices.get((i, mapping.get(i, -1)), 0) for i in sorted(+reference_frames)
    ]


def _find_customers(speakers: list[str], annotation: Annotation) -> set[int]:
    roles = (annotation.roles.get(name, name.lower()) for name in speakers)
    return {index for index, role in enumerate(roles) if role == "customer"}


def _score_customer(
    activities: list[Activity], reference_customers: set[int], hypothesis_customers: set[int]
) -> CustomerScore | None:
    reference_frames = hypothesis_frames = correct_frames = 0
    for activity in activities if reference_customers else ():
        is_in_reference = not reference_customers.isdisjoint(activity.reference)
        is_in_hypothesis = not hypothesis_customers.isdisjoint(activity.hypothesis)
        reference_frames += activity.frame_count * is_in_reference
        hypothesis_frames += activity.frame_count * is_in_hypothesis
        correct_frames += activity.frame_count * (is_in_reference and is_in_hypothesis)
    if not reference_frames:
        return None
    precision = compute_ratio(correct_frames, hypothesis_frames) or 0.0
    return CustomerScore(correct_frames / reference_frames, precision)
