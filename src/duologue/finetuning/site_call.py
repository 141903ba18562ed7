"""A labeled call in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from duologue.audio.mixing import downmix
from duologue.core.types import Seconds, Speaker, Turn
from duologue.features.fbank import FRAME_RATE, FRAME_SHIFT_SAMPLES
from duologue.features.masks import Mask, build_mask, find_intervals
from duologue.features.mel import Floats

MIN_SPEAKER_FRAMES = 3 * FRAME_RATE  # Of non-overlapped speech, to train on a speaker.
_MIN_OPENING_FRACTION = 0.5


def build_turn_mask(turns: Iterable[Turn], frame_count: int) -> Mask:
    """Return the frames of 20 ms that `turns` cover, shape (frame_count,)."""
    times = np.array([(turn.start, turn.end) for turn in turns]).reshape(-1, 2)
    return build_mask(np.round(times * FRAME_RATE).astype(np.intp), frame_count)


@dataclass(frozen=True, eq=False)
class SiteCall:
    """A call, or an excerpt of it, with its reference labels.

    Attributes:
        recording: The call's id.
        frames: 8 kHz float16 samples, shape (channel_count, frame_count, FRAME_SHIFT_SAMPLES).
        speakers: A speaker's `channel` indexes `frames`; it is None if there is only the mix.
        activity: Who speaks in each frame, shape (speaker_count, frame_count).
        options: The options of `diarize` that apply to this call's mix.
    """

    recording: str
    frames: np.ndarray
    speakers: tuple[Speaker, ...]
    activity: Mask
    options: Mapping[str, Any]

    @property
    def turns(self) -> list[Turn]:
        return sorted(
            Turn(start / FRAME_RATE, end / FRAME_RATE, speaker.id)
            for speaker, mask in zip(self.speakers, self.activity, strict=True)
            for start, end in find_intervals(mask).tolist()
        )

    @property
    def speech_seconds(self) -> Seconds:
        return float(self.activity.any(axis=0).sum() / FRAME_RATE)

    def count_solo_frames(self) -> np.ndarray:
        """Return the number of frames in which each speaker talks alone."""
        return (self.activity & (self.activity.sum(axis=0) == 1)).sum(axis=1)

    def get_channel_samples(self, channel_index: int) -> Floats:
        """Return one channel, shape (sample_count,)."""
        return self.frames[channel_index].ravel().astype(np.float32)

    def compute_mix(self) -> Floats:
        """Return the call as mono, shape (sample_count,)."""
        return downmix(self.frames.reshape(len(self.frames), -1).T.astype(np.float32))

    def drop_silent_speakers(self) -> Self:
        """Return the call without the speakers who have no frame."""
        indexes = np.flatnonzero(self.activity.any(axis=1))
        speakers = tuple(self.speakers[index] for index in indexes)
        return replace(self, speakers=speakers, activity=self.activity[indexes])

    def select_excerpt(self, frame_count: int) -> Self:
        """Return a copy of at most `frame_count` frames in which two speakers talk much.

        The opening is preferred, because roles are inferred from it.
        """
        if self.activity.shape[1] <= frame_count:
            return self
        totals = np.pad(self.activity.cumsum(axis=1), [(0, 0), (1, 0)])
        counts = np.sort(totals[:, frame_count:] - totals[:, :-frame_count], axis=0)[-2:].min(
            axis=0
        )
        start = 0 if counts[0] >= _MIN_OPENING_FRACTION * counts.max() else int(counts.argmax())
        excerpt = slice(start, start + frame_count)
        frames, activity = self.frames[:, excerpt].copy(), self.activity[:, excerpt].copy()
        return replace(self, frames=frames, activity=activity).drop_silent_speakers()


def split_channel_frames(samples: Floats) -> np.ndarray:
    """Return `samples` (sample_count, channel_count) in the form of `SiteCall.frames`."""
    whole = samples[: len(samples) // FRAME_SHIFT_SAMPLES * FRAME_SHIFT_SAMPLES]
    return whole.T.astype(np.float16, order="C").reshape(samples.shape[1], -1, FRAME_SHIFT_SAMPLES)
