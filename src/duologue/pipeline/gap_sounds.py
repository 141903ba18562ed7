"""Detecting hold music and tones between external turns, which RTTM cannot store."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from duologue.audio import Recording
from duologue.audio.blocks import AudioBlock
from duologue.calls.metrics import NON_TALK_SECONDS
from duologue.core.intervals import IntervalSet, get_duration
from duologue.core.types import Diarization, Seconds, Sound
from duologue.diarization.methods import LoadedModel, find_speakers
from duologue.features.mel import SAMPLE_RATE

_CONTEXT_SECONDS: Seconds = 1.5  # Of speech around a gap; it sets the VAD's reference level.


def detect_gap_sounds(
    diarization: Diarization, audio: Recording, load_model: Callable[[], LoadedModel]
) -> tuple[Sound, ...]:
    """Return the sounds in non-talk stretches. Only these are analyzed, if there are any."""
    speech, duration = IntervalSet(diarization.turns), diarization.duration
    regions = IntervalSet(
        (max(start - _CONTEXT_SECONDS, 0), min(end + _CONTEXT_SECONDS, duration))
        for start, end in speech.find_gaps(duration)
        if get_duration((start, end)) > NON_TALK_SECONDS
    )
    if not regions.total:
        return ()
    blocks = _select_regions(audio.blocks(), regions)
    sounds = (
        Sound(*regions.map_to_original_time(sound.start, sound.end), sound.kind)
        for sound in find_speakers(blocks, load_model(), max_speakers=1, channels="mix").sounds
    )
    return tuple(
        sound
        for sound in sounds
        if speech.get_overlap_seconds(sound.start, sound.end) < get_duration(sound) / 2
    )


def _select_regions(blocks: Iterable[AudioBlock], regions: IntervalSet) -> Iterator[AudioBlock]:
    """Yield the samples of 8 kHz `blocks` that lie in `regions`."""
    starts = [round(time * SAMPLE_RATE) for time in regions.starts]
    ends = [round(time * SAMPLE_RATE) for time in regions.ends]
    offset = 0
    for block in blocks:
        indices = range(bisect_right(ends, offset), bisect_right(starts, offset + len(block) - 1))
        if parts := [block[max(starts[i] - offset, 0) : ends[i] - offset] for i in indices]:
            yield np.concatenate(parts)
        offset += len(block)
