import numpy as np
import pytest

from duologue.diarization.ivector.gmm import Gmm
from duologue.diarization.ivector.total_variability import TotalVariability

DIM, RANK = 3, 2


def build_model(component_count, rng):
    """Return a model whose components are so far apart that every posterior is 0 or 1."""
    grid = 60.0 * (np.indices((5, 5, 5)).reshape(DIM, -1).T[:component_count] - 2)
    gmm = Gmm(np.full(component_count, 1 / component_count), grid, rng.uniform(1, 3, grid.shape))
    return TotalVariability(
        gmm, rng.normal(0, 0.7, (component_count, DIM, RANK)).astype(np.float32)
    )


def sample_segment(model, frame_count, rng):
    gmm, components = model.ubm, rng.integers(len(model.t_matrix), size=frame_count)
    scores = model.t_matrix[components] @ rng.normal(size=RANK) + rng.normal(
        size=(frame_count, DIM)
    )
    return (gmm.means[components] + scores * np.sqrt(gmm.variances[components])).astype(
        "f4"
    ), components


def test_ivector_is_the_conditional_mean_of_the_joint_gaussian():
    rng = np.random.default_rng(0)
    model = build_model(70, rng)
    segments = [sample_segment(model, 12, rng) for _ in range(70)]  # Both are more than one batch.
    ivectors = model.extract_ivectors(frames for frames, _ in segments)
    for ivector, (frames, components) in zip(ivectors, segments, strict=True):
        deviations = np.sqrt(model.ubm.variances[components]).ravel()
        mixing = deviations[:, None] * model.t_matrix[components].reshape(-1, RANK)
        covariance = mixing @ mixing.T + np.diag(deviations**2)
        offsets = (frames - model.ubm.means[components]).ravel()
        assert ivector == pytest.approx(mixing.T @ np.linalg.solve(covariance, offsets), abs=1e-3)


def test_em_recovers_the_supervector_covariance():
    rng = np.random.default_rng(1)
    true_model = build_model(4, rng)
    segments = [sample_segment(true_model, 10, rng)[0] for _ in range(1500)]
    model = TotalVariability.initialize_randomly(true_model.ubm, RANK, rng)
    for _ in range(10):
        model = model.refit(segments)
    # The T matrix is identifiable only up to a rotation.
    actual, expected = (m.t_matrix.reshape(-1, RANK) for m in (model, true_model))
    assert np.linalg.norm(actual @ actual.T - expected @ expected.T) < 0.1 * np.linalg.norm(
        expected @ expected.T
    )


def test_component_without_frames_gets_zero_rows():
    rng = np.random.default_rng(2)
    model = build_model(4, rng)
    segments = [sample_segment(model, 20, rng) for _ in range(10)]
    refitted = model.refit(frames[components != 3] for frames, components in segments)
    assert np.abs(refitted.t_matrix[3]).max() < 1e-6 < np.abs(refitted.t_matrix[:3]).min()
