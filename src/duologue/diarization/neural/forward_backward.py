"""Forward-backward for an HMM that either keeps its state or resamples it uniformly.

It is a parallel prefix scan in NumPy, so the default method needs no JIT compiler.
"""

import numpy as np

_MAX_SCAN_FRAMES = 1 << 15  # Bounds the memory of a scan, which is quadratic in the state count.
_MIN_LOG_LIKELIHOOD = -30.0  # Relative to the best state; prevents underflow.


def _scan_transfers(initial: np.ndarray, transfers: np.ndarray) -> np.ndarray:
    """Return, for each t, `initial` times `transfers[..., 0]` to `[..., t]`, normalized."""
    state_count, _, frame_count = transfers.shape
    prefixes = np.empty((state_count, frame_count))
    prefixes[:, 0] = initial @ transfers[..., 0]
    if frame_count > 1:
        even, odd = transfers[..., 0::2], transfers[..., 1::2]
        pairs = np.einsum("ijt,jkt->ikt", even[..., : frame_count // 2], odd)
        prefixes[:, 1::2] = odd_prefixes = _scan_transfers(initial, pairs / pairs.sum(axis=(0, 1)))
        prefixes[:, 2::2] = np.einsum(
            "it,ijt->jt", odd_prefixes[:, : (frame_count - 1) // 2], even[..., 1:]
        )
    return prefixes / prefixes.sum(axis=0)


def _run_forward_pass(likelihoods: np.ndarray, switch_probabilities: np.ndarray) -> np.ndarray:
    """Return the filtered state probabilities, shape (state_count, frame_count)."""
    state_count = len(likelihoods)
    results = [np.full((state_count, 1), 1 / state_count)]
    for start in range(0, len(switch_probabilities), _MAX_SCAN_FRAMES):
        chunk = slice(start, start + _MAX_SCAN_FRAMES)
        switch = switch_probabilities[chunk]
        transitions = np.eye(state_count)[..., None] * (1 - switch) + switch / state_count
        results.append(_scan_transfers(results[-1][:, -1], transitions * likelihoods[:, chunk]))
    return np.concatenate(results[1:], axis=1)


def compute_state_posteriors(
    log_likelihoods: np.ndarray, switch_probabilities: np.ndarray
) -> np.ndarray:
    """Return the state posteriors, shape (frame_count, state_count).

    Args:
        log_likelihoods: Shape (frame_count, state_count).
        switch_probabilities: For each frame, the positive probability that the state is resampled
            on entering it.
    """
    scores = np.array(log_likelihoods.T, np.float64, order="C")
    likelihoods = np.exp(np.maximum(scores - scores.max(axis=0), _MIN_LOG_LIKELIHOOD))
    # The transition matrix is symmetric, so the backward pass is the forward pass in reverse. One
    # scan computes both: a switch probability of 1 between them resets the state.
    filtered = _run_forward_pass(
        np.concatenate([likelihoods, likelihoods[:, ::-1]], axis=1),
        np.concatenate([switch_probabilities, [1], switch_probabilities[:0:-1]]),
    )
    frame_count = len(switch_probabilities)
    joint = filtered[:, :frame_count] * filtered[:, : frame_count - 1 : -1] / likelihoods
    return (joint / joint.sum(axis=0)).T.astype(np.float32)
