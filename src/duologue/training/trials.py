"""Labeled recordings of held-out speakers, on which the method's decisions are calibrated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from duologue.core.progress import Progress
from duologue.diarization.neural.channel_features import ChannelFeatures, extract_features
from duologue.diarization.neural.config import FeatureConfig
from duologue.features.fbank import FRAME_RATE
from duologue.features.masks import Mask, build_mask, find_intervals
from duologue.simulation.channel import TelephoneChannel
from duologue.simulation.corpus import SourceSpeaker, prepare_speakers, sample_speakers
from duologue.simulation.manifest import Session, load_sessions
from duologue.simulation.sounds import SoundLibrary
from duologue.training.config import DataSplit
from duologue.training.corpus import (
    MP3_FRACTION,
    Leg,
    apply_mp3,
    group_calls,
    read_call,
    sample_simulation_config,
    simulate_legs,
    split_frames,
)

_SPEAKER_COUNT_PROBABILITIES = (0.25, 0.45, 0.25, 0.05)
_CALL_SPEAKER_FRACTION = 0.3  # Of the simulated calls, those among speakers of real calls.
_HOLD_FRACTION = 0.15
_MAX_JOINED_LEGS = 8
_REAL_LEG_WEIGHT, _REAL_CONVERSATION_WEIGHT = 2.0, 3.0
_LEG_TRANSFER_WEIGHT = 0.4  # They outnumber the conversations in the trials, but not in use.
_JOINED_LEGS_WEIGHT = 0.3  # They can differ in handset, which the turns of one call do not.
_MAX_PAUSE_FRAMES = 15  # A reference turn includes shorter pauses.


class Trial(NamedTuple):
    """A mono recording and its reference, shape (speaker_count, frame_count).

    `weight` is its importance in the calibration.
    """

    features: ChannelFeatures
    reference: Mask
    weight: float = 1.0


def build_trial(legs: Sequence[Leg], config: FeatureConfig, rng: Generator) -> Trial:
    """Mix `legs` at random levels; some mixes pass through MP3, which makes voices alike."""
    frame_count = max(len(leg.frames) for leg in legs)
    frames = np.zeros((frame_count, legs[0].frames.shape[1]), np.float32)
    reference: dict[str, Mask] = {}
    for leg in legs:
        frames[: len(leg.frames)] += leg.frames * np.float32(10 ** (rng.normal(0, 4) / 20))
        for speaker, mask in leg.activity.items():
            intervals = find_intervals(mask, min_gap_frames=_MAX_PAUSE_FRAMES)
            reference[speaker] = build_mask(intervals, frame_count) | reference.get(speaker, False)
    if rng.random() < MP3_FRACTION:
        frames = apply_mp3(frames, rng).astype(np.float32)
    (features,), _ = extract_features([frames.reshape(-1, 1)], config)
    return Trial(
        features,
        np.array([m for m in reference.values() if m.any()], bool).reshape(-1, frame_count),
    )


def _build_real_trial(legs: Sequence[Leg], config: FeatureConfig, rng: Generator) -> Trial:
    trial = build_trial(legs, config, rng)
    is_conversation = len(trial.reference) > 1
    return trial._replace(weight=_REAL_CONVERSATION_WEIGHT if is_conversation else _REAL_LEG_WEIGHT)


def _build_real_trials(
    calls: Sequence[list[Leg]], config: FeatureConfig, rng: Generator
) -> Iterator[Trial]:
    """Yield each call mixed, each leg alone, and one speaker's consecutive legs end to end."""
    legs_by_speaker = defaultdict(list)
    for call in calls:
        for legs in [call, *([leg] for leg in call)] if len(call) > 1 else [call]:
            yield _build_real_trial(legs, config, rng)
        for leg in call:
            if len(leg.activity) == 1:
                legs_by_speaker[next(iter(leg.activity))].append(leg)
    for speaker, legs in legs_by_speaker.items():
        for batch in batched(legs, _MAX_JOINED_LEGS // 2, strict=False) if len(legs) > 1 else ():
            mask = np.concatenate([leg.activity[speaker] for leg in batch])
            joined = Leg(np.concatenate([leg.frames for leg in batch]), {speaker: mask})
            yield build_trial([joined], config, rng)._replace(weight=_JOINED_LEGS_WEIGHT)


def _join_calls(first: list[Leg], second: list[Leg]) -> list[Leg]:
    """Return the legs of `first`, and those of `second` delayed until its end."""
    offset = max(len(leg.frames) for leg in first)
    return first + [
        Leg(
            np.pad(leg.frames, [(offset, 0), (0, 0)]),
            {name: np.pad(mask, (offset, 0)) for name, mask in leg.activity.items()},
        )
        for leg in second
    ]


def _build_transfer_trials(
    calls: Sequence[list[Leg]], config: FeatureConfig, rng: Generator
) -> Iterator[Trial]:
    """Yield each two-party call followed by the next one that shares exactly one speaker."""
    calls = [call for call in calls if len(call) == 2]
    speakers = [{speaker for leg in call for speaker in leg.activity} for call in calls]
    for first, call in enumerate(calls):
        later_indexes = range(first + 1, min(first + _MAX_JOINED_LEGS, len(calls)))
        for second in [i for i in later_indexes if len(speakers[first] & speakers[i]) == 1][:2]:
            yield _build_real_trial(_join_calls(call, calls[second]), config, rng)


def _build_leg_transfer_trials(
    calls: Sequence[list[Leg]], config: FeatureConfig, rng: Generator
) -> Iterator[Trial]:
    """Yield a leg followed by another speaker's, as on the agent's channel of a transfer."""
    legs = [leg for call in calls for leg in call]
    for first, second in batched(rng.permutation(len(legs) // 2 * 2), 2, strict=True):
        if legs[first].activity.keys().isdisjoint(legs[second].activity):
            trial = build_trial(_join_calls([legs[first]], [legs[second]]), config, rng)
            yield trial._replace(weight=_LEG_TRANSFER_WEIGHT)


def _build_monologue_trial(speaker: SourceSpeaker, config: FeatureConfig, rng: Generator) -> Trial:
    """Pass a session as it was recorded, isolated words included, through a noisy channel."""
    channel = replace(TelephoneChannel.random(rng), signal_to_noise=rng.uniform(12, 40))
    frames = split_frames(channel.apply(speaker.samples.astype(np.float32), rng))
    return build_trial([Leg(frames, {speaker.speaker: speaker.speech[1::2]})], config, rng)


def _join_sessions(sessions: Sequence[Session], rng: Generator) -> Iterator[Session]:
    """Join runs of each speaker's consecutive sessions, to give long calls enough speech."""
    sessions_by_speaker = defaultdict(list)
    for session in sessions:
        sessions_by_speaker[session.speaker].append(session)
    for remaining in sessions_by_speaker.values():
        # A voice that occurs once may be another's too, as in robocalls.
        while len(remaining) > 1:
            count = rng.integers(2, _MAX_JOINED_LEGS + 1)
            batch, remaining = remaining[:count], remaining[count:]
            ends = np.cumsum([len(session.samples) for session in batch]).tolist()
            samples = np.concatenate([session.samples for session in batch])
            yield batch[0]._replace(
                samples=samples, sample_ranges=list(zip([0, *ends], ends, strict=False))
            )


def _simulate_trial(
    pool: Sequence[SourceSpeaker], library: SoundLibrary, config: FeatureConfig, rng: Generator
) -> Trial:
    count = 1 + int(rng.choice(4, p=_SPEAKER_COUNT_PROBABILITIES))
    count = min(count, len({speaker.speaker for speaker in pool}))
    amounts = np.array([len(speaker.samples) for speaker in pool])
    first = pool[rng.choice(len(pool), p=amounts / amounts.sum())]
    speakers = sample_speakers(pool, count, rng.random() < 0.8, rng, first)
    # Long enough to use most of the speech, and to repeat little of it.
    speech_seconds = np.median([speaker.speech.sum() / (2 * FRAME_RATE) for speaker in speakers])
    seconds = max(count * speech_seconds * rng.uniform(0.8, 2.0), 8 * count)
    call_config = replace(sample_simulation_config(seconds, rng), overlap=0.15, balance=0.0)
    if rng.random() < _HOLD_FRACTION:
        call_config = replace(call_config, ringback=rng.uniform(0, 8), hold=rng.uniform(10, 40))
    return build_trial(simulate_legs(speakers, call_config, rng, library), config, rng)


def build_trials(
    split: DataSplit,
    simulated_count: int,
    config: FeatureConfig,
    rng: Generator,
    progress: Progress,
    library: SoundLibrary,
) -> list[Trial]:
    """Return trials from the labeled calls of `split`, and `simulated_count` simulated ones.

    The simulated calls take their noise and hold music from `library`.
    """
    speech, calls = split.speech, split.calls
    real_calls = list(map(read_call, group_calls(calls)))
    trials = [
        *_build_real_trials(real_calls, config, rng),
        *_build_transfer_trials(real_calls, config, rng),
    ]
    trials += _build_leg_transfer_trials(real_calls, config, rng)
    read_speakers = list(prepare_speakers(load_sessions(speech)))
    trials += [_build_monologue_trial(speaker, config, rng) for speaker in read_speakers]
    call_speakers = list(prepare_speakers(_join_sessions(list(load_sessions(calls)), rng)))
    has_call_pairs = len({speaker.speaker for speaker in call_speakers}) > 1
    for _ in progress(range(simulated_count), "Simulating calibration calls", simulated_count):
        is_from_calls = has_call_pairs and rng.random() < _CALL_SPEAKER_FRACTION
        pool = call_speakers if is_from_calls else read_speakers
        trials.append(_simulate_trial(pool, library, config, rng))
    return trials
