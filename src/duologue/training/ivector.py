"""Training the model of the `ivector` method from single-speaker speech."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from duologue.core.errors import InputError, Option
from duologue.core.files import StrPath
from duologue.core.progress import Progress, skip_progress
from duologue.diarization.ivector import IvectorModel
from duologue.diarization.ivector.gmm import Gmm
from duologue.diarization.ivector.mfcc import (
    FRAMES_PER_SECOND,
    compute_mel_power,
    compute_speaker_mfcc,
    compute_vad_mfcc,
)
from duologue.diarization.ivector.plda import Plda
from duologue.diarization.ivector.total_variability import TotalVariability
from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.features.vectors import normalize_length
from duologue.simulation.channel import TelephoneChannel
from duologue.simulation.energy_vad import compute_speech_mask
from duologue.simulation.manifest import Session, read_sessions

VAD_COMPONENT_COUNT = 32
_SEGMENT_FRAMES = 3 * FRAMES_PER_SECOND
_MAX_FRAMES_PER_COMPONENT = 2000  # More frames do not improve a GMM.
_VAD_FRAMES_PER_SESSION = 100


class SessionFeatures(NamedTuple):
    """The MFCCs of one session, either clean or through one simulated telephone channel."""

    segments: list[Floats]  # All its speech, in segments of about 3 s.
    speech_frames: Floats  # A random subset, for the VAD.
    silence_frames: Floats


def train(
    manifest: StrPath,
    *,
    components: int = 256,
    rank: int = 100,
    rounds: int = 5,
    lines: int = 1,
    seed: int = 0,
    progress: Progress = skip_progress,
) -> IvectorModel:
    """Train the VAD, the UBM, the T matrix and the PLDA backend.

    Args:
        manifest: A table or Kaldi data directory of single-speaker speech.
        components: The size of the UBM.
        rank: The dimension of an i-vector.
        rounds: EM iterations for the T matrix.
        lines: Simulated telephone channels per session, in addition to the clean audio.
        seed: The same seed gives the same model.
        progress: Wraps each long loop to report its progress.

    Raises:
        InputError: The manifest is invalid or has too little speech.
    """
    channel_rng, rng = np.random.default_rng(seed).spawn(2)
    sessions = [
        features
        for session in read_sessions(manifest, progress)
        for features in _extract_features(session, lines, channel_rng)
    ]

    # A PLDA class is a session on one channel: each party keeps its channel during a call.
    segments = [segment for session in sessions for segment in session.segments]
    labels = [index for index, session in enumerate(sessions) for _ in session.segments]
    if sum(len(session.segments) > 1 for session in sessions) < 2 * (lines + 1):
        raise InputError(
            "too little speech",
            path=manifest,
            hint="list at least two speakers, each with 5 s or more of speech in one file",
        )
    if (frame_count := sum(map(len, segments))) < components:
        raise InputError(
            f"only {frame_count} frames of speech",
            path=manifest,
            hint=t"lower {Option('components')}",
        )

    gmm_inputs = [
        ([session.speech_frames for session in sessions], VAD_COMPONENT_COUNT),
        ([session.silence_frames for session in sessions], VAD_COMPONENT_COUNT),
        (segments, components),
    ]
    speech, silence, ubm = (
        Gmm.fit(_sample_frames(arrays, size * _MAX_FRAMES_PER_COMPONENT, rng), size, rng)
        for arrays, size in progress(gmm_inputs, "Mixtures", len(gmm_inputs))
    )
    extractor = TotalVariability.initialize_randomly(ubm, rank, rng)
    for iteration in range(1, rounds + 1):
        description = f"Total variability, round {iteration} of {rounds}"
        extractor = extractor.refit(progress(segments, description, len(segments)))
    ivectors = extractor.extract_ivectors(progress(segments, "PLDA", len(segments)))
    return IvectorModel(speech, silence, extractor, Plda.fit(normalize_length(ivectors), labels))


def _extract_features(
    session: Session, channel_count: int, rng: Generator
) -> Iterator[SessionFeatures]:
    # Read speech is tightly trimmed, whereas calls have pauses that hold only channel noise.
    clean = np.pad(session.samples, (0, len(session.samples) // 8 + SAMPLE_RATE // 2))
    speech_mask = compute_speech_mask(clean)
    segment_count = round(int(speech_mask.sum()) / _SEGMENT_FRAMES)
    for channel in [None, *(TelephoneChannel.random(rng) for _ in range(channel_count))]:
        power = compute_mel_power([channel.apply(clean, rng) if channel else clean])
        speaker_mfccs, vad_mfccs = compute_speaker_mfcc(power), compute_vad_mfcc(power)
        yield SessionFeatures(
            np.array_split(speaker_mfccs[speech_mask], segment_count) if segment_count else [],
            _sample_frames([vad_mfccs[speech_mask]], _VAD_FRAMES_PER_SESSION, rng),
            _sample_frames([vad_mfccs[~speech_mask]], _VAD_FRAMES_PER_SESSION, rng),
        )


def _sample_frames(arrays: Sequence[Floats], count: int, rng: Generator) -> Floats:
    """Return about `count` random rows of `arrays`, or all rows if there are fewer."""
    probability = count / max(sum(map(len, arrays)), 1)
    return np.concatenate([array[rng.random(len(array)) < probability] for array in arrays])
