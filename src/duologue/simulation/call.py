"""Simulation of a labeled call from single-speaker speech."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from duologue.core.types import Role, Seconds, Sound, Turn, join_turns
from duologue.features.masks import Mask, find_intervals
from duologue.features.mel import SAMPLE_RATE, Floats
from duologue.simulation.channel import HARD_CHANNEL, TelephoneChannel, scale_to_level
from duologue.simulation.corpus import SourceSpeaker
from duologue.simulation.dialogue import CUSTOMER_INDEX, ScheduledSegment, plan_dialogue
from duologue.simulation.energy_vad import LABEL_FRAME_RATE, LABEL_SHIFT_SAMPLES
from duologue.simulation.sounds import SoundLibrary, sample_excerpt, synthesize_ringback

HARD_SIGNAL_TO_NOISE = 15.0
_SPEECH_LEVEL_DB = -22.0
_TRAILING_FRAMES = 50


@dataclass(frozen=True)
class SimulationConfig:
    """The conditions of a call. Most fields are options of `duologue simulate`.

    Attributes:
        seconds: Approximate duration of the dialogue.
        line: A random channel per speaker (`own`), one for all (`shared`), or `HARD_CHANNEL`.
        stereo: Put the customer on channel 1 and all others on channel 0.
        first: The role of the first speaker.
        overlap: Probability that a turn overlaps the previous one.
        balance: Gain of the customer, in dB.
        noise: Signal-to-noise ratio of added noise, in dB; None adds none.
        ringback: Seconds of ringback before the dialogue.
        hold: Seconds of hold music in the middle of the dialogue.
    """

    seconds: Seconds = 120.0
    line: Literal["own", "shared", "hard"] = "own"
    stereo: bool = False
    first: Role = "agent"
    overlap: float = 0.15
    balance: float = 0.0
    noise: float | None = None
    ringback: Seconds = 0.0
    hold: Seconds = 0.0


@dataclass(frozen=True, eq=False)
class SimulatedCall:
    """Audio with its reference labels.

    Attributes:
        samples: At 8 kHz, shape (sample_count, channel_count).
        speech: Speaker activity per 10 ms, shape (frame_count, speaker_count).
        sounds: The intervals of ringback and hold music.
    """

    samples: Floats
    speech: Mask
    sounds: list[Sound]

    @property
    def turns(self) -> list[Turn]:
        """The reference turns, labeled `agent`, `customer`, `speaker_1`, ..."""
        names = ["agent", "customer", *(f"speaker_{n + 1}" for n in range(self.speech.shape[1]))]
        return join_turns(
            Turn(start / LABEL_FRAME_RATE, end / LABEL_FRAME_RATE, name)
            for name, mask in zip(names, self.speech.T, strict=False)
            for start, end in find_intervals(mask).tolist()
        )


def _get_sample_slice(start_frame: int, end_frame: int) -> slice:
    return slice(start_frame * LABEL_SHIFT_SAMPLES, end_frame * LABEL_SHIFT_SAMPLES)


def _render_speaker(
    speaker: SourceSpeaker, segments: list[ScheduledSegment], frame_count: int, rng: Generator
) -> tuple[Floats, Mask]:
    """Return one speaker's clean signal and speech mask."""
    room_tone = speaker.get_room_tone()
    sample_count = frame_count * LABEL_SHIFT_SAMPLES
    if len(room_tone) < SAMPLE_RATE or rng.random() < 0.4:  # A noise gate.
        signal = np.zeros(sample_count, np.float32)
    else:
        signal = sample_excerpt(room_tone, sample_count, rng)
    speech_mask = np.zeros(frame_count, bool)
    for segment in segments:
        # The fades include a phrase's natural onset and decay, and are short at a cut within it.
        source_start, source_end = segment.source_start, segment.source_end
        fade_in = min(1 if speaker.speech[source_start - 1] else 6, source_start, segment.start)
        remaining_frames = len(speaker.speech) - source_end
        fade_out = min(
            3 if remaining_frames and speaker.speech[source_end] else 10, remaining_frames
        )
        source = speaker.samples[_get_sample_slice(source_start - fade_in, source_end + fade_out)]
        fade_in_end = fade_in * LABEL_SHIFT_SAMPLES
        fade_out_start = len(source) - fade_out * LABEL_SHIFT_SAMPLES
        knots = [-1, fade_in_end, fade_out_start, len(source)]
        envelope = np.interp(np.arange(len(source)), knots, [0, 1, 1, 0])
        target = signal[_get_sample_slice(segment.start - fade_in, segment.end + fade_out)]
        target += envelope * (source * np.float32(10 ** rng.normal(0, 2 / 20)) - target)
        speech_mask[segment.start : segment.end] = speaker.speech[source_start:source_end]
    return signal, speech_mask


def _insert_gaps(
    segments: list[ScheduledSegment], ringback_frames: int, hold_frames: int
) -> tuple[list[ScheduledSegment], int]:
    """Return `segments` delayed for the ringback and the hold, and the hold's first frame.

    The hold starts at the first pause after the middle segment.
    """
    segments = sorted(segments, key=lambda segment: segment.start)
    max_ends = np.maximum.accumulate([segment.end for segment in segments])
    last_index = len(segments) - 1
    later_indexes = range(len(segments) // 2, last_index)
    hold_index = next(
        (n for n in later_indexes if max_ends[n] <= segments[n + 1].start), last_index
    )
    delayed = [
        segment._replace(start=segment.start + ringback_frames + hold_frames * (index > hold_index))
        for index, segment in enumerate(segments)
    ]
    return delayed, int(max_ends[hold_index]) + ringback_frames


def simulate_call(
    speakers: Sequence[SourceSpeaker],
    config: SimulationConfig,
    library: SoundLibrary,
    rng: Generator,
) -> SimulatedCall:
    """Simulate a call.

    Args:
        speakers: The agent, the customer, then any others, who are on the agent's leg.
        config: The conditions. Ringback and hold leave the dialogue as it is without them.
        library: Recorded noise and music.
        rng: The source of all randomness.
    """
    first_index = int(config.first == "customer" and len(speakers) > 1)
    dialogue_rng, channel_rng, sound_rng = rng.spawn(3)
    channels = [TelephoneChannel.random(channel_rng) for _ in speakers]
    dialogue_frames, ringback_frames, hold_frames = (
        round(seconds * LABEL_FRAME_RATE)
        for seconds in (config.seconds, config.ringback, config.hold)
    )
    segments = plan_dialogue(
        speakers, dialogue_frames, dialogue_rng, first_index=first_index, overlap=config.overlap
    )
    segments, hold_start = _insert_gaps(segments, ringback_frames, hold_frames)
    hold_end = hold_start + hold_frames
    frame_count = max(hold_end, *(segment.end for segment in segments)) + _TRAILING_FRAMES

    legs = np.zeros((2, frame_count * LABEL_SHIFT_SAMPLES), np.float32)
    speech = np.zeros((frame_count, len(speakers)), bool)
    for index, speaker in enumerate(speakers):
        speaker_segments = [segment for segment in segments if segment.speaker_index == index]
        signal, speech[:, index] = _render_speaker(
            speaker, speaker_segments, frame_count, dialogue_rng
        )
        if config.line == "own":
            signal = channels[index].apply(signal, channel_rng)
        legs[int(index == CUSTOMER_INDEX)] += signal
    legs[1] *= 10 ** (config.balance / 20)

    sounds = []
    if ringback_frames:
        tone = synthesize_ringback(ringback_frames * LABEL_SHIFT_SAMPLES, sound_rng)
        legs[0, : len(tone)] += scale_to_level(tone, _SPEECH_LEVEL_DB + sound_rng.uniform(-8, 4))
        sounds.append(Sound(0.0, ringback_frames / LABEL_FRAME_RATE, "tone"))
    if hold_frames:
        music = library.sample_music(hold_frames * LABEL_SHIFT_SAMPLES, sound_rng)
        music = scale_to_level(music, _SPEECH_LEVEL_DB + sound_rng.uniform(-10, 0))
        if config.line == "own":
            music = replace(channels[0], level_db=channels[0].level_db - 3).apply(music, sound_rng)
        legs[0, _get_sample_slice(hold_start, hold_end)] += music
        sounds.append(Sound(hold_start / LABEL_FRAME_RATE, hold_end / LABEL_FRAME_RATE, "music"))

    outputs = legs if config.stereo else legs.sum(axis=0, keepdims=True)
    is_hard = config.line == "hard"
    snr_db = HARD_SIGNAL_TO_NOISE if is_hard and config.noise is None else config.noise
    for output in outputs:
        if snr_db is not None:
            noise = library.sample_noise(len(output), channel_rng)
            output += scale_to_level(noise, _SPEECH_LEVEL_DB - snr_db)
        if config.line != "own":
            output[:] = (HARD_CHANNEL if is_hard else channels[0]).apply(output, channel_rng)
    return SimulatedCall(np.clip(outputs.T, -1, 1), speech, sounds)
