"""Matching the recordings and channels of a reference, a hypothesis and a UEM."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from duologue.core.diagnostics import warn
from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.intervals import Interval
from duologue.formats.rttm import ChannelKey
from duologue.formats.uem import read_uem
from duologue.scoring.der.sources import UNNAMED, Annotation, Annotations
from duologue.scoring.messages import format_id_list


def match_recordings(
    references: Annotations, hypotheses: Annotations, *, has_call: bool
) -> tuple[Annotations, Annotations]:
    """Give a side's only recording, if its source states no ID, the ID of the other side's.

    Args:
        references: The reference's annotations.
        hypotheses: The hypothesis's annotations.
        has_call: One side is a single `Call`, which must match a recording of the other.

    Raises:
        InputError: A single recording without an ID, or a `Call`, matches none of the other side.
    """
    reference_ids, hypothesis_ids = (
        set(_group_channels(references)),
        set(_group_channels(hypotheses)),
    )
    reference_is_unnamed, hypothesis_is_unnamed = (
        len(side) == 1 and not next(iter(side.values())).has_id for side in (references, hypotheses)
    )
    is_unnamed = reference_is_unnamed or hypothesis_is_unnamed
    if is_unnamed and len(reference_ids) <= 1 and len(hypothesis_ids) <= 1:
        ids = [*reference_ids, *hypothesis_ids][:: 1 if hypothesis_is_unnamed else -1]
        name = next(filter(None, ids), "recording")
        return (
            {(name, channel): annotation for (_, channel), annotation in references.items()},
            {(name, channel): annotation for (_, channel), annotation in hypotheses.items()},
        )
    if (
        (is_unnamed or has_call)
        and references
        and hypotheses
        and reference_ids.isdisjoint(hypothesis_ids)
    ):
        reference_names, hypothesis_names = (
            format_id_list(sorted(ids)) or "an unnamed recording"
            for ids in (reference_ids, hypothesis_ids)
        )
        raise InputError(
            f"the reference has {reference_names}, but the hypothesis has {hypothesis_names}",
            hint="use the same recording id on both sides, or pass one recording's turns as a list",
        )
    return references, hypotheses


def _group_channels[T](values: Mapping[ChannelKey, T]) -> dict[str, dict[str, T]]:
    recordings: dict[str, dict[str, T]] = defaultdict(dict)
    for (recording, channel), value in values.items():
        recordings[recording][channel] = value
    return recordings


def match_channels(
    references: Annotations, hypotheses: Annotations
) -> tuple[Annotations, Annotations]:
    """Merge the channels of each recording whose two sides have no channel name in common.

    Tools name a single channel 0, 1 or A.
    """
    reference, hypothesis = _group_channels(references), _group_channels(hypotheses)
    mismatched = []
    for recording in sorted(reference.keys() & hypothesis):
        if reference[recording].keys().isdisjoint(hypothesis[recording]):
            if UNNAMED not in reference[recording].keys() | hypothesis[recording]:
                mismatched.append(recording)
            channel = min(reference[recording])
            for side in reference, hypothesis:
                side[recording] = {channel: _merge_channels(side[recording].values())}
    if mismatched:
        cause = f"the channel names differ in {format_id_list(mismatched)}"
        warn(cause, code="channel_mismatch", hint="channels were ignored")
    references, hypotheses = (
        {
            (recording, channel): annotation
            for recording, channels in side.items()
            for channel, annotation in channels.items()
        }
        for side in (reference, hypothesis)
    )
    return references, hypotheses


def _merge_channels(channels: Collection[Annotation]) -> Annotation:
    return Annotation(
        turns=[turn for channel in channels for turn in channel.turns],
        roles=next(iter(channels)).roles,
        unscored=[interval for channel in channels for interval in channel.unscored],
    )


def load_regions(
    uem: StrPath, names: dict[ChannelKey, str], references: Annotations
) -> dict[ChannelKey, list[Interval]]:
    """Return the UEM's regions for each key of `names`, which maps it to its name in reports."""
    recordings, regions = _group_channels(read_uem(uem)), {}
    for (recording, channel), name in names.items():
        channels = recordings.get(recording, {})
        if channel in channels:
            regions[recording, channel] = channels[channel]
        elif channels and name == recording:  # The UEM names the only channel differently.
            regions[recording, channel] = [i for intervals in channels.values() for i in intervals]
    if missing := [names[key] for key in references if key not in regions]:
        cause = f"no region for {format_id_list(missing)}"
        warn(cause, code="missing_region", path=uem, hint="scored from start to end")
    return regions
