"""Source speakers: single-speaker speech, segmented into the phrases of simulated calls."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from duologue.core.errors import InputError
from duologue.core.files import StrPath
from duologue.core.progress import Progress, skip_progress
from duologue.features.masks import FrameIntervals, Mask, build_mask, find_intervals
from duologue.simulation.channel import scale_to_level
from duologue.simulation.energy_vad import (
    LABEL_FRAME_RATE,
    LABEL_SHIFT_SAMPLES,
    compute_speech_mask,
    estimate_median_pitch,
)
from duologue.simulation.manifest import Session, read_sessions


@dataclass(frozen=True, eq=False)
class SourceSpeaker:
    """One session of one speaker.

    Attributes:
        speaker: The speaker's id.
        pitch: The median fundamental frequency in Hz, or NaN.
        samples: At 8 kHz, as float16 so that a whole corpus fits in memory.
        speech: The speech mask, per 10 ms frame.
        phrases: The intervals of `speech`, merged across short pauses.
    """

    speaker: str
    corpus: str
    language: str
    pitch: float
    samples: np.ndarray
    speech: Mask
    phrases: FrameIntervals

    def get_room_tone(self) -> np.ndarray:
        """Return the samples between the phrases, including breaths and clicks."""
        pause_mask = ~build_mask(self.phrases + np.array([-15, 20]), len(self.speech))
        return self.samples.reshape(-1, LABEL_SHIFT_SAMPLES)[pause_mask].ravel()


def prepare_speakers(sessions: Iterable[Session]) -> Iterator[SourceSpeaker]:
    """Yield a source speaker for each session with at least one second of speech."""
    for session in sessions:
        utterances = [
            session.samples[start : end - (end - start) % LABEL_SHIFT_SAMPLES]
            for start, end in session.sample_ranges
        ]
        # Level and noise can differ within a session, so each utterance is processed separately.
        speech = np.concatenate([compute_speech_mask(utterance) for utterance in utterances])
        if speech.sum() >= LABEL_FRAME_RATE:
            samples = np.concatenate([scale_to_level(utterance, -22) for utterance in utterances])
            yield SourceSpeaker(
                session.speaker,
                session.corpus,
                session.language,
                estimate_median_pitch(samples, speech),
                samples.astype(np.float16),
                speech,
                find_intervals(speech, min_gap_frames=15),
            )


def read_speakers(manifest: StrPath, progress: Progress = skip_progress) -> list[SourceSpeaker]:
    """Return the source speakers of `manifest`, or raise `InputError`."""
    return list(prepare_speakers(read_sessions(manifest, progress)))


def sample_speakers(
    speakers: Sequence[SourceSpeaker],
    count: int,
    similar: bool,
    rng: Generator,
    first: SourceSpeaker | None = None,
) -> list[SourceSpeaker]:
    """Return sessions of `count` different speakers.

    Args:
        speakers: The candidates.
        count: The number of speakers, including `first`.
        similar: Prefer the first speaker's corpus, language and pitch.
        rng: The source of all randomness.
        first: The first speaker; by default a random one.

    Raises:
        InputError: There are fewer than `count` speakers.
    """
    if (available_count := len({source.speaker for source in speakers})) < count:
        raise InputError(
            f"the manifest has {available_count} speakers with speech", hint=f"list {count} or more"
        )
    first = first or speakers[int(rng.integers(len(speakers)))]
    distances = rng.random(len(speakers))
    if similar:
        octaves = np.abs(np.log2(np.array([source.pitch for source in speakers]) / first.pitch))
        mismatches = [(s.corpus != first.corpus) + (s.language != first.language) for s in speakers]
        distances = 0.1 * distances + np.nan_to_num(octaves, nan=1.0) + 2 * np.array(mismatches)
    selected = {first.speaker: first}
    for index in np.argsort(distances):
        if len(selected) == count:
            break
        selected.setdefault(speakers[index].speaker, speakers[index])
    return list(selected.values())
