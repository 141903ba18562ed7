import itertools

import numpy as np
import pytest

from duologue.diarization.neural import forward_backward


@pytest.mark.parametrize("max_scan_frames", [3, 100])
@pytest.mark.parametrize(("frame_count", "state_count"), [(1, 2), (2, 3), (7, 3), (10, 2), (5, 1)])
def test_posteriors_match_a_sum_over_all_paths(
    monkeypatch, frame_count, state_count, max_scan_frames
):
    monkeypatch.setattr(forward_backward, "_MAX_SCAN_FRAMES", max_scan_frames)
    rng = np.random.default_rng(frame_count)
    scores, switch = (
        rng.normal(0, 2, (frame_count, state_count)),
        rng.uniform(0.01, 0.9, frame_count),
    )
    expected = np.zeros((frame_count, state_count))
    for path in itertools.product(range(state_count), repeat=frame_count):
        transitions = switch[1:] / state_count + (1 - switch[1:]) * (np.diff(path) == 0)
        expected[range(frame_count), path] += transitions.prod() * np.exp(
            scores[range(frame_count), path].sum()
        )
    expected /= expected.sum(axis=1, keepdims=True)
    assert np.allclose(
        forward_backward.compute_state_posteriors(scores, switch), expected, atol=1e-6
    )


def test_extreme_likelihoods_do_not_underflow():
    labels = np.random.default_rng(0).integers(3, size=50_000)
    posteriors = forward_backward.compute_state_posteriors(
        1e4 * np.eye(3)[labels], np.full(len(labels), 1e-3)
    )
    assert np.allclose(posteriors, np.eye(3)[labels], atol=1e-4)
