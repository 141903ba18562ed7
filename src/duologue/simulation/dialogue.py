"""Scheduling of a dialogue: turn-taking, pauses, back-channels and overlap. Frames are 10 ms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from duologue.simulation.corpus import SourceSpeaker
from duologue.simulation.energy_vad import LABEL_FRAME_RATE

CUSTOMER_INDEX = 1
_MIN_PAUSE_FRAMES = 12
_MIN_SEGMENT_FRAMES = 20


class ScheduledSegment(NamedTuple):
    """A speaker's frames `source_start` to `source_end`, played from frame `start` of the call."""

    speaker_index: int
    start: int
    source_start: int
    source_end: int

    @property
    def frame_count(self) -> int:
        return self.source_end - self.source_start

    @property
    def end(self) -> int:
        return self.start + self.frame_count


def _sample_frame_count(median_seconds: float, sigma: float, rng: Generator) -> int:
    return round(LABEL_FRAME_RATE * median_seconds * rng.lognormal(0, sigma))


class _PhraseCursor:
    """Reads a speaker's phrases cyclically from a random one, so that repetition comes last."""

    def __init__(self, speaker: SourceSpeaker, rng: Generator) -> None:
        self._phrases = speaker.phrases
        self._index = int(rng.integers(len(self._phrases)))
        self._position = int(self._phrases[self._index, 0])

    def read_interval(self, target_frames: int) -> tuple[int, int]:
        """Return the rest of the current phrase, or `target_frames` of it if it is much longer."""
        start, end = self._position, int(self._phrases[self._index, 1])
        if end - start > target_frames + 40:  # Read speech has few phrases as short as "yes".
            self._position += target_frames
            return start, self._position
        self._index = (self._index + 1) % len(self._phrases)
        self._position = int(self._phrases[self._index, 0])
        return start, end


def plan_dialogue(
    speakers: Sequence[SourceSpeaker],
    frame_count: int,
    rng: Generator,
    *,
    first_index: int = 0,
    overlap: float = 0.15,
) -> list[ScheduledSegment]:
    """Schedule about `frame_count` frames of dialogue.

    Args:
        speakers: With more than two, half of the calls are transfers and half conferences.
        frame_count: No turn starts after this frame.
        rng: The source of all randomness.
        first_index: The speaker who opens.
        overlap: Probability of an overlapping turn, and of a back-channel within a turn.
    """
    cursors = [_PhraseCursor(speaker, rng) for speaker in speakers]
    agent_indexes = [index for index in range(len(speakers)) if index != CUSTOMER_INDEX]
    is_transfer = rng.random() < 0.5
    median_turn_seconds = 2.4 * rng.lognormal(0, 0.3, len(speakers))
    median_gap_seconds = 0.45 * rng.lognormal(0, 0.4)
    earliest_starts = [0] * len(speakers)
    segments: list[ScheduledSegment] = []

    def schedule_segment(index: int, start: int, target_frames: int) -> ScheduledSegment:
        start = max(start, earliest_starts[index])
        segment = ScheduledSegment(index, start, *cursors[index].read_interval(target_frames))
        earliest_starts[index] = segment.end + _MIN_PAUSE_FRAMES
        segments.append(segment)
        return segment

    def select_next_speaker(index: int, frame: int) -> int:
        if len(speakers) == 1:
            return index
        if not is_transfer:
            return int(rng.choice([other for other in range(len(speakers)) if other != index]))
        if index != CUSTOMER_INDEX:
            return CUSTOMER_INDEX
        return agent_indexes[min(frame * len(agent_indexes) // frame_count, len(agent_indexes) - 1)]

    index, frame = first_index, _sample_frame_count(0.6, 0.5, rng)
    while frame < frame_count:
        if segments and rng.random() < 0.2:
            turn_frames = _sample_frame_count(0.45, 0.35, rng)
        else:
            turn_frames = _sample_frame_count(median_turn_seconds[index], 0.7, rng)
        remaining_frames = int(np.clip(turn_frames, _MIN_SEGMENT_FRAMES if segments else 150, 2000))
        while remaining_frames >= _MIN_SEGMENT_FRAMES:
            segment = schedule_segment(index, frame, remaining_frames)
            remaining_frames -= segment.frame_count
            frame = segment.end + _MIN_PAUSE_FRAMES + _sample_frame_count(0.25, 0.8, rng)
            other = select_next_speaker(index, frame)
            allows_backchannel = other != index and remaining_frames > 50 and len(segments) > 2
            if allows_backchannel and rng.random() < overlap:
                start = segment.end + round(rng.normal(-10, 40))
                schedule_segment(other, start, _sample_frame_count(0.33, 0.3, rng))
        if rng.random() < overlap:
            midpoint = (segment.start + segment.end) // 2
            frame = max(segment.end - _sample_frame_count(0.35, 0.7, rng), midpoint)
        else:
            frame = segment.end + min(_sample_frame_count(median_gap_seconds, 0.8, rng), 600)
        index = select_next_speaker(index, frame)
    return segments
