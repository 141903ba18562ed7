import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from duologue.features.masks import build_mask, compute_active_fraction, find_intervals


@settings(derandomize=True, deadline=None)
@given(st.text("01"), st.integers(1, 4), st.integers(1, 4))
def test_intervals_match_a_regular_expression(text, min_gap_frames, min_frames):
    mask = np.array([digit == "1" for digit in text], bool)
    spans = [match.span() for match in re.finditer(f"1(0{{0,{min_gap_frames - 1}}}1)*", text)]
    expected = [[start, end] for start, end in spans if end - start >= min_frames]
    assert (
        find_intervals(mask, min_gap_frames=min_gap_frames, min_frames=min_frames).tolist()
        == expected
    )
    assert np.array_equal(build_mask(find_intervals(mask), len(mask)), mask)


def test_build_mask_merges_and_clips_intervals():
    mask = build_mask(np.array([[-3, 2], [1, 3], [5, 99]]), 7)
    assert mask.tolist() == [True, True, True, False, False, True, True]


def test_active_fraction_context_is_clipped():
    mask, intervals = np.array([1, 1, 0, 0, 1, 0], bool), np.array([[0, 2], [3, 5]])
    assert compute_active_fraction(mask, intervals).tolist() == [1, 1 / 2]
    assert compute_active_fraction(mask, intervals, context_frames=2).tolist() == [2 / 4, 2 / 5]
