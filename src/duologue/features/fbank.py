"""Log mel filterbank features, normalized by the signal level: the input of the networks."""

import math

import numpy as np

from duologue.features.mel import POWER_FLOOR, SAMPLE_RATE, Floats

FRAME_SHIFT_SAMPLES = 160
MEL_BIN_COUNT = 64
FRAME_RATE = SAMPLE_RATE // FRAME_SHIFT_SAMPLES
SUBSAMPLING_FACTOR = 4  # Feature frames per network output frame.
RELATIVE_POWER_FLOOR = 3e-8  # 75 dB below the signal level.
REFERENCE_LEVEL = 0.1  # The frame energy of speech at about -27 dBFS.
MIN_SIGNAL_POWER = 1e-6  # About -75 dBFS; bounds the gain of level normalization.


def compute_sustained_energy(energy: Floats) -> Floats:
    """Return the minimum of each three consecutive frames, which removes clicks."""
    return np.minimum(energy[:-2], np.minimum(energy[1:-1], energy[2:]))


def estimate_signal_level(energy: Floats, *, min_signal_power: float = MIN_SIGNAL_POWER) -> float:
    """Return the energy-weighted geometric mean of `energy`, which silence does not lower.

    Args:
        energy: Power per frame, shape (frame_count,). Peaks shorter than three frames are ignored.
        min_signal_power: Lower bound of the result.
    """
    sustained_energy = compute_sustained_energy(energy)
    if not sustained_energy.any():
        return min_signal_power
    mean_log_energy = np.average(
        np.log(sustained_energy + POWER_FLOOR), weights=sustained_energy.astype(np.float64)
    )
    return max(float(np.exp(mean_log_energy)), min_signal_power)


def compute_log_fbank(
    power: Floats,
    *,
    level: float = 1.0,
    floor: float = RELATIVE_POWER_FLOOR,
    scale: float = 0.25,
    offset: float = 2.4,
    out: Floats | None = None,
) -> Floats:
    """Return `scale * log(power / level + floor) + offset`, which is about -2 to 2.

    The result is written to `out`, if given, which may be `power`.
    """
    features = np.add(power, np.float32(floor * level), out=out)
    np.log(features, out=features)
    features *= scale
    features += offset - scale * math.log(level)
    return features
