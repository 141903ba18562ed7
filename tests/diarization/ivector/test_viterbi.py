import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from duologue.diarization.ivector.viterbi import Regions, align_regions, decode_regions


def score_path(path, log_likelihoods, penalties):
    changes = 1 + np.flatnonzero(np.diff(path))
    return log_likelihoods[np.arange(len(path)), path].sum() - penalties[changes].sum()


def get_min_run_length(path):
    return min(len(list(run)) for _, run in itertools.groupby(path))


@pytest.mark.parametrize("min_frames", [1, 2, 3, 7, 50])
@pytest.mark.parametrize("seed", range(4))
def test_decode_matches_brute_force(seed, min_frames):
    rng = np.random.default_rng(seed)
    log_likelihoods, penalties = rng.normal(0, 2, (7, 3)), rng.uniform(0, 2, 7)
    paths = itertools.product(range(3), repeat=7)
    feasible = (path for path in paths if get_min_run_length(path) >= min(min_frames, 7))
    expected = max(feasible, key=lambda path: score_path(path, log_likelihoods, penalties))
    assert (
        tuple(
            decode_regions(log_likelihoods, penalties=penalties, min_frames=min_frames).to_labels()
        )
        == expected
    )


@pytest.mark.parametrize(
    ("min_frames", "max_shift"), [(1, 0), (1, 2), (2, 1), (3, 4), (1, 99), (2, 99)]
)
@pytest.mark.parametrize("seed", range(6))
def test_align_matches_brute_force(seed, min_frames, max_shift):
    rng = np.random.default_rng(seed)
    log_likelihoods, penalties = rng.normal(0, 2, (16, 3)), rng.uniform(0, 2, 16)
    initial = Regions(np.array([0, 3, 9, 12, 16]), np.array([0, 2, 0, 1]))
    candidates = (np.array([0, *inner, 16]) for inner in itertools.combinations(range(1, 16), 3))
    feasible = (
        Regions(boundaries, initial.states)
        for boundaries in candidates
        if np.diff(boundaries).min() >= min_frames
        and np.abs(boundaries - initial.boundaries).max() <= max_shift
    )
    expected = max(
        feasible, key=lambda regions: score_path(regions.to_labels(), log_likelihoods, penalties)
    )
    aligned = align_regions(
        log_likelihoods,
        initial,
        penalties=penalties,
        min_frames=min_frames,
        max_shift_frames=max_shift,
    )
    assert np.array_equal(aligned.boundaries, expected.boundaries)


def test_align_keeps_regions_shorter_than_min_frames():
    initial = Regions(np.array([0, 1, 2, 3]), np.array([0, 1, 0]))
    aligned = align_regions(
        np.zeros((3, 2)), initial, penalties=1, min_frames=20, max_shift_frames=5
    )
    assert aligned.boundaries.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("boundaries", "states"), [([0, 5], [0]), ([0, 4], [2]), ([0, 0, 4], [0, 1])]
)
def test_align_rejects_invalid_regions(boundaries, states):
    regions = Regions(np.array(boundaries), np.array(states))
    with pytest.raises(ValueError, match=r"cover|increasing"):
        align_regions(np.zeros((4, 2)), regions, penalties=0, min_frames=1, max_shift_frames=1)


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_kernel_runs_from_an_unwritable_directory(tmp_path, home_is_writable):
    (tmp_path / "kernel.py").write_text(
        "from duologue.core.jit import compile_kernel\n"
        "@compile_kernel\n"
        "def square(value): return value * value\n"
    )
    # Permissions do not restrict root, but a file with the directory's name does.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").mkdir() if home_is_writable else (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    code = "from kernel import square; print(square(3), len(square.signatures))"
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
        text=True,
    )
    assert output == "9 1\n"
    assert any(tmp_path.rglob("*.nbi")) == home_is_writable
