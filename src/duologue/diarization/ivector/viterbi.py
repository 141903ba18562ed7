"""Viterbi search with a minimum state duration.

Each state is a left-to-right chain of `min_frames` tied substates, the last with a self-loop.
A change of state just before frame t costs `penalties[t]`.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from duologue.core.jit import compile_kernel


class Regions(NamedTuple):
    """Region i spans frames `boundaries[i]` up to `boundaries[i + 1]`, in state `states[i]`."""

    boundaries: np.ndarray
    states: np.ndarray

    @classmethod
    def from_labels(cls, labels: np.ndarray) -> Self:
        """Run-length encode `labels`, which holds each frame's state."""
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        return cls(np.append(starts, len(labels)), labels[starts])

    def to_labels(self) -> np.ndarray:
        """Return each frame's state, shape (frame_count,)."""
        return np.repeat(self.states, np.diff(self.boundaries))


def decode_regions(
    log_likelihoods: np.ndarray, *, penalties: ArrayLike, min_frames: int
) -> Regions:
    """Return the best path over all state sequences.

    Args:
        log_likelihoods: Shape (frame_count, state_count).
        penalties: A scalar, or shape (frame_count,), in nats.
        min_frames: The minimum length of a region.

    Raises:
        ValueError: An argument has the wrong shape or is out of range.
    """
    log_likelihoods, costs = _validate_inputs(log_likelihoods, penalties, min_frames)
    min_frames = min(min_frames, len(log_likelihoods))
    return Regions.from_labels(_decode_labels(log_likelihoods, costs, min_frames))


def align_regions(
    log_likelihoods: np.ndarray,
    regions: Regions,
    *,
    penalties: ArrayLike,
    min_frames: int,
    max_shift_frames: int,
) -> Regions:
    """Return the best boundaries for the state sequence of `regions`.

    No boundary moves more than `max_shift_frames`, which keeps time and memory linear in the frame
    count. The other arguments and the exceptions are those of `decode_regions`.
    """
    log_likelihoods, costs = _validate_inputs(log_likelihoods, penalties, min_frames)
    frame_count, state_count = log_likelihoods.shape
    boundaries = np.ascontiguousarray(regions.boundaries, np.int64)
    states = np.ascontiguousarray(regions.states, np.int64)
    if len(boundaries) != len(states) + 1 or boundaries[0] != 0 or boundaries[-1] != frame_count:
        raise ValueError(f"regions must cover frames 0 to {frame_count}, with a state each")
    min_length = int(np.diff(boundaries).min())
    if min_length < 1 or states.min() < 0 or states.max() >= state_count or max_shift_frames < 0:
        raise ValueError(
            f"need increasing boundaries, states below {state_count}, and max_shift_frames >= 0"
        )
    min_frames = min(min_frames, min_length)  # Keeps the initial boundaries feasible.
    aligned = _align_boundaries(
        log_likelihoods, costs, boundaries, states, min_frames, max_shift_frames
    )
    return Regions(aligned, states)


def _validate_inputs(
    log_likelihoods: np.ndarray, penalties: ArrayLike, min_frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `log_likelihoods` and per-frame `penalties` in the layout that the kernels expect."""
    shape = log_likelihoods.shape
    if len(shape) != 2 or 0 in shape or not np.isfinite(log_likelihoods).all():
        raise ValueError(f"log_likelihoods {shape} must be 2-D, non-empty and finite")
    costs = np.full(len(log_likelihoods), penalties, np.float32)
    if min_frames < 1 or not 0 <= costs.min() <= costs.max() < np.inf:
        raise ValueError("need min_frames >= 1, and finite penalties of 0 or more")
    return np.ascontiguousarray(log_likelihoods, np.float32), costs


@compile_kernel
def _decode_labels(
    log_likelihoods: np.ndarray, penalties: np.ndarray, min_frames: int
) -> np.ndarray:
    frame_count, state_count = log_likelihoods.shape
    # The best path over the first t frames: its score, last state and last region's start.
    best_score = np.empty(frame_count + 1)
    last_state = np.empty(frame_count + 1, np.int64)
    last_start = np.empty(frame_count + 1, np.int64)
    # The best path that is currently in each state: its score and its last region's start.
    score = np.zeros(state_count)
    start = np.zeros(state_count, np.int64)
    window_sum = np.zeros(state_count)  # Over the last `min_frames` frames.
    for end in range(1, frame_count + 1):
        entry = end - min_frames
        best_score[end] = -np.inf
        for state in range(state_count):
            score[state] += log_likelihoods[end - 1, state]
            window_sum[state] += log_likelihoods[end - 1, state]
            if entry > 0:
                window_sum[state] -= log_likelihoods[entry - 1, state]
            if entry >= min_frames:
                entry_score = best_score[entry] - penalties[entry] + window_sum[state]
                if entry_score > score[state]:
                    score[state], start[state] = entry_score, entry
            if score[state] > best_score[end]:
                best_score[end] = score[state]
                last_state[end], last_start[end] = state, start[state]
    labels = np.empty(frame_count, np.int64)
    end = frame_count
    while end > 0:
        labels[last_start[end] : end] = last_state[end]
        end = int(last_start[end])
    return labels


@compile_kernel
def _align_boundaries(
    log_likelihoods: np.ndarray,
    penalties: np.ndarray,
    boundaries: np.ndarray,
    states: np.ndarray,
    min_frames: int,
    max_shift: int,
) -> np.ndarray:
    frame_count, state_count = log_likelihoods.shape
    region_count, band_width = len(states), 2 * max_shift + 1
    cumulative = np.zeros((frame_count + 1, state_count))
    for frame in range(frame_count):
        for state in range(state_count):
            cumulative[frame + 1, state] = cumulative[frame, state] + log_likelihoods[frame, state]
    # Index k in the band of boundary i is frame boundaries[i] - max_shift + k.
    previous_scores, scores = np.empty(band_width), np.empty(band_width)
    for index in range(band_width):
        previous_scores[index] = 0.0 if index == max_shift else -np.inf
    backpointers = np.empty((region_count, band_width), np.int32)
    for region in range(region_count):
        state, start = states[region], max(boundaries[region] - max_shift, 0)
        best_entry_score, best_start = -np.inf, 0
        for index in range(band_width):
            end = boundaries[region + 1] - max_shift + index
            while start <= min(end - min_frames, boundaries[region] + max_shift, frame_count - 1):
                score = previous_scores[start - boundaries[region] + max_shift] - penalties[start]
                if score - cumulative[start, state] > best_entry_score:
                    best_entry_score, best_start = score - cumulative[start, state], start
                start += 1
            is_feasible = 0 < end <= frame_count
            scores[index] = best_entry_score + cumulative[end, state] if is_feasible else -np.inf
            backpointers[region, index] = best_start
        previous_scores, scores = scores, previous_scores
    aligned = np.empty(region_count + 1, np.int64)
    aligned[region_count] = frame_count
    for region in range(region_count - 1, -1, -1):
        index = aligned[region + 1] - boundaries[region + 1] + max_shift
        aligned[region] = backpointers[region, index]
    return aligned
