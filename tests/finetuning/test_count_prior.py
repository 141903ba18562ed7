import numpy as np
import pytest

from duologue.diarization.methods import load_model
from duologue.diarization.model_file import write_model
from duologue.finetuning.count_prior import adapt_count_thresholds


def get_thresholds(model):
    config = model.config.speaker_count
    return np.array([config.alternating_threshold, config.additional_speaker_threshold])


def compute_shifts(speaker_counts, model_path=None):
    adapted = adapt_count_thresholds(load_model("bayes", model_path).weights, speaker_counts)
    return get_thresholds(adapted) - get_thresholds(load_model("bayes").weights)


def test_counts_of_the_calibration_leave_the_thresholds():
    assert compute_shifts([1] * 8 + [2] * 10 + [3, 5]) == pytest.approx([0, 0], abs=1e-9)


def test_voicemail_raises_one_threshold_and_transfers_lower_the_other():
    second_shift, third_shift = compute_shifts([1, 1, 2, 3] * 5)
    assert second_shift > 0 > third_shift


def test_shifts_are_bounded_for_any_number_of_calls():
    assert compute_shifts([2] * 10_000) == pytest.approx([-1.5, 1.0])


def test_second_adaptation_of_a_model_file_replaces_the_shifts(tmp_path):
    path, counts = tmp_path / "site.npz", [1, 2, 2, 3, 2, 2, 2, 2]
    adapted = adapt_count_thresholds(load_model("bayes").weights, [2] * 20)
    write_model(path, "bayes", adapted.to_arrays())
    assert compute_shifts(counts, path) == pytest.approx(compute_shifts(counts))
