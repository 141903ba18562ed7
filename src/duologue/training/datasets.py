"""Augmented batches for the embedder and for the VAD."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from duologue.features.fbank import FRAME_SHIFT_SAMPLES, REFERENCE_LEVEL
from duologue.training.augmentation import Augmenter, compute_log_fbank, convert_db_to_amplitude
from duologue.training.corpus import Corpus, Leg, SpeakerSession

# Each batch is divided equally among these playback speeds, in twentieths. At another speed a
# speaker counts as another speaker.
SPEEDS = (20, 20, 20, 16, 18, 22, 22, 24)
_STORED_SPEECH_LEVEL = 0.15  # What `estimate_signal_level` gives for typical stored speech.
_REAL_CALL_WEIGHT = 6.0
_MAX_FRAME_SHIFT_CHANGE = 0.2


class _Recordings:
    """Recordings concatenated on the device, from which looping excerpts are drawn."""

    def __init__(
        self, recordings: Sequence[np.ndarray], weights: Sequence[float], augmenter: Augmenter
    ) -> None:
        self._augmenter = augmenter
        lengths = np.array([len(recording) for recording in recordings])
        self.frames = augmenter.upload(np.concatenate(recordings))
        self.lengths = augmenter.upload(lengths)
        self._starts = augmenter.upload(lengths.cumsum() - lengths)
        self._cumulative_weights = augmenter.upload(np.cumsum(weights) / np.sum(weights))

    def sample_recordings(self, count: int) -> Tensor:
        positions = self._augmenter.sample_uniform(0, 1, count).double()
        indices = torch.searchsorted(self._cumulative_weights, positions)
        return indices.clamp(max=len(self.lengths) - 1)

    def get_frame_indices(self, recordings: Tensor, offsets: Tensor, frame_count: int) -> Tensor:
        steps = offsets[:, None] + torch.arange(frame_count, device=offsets.device)
        return self._starts[recordings, None] + steps % self.lengths[recordings, None]


class SpeakerDataset:
    """Excerpts of one speaker each, labeled with the speaker and the playback speed."""

    def __init__(
        self,
        sessions: Sequence[SpeakerSession],
        augmenter: Augmenter,
        speeds: Sequence[int] = SPEEDS,
    ) -> None:
        self.augmenter, self.speeds = augmenter, speeds
        totals: Counter[str] = Counter()
        for session in sessions:
            totals[session.speaker] += len(session.frames)
        # A speaker is drawn in proportion to the square root of their amount of speech.
        weights = [
            len(s.frames) / totals[s.speaker] ** 0.5 * (_REAL_CALL_WEIGHT if s.is_real_call else 1)
            for s in sessions
        ]
        self._recordings = _Recordings([s.frames for s in sessions], weights, augmenter)
        indices = {speaker: index for index, speaker in enumerate(totals)}
        self._speakers = augmenter.upload(np.array([indices[s.speaker] for s in sessions]))
        self._speaker_count = len(totals)
        self.class_count = len(totals) * len(set(speeds))

    def _sample_waveforms(self, row_count: int, frame_count: int) -> tuple[Tensor, Tensor]:
        waveforms, labels = [], []
        for speed in self.speeds:
            sessions = self._recordings.sample_recordings(row_count // len(self.speeds))
            offsets = self.augmenter.sample_indices(1 << 30, len(sessions))
            indices = self._recordings.get_frame_indices(
                sessions, offsets, frame_count * speed // 20
            )
            samples = self._recordings.frames[indices].flatten(1).float()
            if speed != 20:
                samples = torch.fft.irfft(
                    torch.fft.rfft(samples), frame_count * FRAME_SHIFT_SAMPLES
                )
            waveforms.append(samples)
            speed_index = sorted(set(self.speeds)).index(speed)
            labels.append(self._speakers[sessions] + speed_index * self._speaker_count)
        order = self.augmenter.sample_uniform(0, 1, row_count).argsort()
        return torch.cat(waveforms)[order], torch.cat(labels)[order]

    def sample_batch(
        self, row_count: int, frame_count: int, tempo: float = 0
    ) -> tuple[Tensor, Tensor]:
        """Return features (row_count, frame_count, mel bins) and each row's class.

        Args:
            row_count: A multiple of the number of speeds.
            frame_count: Frames of 20 ms in each row.
            tempo: From -1 (slowest) to 1 (fastest); it leaves the spectrum as it is.
        """
        augmenter, shape = self.augmenter, (row_count, 1, 1)
        source_frame_count = -(-int(frame_count * (1 + _MAX_FRAME_SHIFT_CHANGE)) // 20) * 20
        speech, labels = self._sample_waveforms(row_count, source_frame_count)
        quarter = row_count // 4 + 1
        speech[:quarter] = augmenter.add_reverberation(speech[:quarter], -18, 0)
        background = speech.roll(1, 0) * augmenter.sample_gains(-80, -14, row_count, 1)
        for bank, low_db in (augmenter.noise, -55), (augmenter.music, -120):
            excerpts = augmenter.sample_excerpts(bank, row_count, source_frame_count).flatten(1)
            background += excerpts * augmenter.sample_gains(low_db, -12, row_count, 1)
        shift = round(FRAME_SHIFT_SAMPLES * (1 + _MAX_FRAME_SHIFT_CHANGE * tempo))
        spectra = augmenter.compute_stft(speech, shift)[:, :frame_count]
        shifted = slice(quarter * 3 // 4, quarter * 7 // 4 + 1)
        spectra[shifted] = augmenter.shift_pitch(spectra[shifted])
        spectra = spectra + augmenter.compute_stft(background, shift)[:, :frame_count]
        spectra *= augmenter.sample_responses(0.7, row_count) * convert_db_to_amplitude(
            augmenter.sample_normal(-3, 6.5, *shape)
        )
        power = augmenter.change_dynamics(augmenter.compute_mel_power(spectra))
        order = augmenter.sample_uniform(0, 1, row_count).argsort()
        return compute_log_fbank(power, _STORED_SPEECH_LEVEL)[order], labels[order]


class ActivityDataset:
    """Excerpts of calls, with noise, distant talk, music and tones added or cut in."""

    def __init__(self, corpus: Corpus, augmenter: Augmenter) -> None:
        self.augmenter = augmenter
        legs: list[Leg] = []
        weights, partners = [], []
        groups = corpus.real_calls, corpus.simulated_calls  # Equally likely, whatever their sizes.
        for calls in groups:
            for call in calls:
                partners += [len(legs) + (n + 1) % len(call) for n in range(len(call))]
                weights += [1 / len(calls) / len(call)] * len(call)
                legs += call
        self._recordings = _Recordings([leg.frames for leg in legs], weights, augmenter)
        self._partners = augmenter.upload(np.array(partners))
        counts = [sum(leg.activity.values(), np.zeros(len(leg.frames), np.int8)) for leg in legs]
        self._speaker_counts = augmenter.upload(np.concatenate(counts))

    def _sample_intervals(self, probability: float, row_count: int, frame_count: int) -> Tensor:
        """Draw masks (row_count, frame_count) of an interval of a second or more, or of none."""
        augmenter = self.augmenter
        start = augmenter.sample_uniform(-0.3, 0.9, row_count, 1).clamp(min=0) * frame_count
        end = start + 50 + augmenter.sample_uniform(0, 1, row_count, 1) ** 2 * frame_count
        time = torch.arange(frame_count, device=augmenter.device)
        return (start <= time) & (time < end) & augmenter.sample_mask(probability, row_count, 1)

    def _sample_legs(self, row_count: int, frame_count: int) -> tuple[Tensor, Tensor]:
        """Return waveforms (2, rows, frames, samples) and speaker counts (2, rows, frames)."""
        augmenter, recordings = self.augmenter, self._recordings
        first = recordings.sample_recordings(row_count)
        has_partner = self._partners[first] != first
        # Legs of different calls overlap far more often than the legs of one call do.
        is_unrelated = ~has_partner | augmenter.sample_mask(0.15, row_count)
        second = torch.where(is_unrelated, first.roll(1), self._partners[first])
        shortest = torch.minimum(recordings.lengths[first], recordings.lengths[second])
        offsets = augmenter.sample_uniform(-0.3, 1, row_count).clamp(min=0)
        offsets = (offsets * (shortest - frame_count // 2).clamp(min=0)).long()
        indices = torch.stack(
            [recordings.get_frame_indices(legs, offsets, frame_count) for legs in (first, second)]
        )
        is_mixed = augmenter.sample_uniform(0, 1, row_count) < torch.where(has_partner, 0.65, 0.25)
        is_audible = torch.stack([torch.ones_like(is_mixed), is_mixed])[..., None]
        waveforms = recordings.frames[indices].float() * is_audible[..., None]
        return waveforms, self._speaker_counts[indices] * is_audible

    def sample_batch(self, row_count: int, frame_count: int) -> tuple[Tensor, Tensor]:
        """Return features (rows, frames, mel bins) and labels (rows, frames, activity classes)."""
        augmenter, shape = self.augmenter, (row_count, 1, 1)
        legs, speaker_counts = self._sample_legs(row_count, frame_count)
        hold, ringing, silence, music_bed, beeps = (
            self._sample_intervals(probability, row_count, frame_count)
            for probability in (0.3, 0.12, 0.1, 0.12, 0.15)
        )
        distant_talk = augmenter.add_reverberation(legs[0].roll(2, 0), 2, 15)
        is_audible = ~(hold | ringing | silence)
        legs *= is_audible[..., None]
        eighth = row_count // 8 + 1
        legs[0, :eighth] = augmenter.add_reverberation(legs[0, :eighth], -18, 2)
        balance_db = augmenter.sample_normal(0, 8, *shape).clamp(-24, 24)
        gains = convert_db_to_amplitude(torch.stack([balance_db, -balance_db]).clamp(max=0))
        gains[0] = torch.where(speaker_counts[1].amax(dim=1)[:, None, None] > 0, gains[0], 1)
        weaker_gain = torch.where(gains[0] < 1, gains[0], gains[1])

        def sample_sound(bank: Tensor, low_db: float, high_db: float) -> Tensor:
            excerpts = augmenter.sample_excerpts(bank, row_count, frame_count)
            return excerpts * augmenter.sample_gains(low_db, high_db, *shape)

        background = distant_talk * augmenter.sample_gains(-100, -22, *shape)
        background += sample_sound(augmenter.noise, -80, -10)
        background += sample_sound(augmenter.music, -36, -14) * (music_bed & ~hold)[..., None]
        background *= weaker_gain
        background += sample_sound(augmenter.music, -24, 4) * hold[..., None]
        background += sample_sound(augmenter.noise, -40, 4) * silence[..., None]
        tone_indices = augmenter.sample_excerpt_indices(augmenter.tones, row_count, frame_count)
        has_tone = augmenter.tone_mask[tone_indices] & (ringing | beeps)
        tone_gains = augmenter.sample_gains(-22, 24, *shape) * has_tone[..., None]
        background += augmenter.tones[tone_indices] * tone_gains
        has_click = augmenter.sample_mask(0.002, row_count, frame_count, 1)
        click_gains = augmenter.sample_gains(-45, 0, *has_click.shape) * has_click
        background[..., :24] += click_gains * augmenter.sample_normal(0, 1, row_count, 1, 24)

        spectra = sum(
            augmenter.compute_stft(waveforms) * augmenter.sample_responses(0.3, row_count)
            for waveforms in (*(legs * gains), background)
        )
        power = augmenter.compute_mel_power(spectra * augmenter.sample_level_gains(*shape))
        speaker_count = speaker_counts.sum(dim=0) * is_audible
        labels = [speaker_count > 0, speaker_count > 1, hold | music_bed, has_tone]
        return compute_log_fbank(power, REFERENCE_LEVEL), torch.stack(labels, dim=-1).float()
