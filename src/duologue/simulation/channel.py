"""Simulated telephone channels: reverberation, filtering, clipping, noise, gain and a codec."""

import io
from dataclasses import dataclass
from typing import Self

import av
import numpy as np
import soundfile
from numpy.random import Generator
from scipy.signal import oaconvolve

from duologue.features.mel import SAMPLE_RATE, Floats

CODECS = {"none": 0.2, "ulaw": 0.25, "alaw": 0.15, "gsm": 0.25, "opus": 0.15}  # Probabilities.
_SUBTYPES = {"ulaw": "ULAW", "alaw": "ALAW", "gsm": "GSM610"}
_FILTER_TAPS = 256


def compute_active_level(samples: Floats) -> float:
    """Return the RMS of the 20 ms frames within 20 dB of the 95th percentile; 1 for silence."""
    power = np.square(samples[: len(samples) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    if not power.any():
        return 1.0
    peak_power = np.percentile(power[power > 0], 95)
    return float(np.sqrt(power[power >= peak_power / 100].mean()))


def scale_to_level(samples: Floats, level_db: float) -> Floats:
    """Return `samples` scaled to the active level `level_db`, in dBFS."""
    return samples * np.float32(10 ** (level_db / 20) / compute_active_level(samples))


def generate_colored_noise(length: int, rng: Generator, slope: float | None = None) -> Floats:
    """Return noise with power spectrum 1 / f**`slope`: 0 is white, 1 pink, None random."""
    slope = rng.uniform(-0.3, 2) if slope is None else slope
    gains = np.maximum(np.fft.rfftfreq(_FILTER_TAPS, 1 / SAMPLE_RATE), 100) ** (-slope / 2)
    return _apply_filter(rng.standard_normal(length, np.float32), gains / gains.mean())


def _apply_filter(samples: Floats, gains: np.ndarray) -> Floats:
    taps = np.fft.fftshift(np.fft.irfft(gains)) * np.hanning(_FILTER_TAPS + 1)[:-1]
    return oaconvolve(samples, taps[1:].astype(np.float32), mode="same")


def apply_codec(samples: Floats, codec: str, rng: Generator) -> Floats:
    """Encode and decode `samples` with one of `CODECS`, keeping their length and alignment."""
    samples = np.clip(samples, -0.999, 0.999)
    if codec == "none":
        return samples
    encoded = io.BytesIO()
    if codec == "opus":
        with av.open(encoded, "w", "ogg") as container:
            options = {"application": "voip", "compression_level": "0"}
            stream = container.add_stream("libopus", SAMPLE_RATE, options, layout="mono")
            stream.cctx.bit_rate = int(rng.uniform(6500, 14000))
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
            frame.rate, frame.pts = SAMPLE_RATE, 0
            container.mux(stream.encode(frame) + stream.encode(None))
    else:
        soundfile.write(encoded, samples, SAMPLE_RATE, _SUBTYPES[codec], format="WAV")
    encoded.seek(0)
    decoded, _ = soundfile.read(encoded, len(samples), dtype="float32", fill_value=0)
    return decoded


@dataclass(frozen=True)
class TelephoneChannel:
    """The path from a speaker to the recorder.

    Attributes:
        frequency_response_db: The handset's gain at evenly spaced frequencies from 0 to 4 kHz.
        reverberation: The room's RT60 in seconds; 0 disables it.
        clipping_gain: The input gain of a tanh nonlinearity; 0 disables it.
        signal_to_noise: The ratio of the speech to the line noise, in dB.
        codec: A key of `CODECS`.
        level_db: The active level of the output, in dBFS.
    """

    low_cutoff_hz: float = 300.0
    high_cutoff_hz: float = 3400.0
    frequency_response_db: tuple[float, ...] = (0.0, 0.0)
    reverberation: float = 0.0
    clipping_gain: float = 0.0
    signal_to_noise: float = 60.0
    codec: str = "ulaw"
    level_db: float = -24.0

    @classmethod
    def random(cls, rng: Generator) -> Self:
        """Sample a channel from a range wider than that of real telephones."""
        tilt = rng.normal(0, 4) * np.linspace(-1, 1, 9)
        return cls(
            low_cutoff_hz=rng.uniform(60, 350),
            high_cutoff_hz=rng.uniform(3100, 4000),
            frequency_response_db=tuple(tilt + rng.normal(0, 2.5, 9)),
            reverberation=rng.uniform(0.1, 0.5) if rng.random() < 0.2 else 0.0,
            clipping_gain=rng.uniform(0.1, 0.6) if rng.random() < 0.15 else 0.0,
            signal_to_noise=rng.uniform(22, 55),
            codec=str(rng.choice(list(CODECS), p=list(CODECS.values()))),
            level_db=rng.uniform(-30, -19),
        )

    def compute_gains(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Return the amplitude response of the handset and the band-pass filter."""
        knots = np.linspace(0, SAMPLE_RATE / 2, len(self.frequency_response_db))
        frequencies_hz = np.maximum(frequencies_hz, 1)
        attenuation = (1 + (self.low_cutoff_hz / frequencies_hz) ** 8) * (
            1 + (frequencies_hz / self.high_cutoff_hz) ** 60
        )
        return 10 ** (np.interp(frequencies_hz, knots, self.frequency_response_db) / 20) / np.sqrt(
            attenuation
        )

    def apply(self, samples: Floats, rng: Generator) -> Floats:
        """Return mono 8 kHz `samples` after the channel, with the same length and alignment."""
        if not len(samples):
            return samples
        if self.reverberation:
            time = np.arange(int(self.reverberation * SAMPLE_RATE)) / SAMPLE_RATE
            impulse_response = rng.standard_normal(len(time)) * 1000 ** (-time / self.reverberation)
            impulse_response *= rng.uniform(0.15, 0.6) / np.linalg.norm(impulse_response)
            impulse_response[0] = 1
            samples = oaconvolve(samples, impulse_response.astype(np.float32))[: len(samples)]
        gains = self.compute_gains(np.fft.rfftfreq(_FILTER_TAPS, 1 / SAMPLE_RATE))
        samples = _apply_filter(samples, gains)
        if self.clipping_gain:
            samples = np.tanh(scale_to_level(samples, 0) * np.float32(self.clipping_gain))
        noise = _apply_filter(generate_colored_noise(len(samples), rng), gains)
        noisy = scale_to_level(samples, self.level_db) + scale_to_level(
            noise, self.level_db - self.signal_to_noise
        )
        return apply_codec(noisy, self.codec, rng)


HARD_CHANNEL = TelephoneChannel(low_cutoff_hz=300, high_cutoff_hz=3400, codec="gsm")
