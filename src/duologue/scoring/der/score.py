"""`score_turns`: diarization scores over a set of recordings."""

import math
import os
from collections import Counter
from typing import TypedDict

from duologue.core.diagnostics import warn
from duologue.core.errors import Option, UsageError
from duologue.core.files import StrPath
from duologue.core.types import Seconds
from duologue.scoring.der.measures import CustomerScore, TurnScore, score_channel
from duologue.scoring.der.pairing import load_regions, match_channels, match_recordings
from duologue.scoring.der.sources import Annotation, TurnSource, load_annotations
from duologue.scoring.messages import format_id_list

DEFAULT_COLLAR: Seconds = 0.25
MIN_REPORTED_OUTSIDE_SECONDS: Seconds = 0.05


class TurnOptions(TypedDict, total=False):
    """The keyword arguments of `score_turns`."""

    uem: StrPath | None
    collar: Seconds
    skip_overlap: bool
    identity: bool


def score_turns(
    reference: TurnSource,
    hypothesis: TurnSource,
    *,
    uem: StrPath | None = None,
    collar: Seconds = DEFAULT_COLLAR,
    skip_overlap: bool = False,
    identity: bool = False,
) -> TurnScore:
    """Compute DER, JER and the customer's recall, precision and F.

    Args:
        reference: A path to a file or directory, a `Call`, a list of calls or paths, a list of
            turns, or a mapping from recording ID to turns.
        hypothesis: As `reference`. Recordings are matched by ID.
        uem: A UEM file with the regions to score.
        collar: Seconds to exclude on each side of every reference boundary.
        skip_overlap: Exclude time with two or more reference speakers.
        identity: Map speakers by name or role instead of by maximum overlap.

    Raises:
        InputError: An input is unreadable or malformed, or the recordings cannot be matched.
        UsageError: `collar` is negative or not finite.
    """
    if not 0 <= collar < math.inf:
        raise UsageError(t"{Option('collar')} is {collar}", hint="give seconds, 0 or more")
    references, hypotheses = load_annotations(reference), load_annotations(hypothesis)
    has_call = hasattr(reference, "turns") or hasattr(hypothesis, "turns")
    references, hypotheses = match_recordings(references, hypotheses, has_call=has_call)
    references, hypotheses = match_channels(references, hypotheses)
    keys = sorted(references.keys() | hypotheses.keys())
    channel_counts = Counter(recording for recording, _ in keys)
    names = {
        (recording, channel): f"{recording}:{channel}"
        if channel_counts[recording] > 1
        else recording
        for recording, channel in keys
    }
    regions = {} if uem is None else load_regions(uem, names, references)

    scores, outside_seconds = {}, {}
    for key, name in names.items():
        if uem is not None and key not in regions and key not in references:
            continue
        scores[name], seconds = score_channel(
            name,
            references.get(key, Annotation()),
            hypotheses.get(key, Annotation()),
            regions.get(key),
            collar=collar,
            skip_overlap=skip_overlap,
            identity=identity,
        )
        if seconds >= MIN_REPORTED_OUTSIDE_SECONDS and key in regions:
            outside_seconds[name] = seconds

    path = hypothesis if isinstance(hypothesis, str | os.PathLike) else None
    if missing := [names[key] for key in keys if key not in hypotheses]:
        cause = f"no turns for {format_id_list(missing)}"
        warn(cause, code="missing_hypothesis", path=path, hint="scored as all missed")
    if extra := [names[key] for key in keys if key not in references and names[key] in scores]:
        cause = f"the reference lacks {format_id_list(extra)}"
        warn(cause, code="missing_reference", path=path, hint="scored as false alarm")
    if skipped := [name for name in names.values() if name not in scores]:
        cause = f"the reference and the UEM lack {format_id_list(skipped)}"
        warn(cause, code="missing_reference", path=path, hint="not scored")
    if outside_seconds:
        total_seconds, ids = sum(outside_seconds.values()), format_id_list(outside_seconds)
        warn(f"{total_seconds:.2f} s of speech is outside the UEM in {ids}", code="outside_uem")
    return _sum_scores(scores)


def _sum_scores(recordings: dict[str, TurnScore]) -> TurnScore:
    scores, mean_customer = recordings.values(), None
    if customers := [score.customer for score in scores if score.customer]:
        mean_customer = CustomerScore(
            recall=sum(customer.recall for customer in customers) / len(customers),
            precision=sum(customer.precision for customer in customers) / len(customers),
        )
    return TurnScore(
        scored=math.fsum(score.scored for score in scores),
        missed=math.fsum(score.missed for score in scores),
        false_alarm=math.fsum(score.false_alarm for score in scores),
        confusion=math.fsum(score.confusion for score in scores),
        jaccard_errors=[error for score in scores for error in score.jaccard_errors],
        customer=mean_customer,
        recordings=recordings,
    )
