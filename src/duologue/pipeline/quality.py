"""Warnings about the quality of a call's audio."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from duologue.audio.blocks import AudioBlock
from duologue.core.diagnostics import warn
from duologue.core.intervals import IntervalSet
from duologue.core.types import Diarization
from duologue.features.mel import SAMPLE_RATE

_CLIPPING_LEVEL = 0.97  # Just below the largest values of mu-law and A-law.
_MIN_CLIPPED_FRACTION = 0.01  # Of the samples in speech.
_ENERGY_STRIDE = 17  # Subsampling for the energy estimate; prime, so no test tone is missed.
_MAX_SILENT_ENERGY_RATIO = 0.01  # Of a channel without speech to the loudest channel.
_MIN_ONE_WAY_TALK_RATIO = 0.8  # Tolerates a spurious second speaker.


class SignalStatistics:
    """Level statistics of 8 kHz audio, accumulated while it is decoded."""

    def __init__(self, channel_count: int) -> None:
        self.clipped_sample_count = 0
        self.channel_energies = np.zeros(channel_count)
        self._sample_count = 0

    def update(self, block: AudioBlock) -> None:
        """Add `block`, of shape (sample_count, channel_count)."""
        if block.max(initial=0) >= _CLIPPING_LEVEL or block.min(initial=0) <= -_CLIPPING_LEVEL:
            self.clipped_sample_count += int(np.count_nonzero(np.abs(block) >= _CLIPPING_LEVEL))
        if len(self.channel_energies) > 1:
            samples = block[-self._sample_count % _ENERGY_STRIDE :: _ENERGY_STRIDE]
            self.channel_energies += np.einsum("tc,tc->c", samples, samples)
        self._sample_count += len(block)

    def observe_blocks(self, blocks: Iterable[AudioBlock]) -> Iterator[AudioBlock]:
        """Yield `blocks` unchanged, adding each one."""
        for block in blocks:
            self.update(block)
            yield block


def warn_about_quality(
    diarization: Diarization,
    statistics: SignalStatistics,
    audio_name: str,
    *,
    is_external: bool = False,
) -> None:
    """Emit the warnings `no_speech`, `clipping` and `one_way_audio` where they apply.

    With `is_external`, the turns come from a file, whose reader reports that it is empty.
    """
    if not (speech_seconds := IntervalSet(diarization.turns).total):
        if not is_external:
            warn("no speech was found", code="no_speech", path=audio_name)
        return
    clipped_fraction = min(statistics.clipped_sample_count / SAMPLE_RATE / speech_seconds, 1)
    if clipped_fraction >= _MIN_CLIPPED_FRACTION:
        warn(
            f"the audio is clipped: {clipped_fraction:.0%} of the speech samples are at full scale",
            code="clipping",
            path=audio_name,
            hint="lower the recording gain",
        )
    talk_times = Counter[str]()
    for turn in diarization.turns:
        talk_times[turn.speaker] += round(1000 * turn.duration)
    energies = statistics.channel_energies
    if (
        len(energies) > 1
        and np.count_nonzero(energies > _MAX_SILENT_ENERGY_RATIO * energies.max()) == 1
        and len({speaker.channel for speaker in diarization.speakers}) == 1
        and max(talk_times.values()) >= _MIN_ONE_WAY_TALK_RATIO * talk_times.total()
    ):
        warn(
            f"one-way audio: only channel {energies.argmax()} of {len(energies)} has speech",
            code="one_way_audio",
            path=audio_name,
            hint="check that both directions of the call are recorded",
        )
