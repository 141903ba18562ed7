"""Frame masks and their intervals: rows of (start, end) frame indexes, the end exclusive."""

import numpy as np
from numpy.typing import NDArray

type Mask = NDArray[np.bool_]
type FrameIntervals = NDArray[np.intp]


def find_intervals(mask: Mask, *, min_gap_frames: int = 0, min_frames: int = 1) -> FrameIntervals:
    """Return the intervals in which `mask` is true, shape (interval_count, 2).

    Args:
        mask: Shape (frame_count,).
        min_gap_frames: Intervals separated by fewer frames are merged.
        min_frames: Shorter intervals are dropped after merging.
    """
    padded = np.zeros(len(mask) + 2, bool)
    padded[1:-1] = mask
    (edges,) = (padded[1:] != padded[:-1]).nonzero()
    is_kept = np.ones(len(edges), bool)
    is_kept[1:-1] = np.repeat(edges[2::2] - edges[1:-1:2] >= min_gap_frames, 2)
    intervals = edges[is_kept].reshape(-1, 2)
    return intervals[intervals[:, 1] - intervals[:, 0] >= min_frames]


def build_mask(intervals: FrameIntervals, length: int) -> Mask:
    """Return the union of `intervals` as a mask of `length` frames, clipping them to its range."""
    starts, ends = np.minimum(np.maximum(intervals, 0), length).T
    changes = np.bincount(starts, minlength=length + 1) - np.bincount(ends, minlength=length + 1)
    return changes.cumsum()[:length] > 0


def count_active_frames(
    mask: Mask, intervals: FrameIntervals, context_frames: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the total frames of `mask` in each interval, with its context."""
    padding = np.array([-context_frames, context_frames])
    starts, ends = np.minimum(np.maximum(intervals + padding, 0), len(mask)).T
    cumulative_counts = np.concatenate([[0], mask.cumsum()])
    return cumulative_counts[ends] - cumulative_counts[starts], ends - starts


def compute_active_fraction(
    mask: Mask, intervals: FrameIntervals, context_frames: int = 0
) -> np.ndarray:
    """Return the mean of `mask` over each interval, extended by `context_frames` on both sides."""
    active_counts, frame_counts = count_active_frames(mask, intervals, context_frames)
    return active_counts / frame_counts
