"""Downmixing to mono."""

import numpy as np

from duologue.audio.blocks import AudioBlock


def downmix(block: AudioBlock) -> AudioBlock:
    """Mix `block` (sample_count, channel_count) to (sample_count,), keeping each speaker's level.

    A plain mean cancels a channel of inverted polarity, and halves a speaker who is on one channel
    only. Here inverted channels are negated, duplicates of the loudest channel are averaged, and
    the other channels are added.
    """
    if block.ndim == 1 or block.shape[1] == 1:
        return block.reshape(-1)
    gram_matrix = block.T @ block
    power = np.diag(gram_matrix).astype(np.float64)
    if not power.any():
        return block[:, 0].copy()
    loudest = power.argmax()
    correlation = gram_matrix[loudest] / np.sqrt(power[loudest] * np.where(power > 0, power, 1))
    # Thresholds instead of exact weights keep the level constant from one block to the next.
    is_duplicate = (np.abs(correlation) > 0.9) & (power > power[loudest] / 4)
    polarity = np.where(correlation < -0.5, -1.0, 1.0)
    weights = polarity / np.where(is_duplicate, is_duplicate.sum(), 1)
    return block @ weights.astype(np.float32)
