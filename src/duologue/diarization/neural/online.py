"""The default method over a stream: fixed hops of audio in, final labels out within a latency."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np

from duologue.core.errors import Option, UsageError
from duologue.core.types import Seconds, Sound
from duologue.diarization.neural.channel_features import (
    ChannelFeatures,
    build_mel_stream,
    get_reference_level,
    normalize_power,
)
from duologue.diarization.neural.channels import (
    ChannelComparison,
    convert_power_to_db,
    mask_crosstalk,
)
from duologue.diarization.neural.config import SoundConfig
from duologue.diarization.neural.model import NeuralModel
from duologue.diarization.neural.offline import DiarizedSpeaker
from duologue.diarization.neural.online_channel import ChannelLabeler, bridge_pauses
from duologue.diarization.neural.vad import (
    CLASS_COUNT,
    MUSIC,
    SPEECH,
    TONE,
    compute_speech_mask,
    sigmoid,
)
from duologue.features.fbank import compute_sustained_energy
from duologue.features.masks import Mask, find_intervals
from duologue.features.mel import SAMPLE_RATE, Floats

MIN_LATENCY_SECONDS = 0.5
_RESAMPLER_DELAY_SECONDS = 0.02


class OnlineSegment(NamedTuple):
    """An interval of speech. `speaker_index` counts from 0, in order of first appearance."""

    start: Seconds
    end: Seconds
    speaker_index: int
    channel_index: int | None


class OnlineUpdate(NamedTuple):
    """What one hop made final."""

    segments: list[OnlineSegment]
    sounds: list[Sound]


class _SoundTracker:
    """Reports one class of sound in consecutive intervals, as `find_sounds` would find it."""

    def __init__(self, kind: Literal["music", "tone"], config: SoundConfig) -> None:
        self.kind, self.config = kind, config
        self._start = self._end = self._active_count = 0

    def update(
        self, first_frame: int, is_active: Mask, *, is_closed: bool
    ) -> tuple[int, int] | None:
        """Return the frames to report. `is_closed` ends the sound, as speech does."""
        if len(frames := is_active.nonzero()[0]):
            if not self._active_count:
                self._start = first_frame + int(frames[0])
            self._active_count += len(frames)
            self._end = first_frame + int(frames[-1]) + 1
        is_closed |= first_frame + len(is_active) - self._end >= self.config.min_gap_frames
        interval = None
        min_frames = 1 if is_closed else self.config.min_active_frames
        is_confirmed = self._active_count >= self.config.min_active_frames
        if is_confirmed and self._end - self._start >= min_frames:
            interval, self._start = (self._start, self._end), self._end
        if is_closed:
            self._active_count = 0
        return interval


@dataclass
class _Channel:
    """The recent frames of one channel. All arrays but `probabilities` end at the newest frame."""

    labeler: ChannelLabeler
    vad_state: Floats | None
    power: Floats
    energy: Floats
    probabilities: Floats


class OnlineDiarizer:
    """Labels a stream of 8 kHz audio. It keeps a bounded history, and not the recording.

    Args:
        model: A model with a causal VAD.
        channel_count: Channels in each block.
        latency_seconds: A segment is returned at most this long after its start.
        min_speakers: Lower bound on the speaker count of a mono stream, given enough speech.
        max_speakers: Upper bound on the speaker count.
        channels: `auto`, `split` or `mix`, as for a recording.

    Attributes:
        hop_samples: The length of the blocks that `process` takes.

    Raises:
        UsageError: The model cannot stream, or the latency is below MIN_LATENCY_SECONDS.
    """

    def __init__(
        self,
        model: NeuralModel,
        channel_count: int,
        latency_seconds: float = 1.0,
        *,
        min_speakers: int = 1,
        max_speakers: float = math.inf,
        channels: str = "auto",
    ) -> None:
        if model.activity_model.initial_state is None:
            raise UsageError(
                t"this {Option('model')} is of format 1, whose VAD looks 2.5 s ahead",
                hint="use the shipped model for streams, or train the model again",
            )
        if "online_weights" not in model.arrays:
            raise UsageError(
                t"this {Option('model')} has no calibration for streams",
                hint="use the shipped model for streams, or train the model again",
            )
        if not MIN_LATENCY_SECONDS <= latency_seconds < math.inf:
            raise UsageError(
                t"{Option('latency')} is {latency_seconds}",
                hint=f"use {MIN_LATENCY_SECONDS} seconds or more",
            )
        self._model, self._config = model, model.config
        features = model.config.features
        self._factor = features.subsampling_factor
        self._context = model.config.vad.context_output_frames * self._factor
        output_frame_samples = self._factor * features.frame_shift_samples
        budget_samples = (latency_seconds - _RESAMPLER_DELAY_SECONDS) * SAMPLE_RATE
        budget = int(budget_samples / output_frame_samples) - self._context // self._factor
        hop = max(min(model.config.online.max_hop_output_frames, (budget + 1) // 2), 1)
        self.hop_samples = hop * output_frame_samples
        self._lag = (budget - hop) * self._factor  # VAD frames that are held back.

        self._mel_streams = [build_mel_stream(features) for _ in range(channel_count)]
        for stream in self._mel_streams:  # Delaying the windows by 6 ms makes each hop whole.
            stream.finish()
        self._is_mixed = channel_count == 1 or channels == "mix" or max_speakers < channel_count
        self._detects_duplicates = channels != "split"
        count = 1 if self._is_mixed else channel_count
        bounds = (min_speakers, max_speakers) if self._is_mixed else (1, max_speakers - count + 1)
        self._channels = [
            _Channel(
                ChannelLabeler(model, *bounds),
                model.activity_model.initial_state,
                np.empty((0, features.mel_bin_count), np.float32),
                np.zeros(2, np.float32),
                np.empty((0, CLASS_COUNT), np.float32),
            )
            for _ in range(count)
        ]
        self._sound_trackers = {
            MUSIC: _SoundTracker("music", model.config.vad.music),
            TONE: _SoundTracker("tone", model.config.vad.tone),
        }
        self._peak_energy = 0.0
        self._sample_count = self._frame_count = self._vad_frame_count = self._final_frame_count = 0
        self._distinct_indexes = list(range(count))
        self._crosstalk: dict[tuple[int, int], tuple[int, float]] = {}
        self._next_comparison_frame = 0
        self._speech_seconds: dict[tuple[int, int], float] = {}  # By channel and label.

    def process(self, block: Floats) -> OnlineUpdate:
        """Take the next `hop_samples` samples, shape (hop_samples, channel_count)."""
        self._sample_count += len(block)
        self._append(block)
        return self._finalize(self._vad_frame_count - self._lag, is_last=False)

    def finish(self, remainder: Floats) -> OnlineUpdate:
        """Take the last samples, fewer than `hop_samples`, and return all remaining labels."""
        self._sample_count += len(remainder)
        shift = self._config.features.frame_shift_samples
        padding = -len(remainder) % (self._factor * shift) + self._context * shift
        self._append(np.pad(remainder, [(0, padding), (0, 0)]))
        return self._finalize(self._vad_frame_count, is_last=True)

    def get_speakers(self) -> list[DiarizedSpeaker]:
        """Return the speakers by `speaker_index`, without their turns."""
        return [
            DiarizedSpeaker(
                [],
                self._get_channel_index(index),
                seconds,
                partial(self._channels[index].labeler.compute_voiceprint, label),
            )
            for (index, label), seconds in self._speech_seconds.items()
        ]

    def _get_channel_index(self, index: int) -> int | None:
        return index if len(self._distinct_indexes) > 1 else None

    def _append(self, block: Floats) -> None:
        """Compute the features of `block`, and run the VAD as far as its context allows."""
        config = self._config
        powers = [s.feed(samples) for s, samples in zip(self._mel_streams, block.T, strict=True)]
        if self._is_mixed:
            powers = [sum(powers[1:], powers[0])]
        for channel, power in zip(self._channels, powers, strict=True):
            history = channel.energy[-config.online.crosstalk_history_frames :]
            channel.energy = np.concatenate([history, power.sum(axis=1)])
            peak_energy = compute_sustained_energy(channel.energy[-len(power) - 2 :]).max()
            self._peak_energy = max(self._peak_energy, float(peak_energy))
        # The peak so far may be background noise, so a quiet stream is amplified only gradually.
        max_gain_db = config.online.gain_db_per_second * self._sample_count / SAMPLE_RATE
        min_level = (config.features.reference_level or 0) * 10 ** (-max_gain_db / 10)
        level = max(get_reference_level(self._peak_energy, config.features), min_level)
        self._frame_count += len(powers[0])
        new_count = max(self._frame_count - self._context - self._vad_frame_count, 0)
        for channel, power in zip(self._channels, powers, strict=True):
            history = channel.power if len(channel.power) else power[[0] * self._context]
            channel.power = np.concatenate([history[-2 * self._context - self._lag :], power])
            if new_count:
                inputs = channel.power[-new_count - 2 * self._context :].copy()
                inputs = normalize_power(inputs, level, config.features)
                logits, channel.vad_state = self._model.activity_model.run_chunk(
                    inputs, channel.vad_state
                )
                history = channel.probabilities[-config.vad.neighborhood_frames - self._lag :]
                channel.probabilities = np.concatenate(
                    [history, sigmoid(logits.reshape(-1, CLASS_COUNT))]
                )
        self._vad_frame_count += new_count

    def _compare_channels(self) -> None:
        """Find duplicate channels and estimate the crosstalk, from the recent energies."""
        config = self._config
        features = [ChannelFeatures((), c.energy, config.features, 0.0) for c in self._channels]
        comparison = ChannelComparison(features, config.channels)
        if self._detects_duplicates:
            distinct_indexes = comparison.find_distinct_channels()
            # Which of two copies is louder can change, but their speakers must keep their labels.
            if len(distinct_indexes) != len(self._distinct_indexes):
                self._distinct_indexes = distinct_indexes
        for source, target in permutations(range(len(features)), 2):
            delay_frames, gain_db = comparison.estimate_crosstalk(source, target)
            gain_db = min(gain_db, config.online.max_crosstalk_gain_db)
            self._crosstalk[source, target] = delay_frames, gain_db
        interval = config.online.crosstalk_update_fraction * len(features[0].energy)
        self._next_comparison_frame = self._frame_count + int(interval)

    def _remove_crosstalk(self, speech_masks: list[Mask], pending_count: int) -> None:
        """Clear the frames of `speech_masks` that are a copy or an echo of another channel."""
        recent_count = pending_count + self._config.channels.max_delay_frames
        indexes = [i for i, mask in enumerate(speech_masks) if mask[-recent_count:].any()]
        if len(indexes) < 2:
            return
        if self._frame_count >= self._next_comparison_frame:
            self._compare_channels()
        frames = np.arange(-len(speech_masks[0]) - self._context, 0) + len(self._channels[0].energy)
        source_masks = [mask.copy() for mask in speech_masks]
        for target in indexes:
            if target not in self._distinct_indexes:
                speech_masks[target][:] = False
            elif sources := [i for i in indexes if i != target and i in self._distinct_indexes]:
                crosstalk_db = []
                for source in sources:
                    delay_frames, gain_db = self._crosstalk[source, target]
                    energy = self._channels[source].energy.take(frames - delay_frames, mode="clip")
                    is_speech = source_masks[source].take(
                        frames - frames[0] - delay_frames, mode="clip"
                    )
                    # Only speech leaks as speech, however loud the source's line noise is.
                    crosstalk_db.append(convert_power_to_db(energy * is_speech) + gain_db)
                energy_db = convert_power_to_db(
                    self._channels[target].energy.take(frames, mode="clip")
                )
                mask = mask_crosstalk(
                    energy_db, np.max(crosstalk_db, axis=0), self._config.channels
                )
                speech_masks[target] &= mask[: len(speech_masks[target])]

    def _detect_speech(self, channel: _Channel, pending_count: int) -> Mask:
        config = self._config
        recent_count = pending_count + config.channels.max_delay_frames
        vad, mask = config.vad, np.zeros(len(channel.probabilities), bool)
        speech, music = channel.probabilities[:, SPEECH], channel.probabilities[:, MUSIC]
        if speech[-recent_count:].max() <= vad.speech_threshold:
            return mask
        is_confident = speech[-vad.neighborhood_frames :].max() > vad.neighborhood_threshold
        if not is_confident or music.max() > vad.music_threshold:
            return compute_speech_mask(channel.probabilities, vad)
        # `compute_speech_mask` would keep every recent interval, at several times the cost.
        for start, end in find_intervals(
            speech > vad.speech_threshold,
            min_gap_frames=vad.min_gap_frames,
            min_frames=vad.min_speech_frames,
        ).tolist():
            mask[start:end] = True
        return mask

    def _finalize(self, end_frame: int, *, is_last: bool) -> OnlineUpdate:
        """Decide the frames up to `end_frame`, with the later VAD frames as look-ahead."""
        first_frame = self._final_frame_count
        final_count, pending_count = end_frame - first_frame, self._vad_frame_count - first_frame
        if final_count <= 0:
            return OnlineUpdate([], [])
        self._final_frame_count = end_frame
        speech_masks = [self._detect_speech(channel, pending_count) for channel in self._channels]
        self._remove_crosstalk(speech_masks, pending_count)
        segments: list[OnlineSegment] = []
        for index, mask in enumerate(speech_masks):
            if mask[-pending_count:].any():
                segments += self._label_speech(index, mask, first_frame, final_count)
        sounds = []
        for class_index, tracker in self._sound_trackers.items():
            probabilities = [
                c.probabilities[-pending_count:][:final_count, class_index] for c in self._channels
            ]
            is_active = (np.maximum.reduce(probabilities) > tracker.config.threshold) & (
                not segments
            )
            if interval := tracker.update(
                first_frame, is_active, is_closed=is_last or bool(segments)
            ):
                sounds.append(Sound(*self._convert_to_seconds(*interval), tracker.kind))
        return OnlineUpdate(
            sorted(segments), [sound for sound in sounds if sound.end > sound.start]
        )

    def _convert_to_seconds(self, start_frame: int, end_frame: int) -> tuple[Seconds, Seconds]:
        frame_rate = self._config.features.frame_rate
        return start_frame / frame_rate, min(
            end_frame / frame_rate, self._sample_count / SAMPLE_RATE
        )

    def _label_speech(
        self, index: int, speech_mask: Mask, first_frame: int, final_count: int
    ) -> Iterator[OnlineSegment]:
        channel, is_mono = self._channels[index], len(self._distinct_indexes) == 1
        pending_count = self._vad_frame_count - first_frame
        power = channel.power[-pending_count - self._context :]
        channel.labeler.add_speech(
            speech_mask[-pending_count:], power, first_frame, final_count, is_mono=is_mono
        )
        turn_mask = bridge_pauses(speech_mask, channel.probabilities[:, SPEECH], self._config.turns)
        for start_frame, end_frame, label in channel.labeler.label_frames(
            turn_mask[-pending_count:][:final_count],
            channel.probabilities[-pending_count:][:final_count],
            first_frame,
        ):
            start, end = self._convert_to_seconds(start_frame, end_frame)
            if end > start:
                key = index, label
                self._speech_seconds[key] = self._speech_seconds.get(key, 0.0) + end - start
                speaker_index = list(self._speech_seconds).index(key)
                yield OnlineSegment(start, end, speaker_index, self._get_channel_index(index))
