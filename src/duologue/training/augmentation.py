"""Random changes to batches of waveforms and spectra, computed on the training device."""

import numpy as np
import torch
from torch import Tensor

from duologue.features.fbank import (
    FRAME_SHIFT_SAMPLES,
    MEL_BIN_COUNT,
    RELATIVE_POWER_FLOOR,
)
from duologue.features.mel import FRAME_LENGTH_SAMPLES, SAMPLE_RATE, build_mel_filters
from duologue.simulation.channel import TelephoneChannel
from duologue.training.corpus import SoundBank

_BIN_HERTZ = np.fft.rfftfreq(FRAME_LENGTH_SAMPLES, 1 / SAMPLE_RATE)
_RESPONSE_COUNT = 4000
_ENVELOPE_SMOOTHING_HERTZ = 130
_IMPULSE_RESPONSE_SAMPLES = 4000
_REFLECTION_SAMPLES = 64


def convert_db_to_amplitude(decibels: Tensor) -> Tensor:
    """Return the amplitude ratios of `decibels`."""
    return 10 ** (decibels / 20)


def _build_pitch_shift(factor: float) -> np.ndarray:
    """Return the matrix that scales a log spectrum's harmonics and keeps its envelope."""
    distances = np.subtract.outer(_BIN_HERTZ, _BIN_HERTZ) / _ENVELOPE_SMOOTHING_HERTZ
    envelope = np.exp(-0.5 * distances**2)
    envelope /= envelope.sum(axis=0)
    identity = np.eye(len(_BIN_HERTZ))
    shift = np.array([np.interp(_BIN_HERTZ / factor, _BIN_HERTZ, row) for row in identity])
    return envelope + (identity - envelope) @ shift


def _sample_reflections(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draw amplitude responses (count, bins) of the early reflections around a microphone."""
    delays = np.arange(_REFLECTION_SAMPLES)
    taps = rng.normal(size=(count, len(delays))) * np.exp(-delays / rng.uniform(4, 40, (count, 1)))
    taps *= rng.uniform(-0.2, 0.55, (count, 1)).clip(0) / np.linalg.norm(taps, axis=1)[:, None]
    taps[:, 0] = 1
    return np.abs(np.fft.rfft(taps, FRAME_LENGTH_SAMPLES))


class Augmenter:
    """Holds the random generator and the background sounds. The first axis is the batch."""

    def __init__(self, sounds: SoundBank, device: torch.device) -> None:
        self.device = device
        self.generator = torch.Generator(device)
        self.noise, self.music, self.tones, self.tone_mask = map(self.upload, sounds)
        rng = np.random.default_rng(0)
        channels = (TelephoneChannel.random(rng) for _ in range(_RESPONSE_COUNT))
        gains = np.array([channel.compute_gains(_BIN_HERTZ) for channel in channels], np.float32)
        gains *= _sample_reflections(rng, _RESPONSE_COUNT)
        self._responses = self.upload(gains / gains[:, 10:60].mean(axis=1, keepdims=True))
        shifts = [_build_pitch_shift(factor) for factor in np.geomspace(0.82, 1.22, 20)]
        self._pitch_shifts = self.upload(np.array(shifts, np.float32))
        self._mel_filters = self.upload(build_mel_filters(MEL_BIN_COUNT))
        self._window = torch.hann_window(FRAME_LENGTH_SAMPLES, device=device)

    def upload(self, array: np.ndarray) -> Tensor:
        """Return `array` as a tensor on the device."""
        return torch.as_tensor(array, device=self.device)

    def sample_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Draw from the uniform distribution between `low` and `high`."""
        return torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator)

    def sample_normal(self, mean: float, deviation: float, *shape: int) -> Tensor:
        """Draw from a normal distribution."""
        values = torch.empty(shape, device=self.device)
        return values.normal_(mean, deviation, generator=self.generator)

    def sample_indices(self, count: int, *shape: int) -> Tensor:
        """Draw integers from 0 up to `count`."""
        return torch.randint(count, shape, device=self.device, generator=self.generator)

    def sample_mask(self, probability: float, *shape: int) -> Tensor:
        """Draw booleans that are true with `probability`."""
        return self.sample_uniform(0, 1, *shape) < probability

    def sample_gains(self, low_db: float, high_db: float, *shape: int) -> Tensor:
        """Draw amplitude gains that are uniform in dB."""
        return convert_db_to_amplitude(self.sample_uniform(low_db, high_db, *shape))

    def sample_level_gains(self, *shape: int) -> Tensor:
        """Draw gains that take stored audio to a usual level, or to any from -58 to -8 dBFS."""
        usual = convert_db_to_amplitude(self.sample_normal(0, 6, *shape))
        return torch.where(self.sample_mask(0.2, *shape), self.sample_gains(-32, 18, *shape), usual)

    def sample_excerpt_indices(self, bank: Tensor, row_count: int, frame_count: int) -> Tensor:
        """Draw indices (row_count, frame_count) of consecutive frames of `bank`."""
        offsets = torch.arange(frame_count, device=self.device)
        return (self.sample_indices(len(bank), row_count, 1) + offsets) % len(bank)

    def sample_excerpts(self, bank: Tensor, row_count: int, frame_count: int) -> Tensor:
        """Draw waveforms (row_count, frame_count, FRAME_SHIFT_SAMPLES) from `bank`."""
        return bank[self.sample_excerpt_indices(bank, row_count, frame_count)].float()

    def sample_responses(self, probability: float, row_count: int) -> Tensor:
        """Draw amplitude responses (row_count, 1, bins) of telephone channels, or flat ones."""
        responses = self._responses[self.sample_indices(_RESPONSE_COUNT, row_count, 1)]
        return torch.where(self.sample_mask(probability, row_count, 1, 1), responses, 1)

    def add_reverberation(self, waveforms: Tensor, low_db: float, high_db: float) -> Tensor:
        """Add a decaying tail of `low_db` to `high_db` relative to the direct sound."""
        samples, row_count = waveforms.flatten(1), len(waveforms)
        seconds = torch.arange(_IMPULSE_RESPONSE_SAMPLES, device=self.device) / SAMPLE_RATE
        decay = 1000 ** (-seconds / self.sample_uniform(0.1, 0.7, row_count, 1))
        tail = self.sample_normal(0, 1, *decay.shape) * decay
        tail *= self.sample_gains(low_db, high_db, row_count, 1) / tail.norm(dim=1, keepdim=True)
        tail[:, 0] = 1
        response = torch.fft.rfft(tail / tail.norm(dim=1, keepdim=True), samples.shape[1])
        return torch.fft.irfft(torch.fft.rfft(samples) * response).view_as(waveforms)

    def compute_stft(self, waveforms: Tensor, shift: int = FRAME_SHIFT_SAMPLES) -> Tensor:
        """Return complex spectra (batch, frames, bins), framed as `features.mel` does."""
        margin = (FRAME_LENGTH_SAMPLES - FRAME_SHIFT_SAMPLES) // 2
        samples = torch.nn.functional.pad(waveforms.flatten(1), (margin, margin))
        frames = samples.unfold(1, FRAME_LENGTH_SAMPLES, shift)
        return torch.fft.rfft(frames * self._window, norm="ortho")

    def shift_pitch(self, spectra: Tensor) -> Tensor:
        """Change the pitch, which varies far more in conversation than in read speech."""
        shifts = self._pitch_shifts[self.sample_indices(len(self._pitch_shifts), len(spectra))]
        magnitudes = spectra.abs() + 1e-6
        return spectra / magnitudes * (magnitudes.log() @ shifts).exp()

    def change_dynamics(self, power: Tensor) -> Tensor:
        """Compress or expand mel `power`, as gain control and noise suppression do."""
        row_count = len(power)
        energy = power.sum(dim=2, keepdim=True) + 1e-9
        exponents = self.sample_uniform(-0.3, 0.5, row_count, 1, 1)
        exponents *= self.sample_mask(0.25, row_count, 1, 1)
        return power * (energy / energy.mean(dim=1, keepdim=True)).clamp(max=4) ** exponents

    def compute_mel_power(self, spectra: Tensor) -> Tensor:
        """Return the mel power (batch, frames, MEL_BIN_COUNT) of complex `spectra`."""
        return (spectra.real.square() + spectra.imag.square()) @ self._mel_filters


def compute_log_fbank(power: Tensor, level: float) -> Tensor:
    """Return the networks' input for mel `power`, as `features.fbank` computes it."""
    return 0.25 * (power / level + RELATIVE_POWER_FLOOR).log() + 2.4
