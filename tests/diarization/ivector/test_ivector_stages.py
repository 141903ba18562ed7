import numpy as np
import pytest

from duologue import demo
from duologue.audio import open_audio
from duologue.core.errors import UsageError
from duologue.core.types import join_turns
from duologue.diarization.ivector import IvectorModel, Settings, Stages, diarize
from duologue.diarization.model_file import get_shipped_model_path, read_model
from duologue.scoring.der.score import score_turns

RATE = 8000


@pytest.fixture(scope="module")
def arrays():
    return read_model(get_shipped_model_path("ivector")).arrays


@pytest.fixture(scope="module")
def model(arrays):
    return IvectorModel.from_arrays(arrays)


@pytest.fixture(scope="module")
def samples():
    return open_audio(demo.AUDIO).read()[:, 0]


def compute_der(turns):
    return score_turns(demo.TURNS, join_turns(turns)).der


def generate_noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


@pytest.mark.parametrize("gain", [1, 0.02])
def test_demo_call_is_diarized_at_any_gain(model, samples, gain):
    assert compute_der(diarize([samples * np.float32(gain)], model, 2)) < 0.05


def test_result_does_not_depend_on_block_size(model, samples):
    assert diarize(np.array_split(samples, 37), model, 2) == diarize([samples], model, 2)


def test_realignment_lowers_der_of_long_windows(model, samples):
    stages = Stages.of([samples], model, 2, Settings(window=3))
    assert compute_der(stages.turns(stages.second_alignment[-1])) < compute_der(
        stages.turns(stages.clustered)
    )
    for regions in stages.first_alignment:
        assert np.array_equal(regions.states, stages.clustered.states)


def test_alignment_stops_at_a_fixed_point(model, samples):
    stages = Stages.of([samples], model)
    converged = stages.first_alignment[-1]
    assert len(stages.first_alignment) < stages.settings.rounds
    assert np.array_equal(
        stages.realigner.align_regions(converged)[-1].boundaries, converged.boundaries
    )


def test_turns_cover_exactly_the_detected_speech(model, samples):
    stages = Stages.of([samples], model)
    turns = stages.turns(stages.decoded)
    frames = [np.arange(round(turn.start * 100), round(turn.end * 100)) for turn in turns]
    assert np.array_equal(np.concatenate(frames), stages.speech)


@pytest.mark.parametrize("speakers", [1, 2, 3])
def test_cluster_count_equals_speaker_count(model, samples, speakers):
    stages = Stages.of([samples], model, speakers)
    assert len({turn.speaker for turn in stages.turns(stages.clustered)}) == speakers


@pytest.mark.parametrize("level", [0, 1e-4, 0.2])
@pytest.mark.parametrize("seconds", [0, 0.005, 0.05, 20])
def test_silence_and_stationary_noise_have_no_turns(model, seconds, level):
    assert diarize([generate_noise(seconds, level)], model, 2) == []


@pytest.mark.parametrize("start", [0.6, 5.1, 10.4, 28.4])
@pytest.mark.parametrize("seconds", [0.5, 2])
def test_speech_within_one_window_is_one_speaker(model, samples, start, seconds):
    turns = diarize([samples[round(start * RATE) : round((start + seconds) * RATE)]], model, 2)
    assert len({turn.speaker for turn in turns}) == 1


def test_leading_noise_is_not_a_speaker(model, samples):
    turns = diarize(
        [generate_noise(90, 0.003), samples + generate_noise(len(samples) / RATE, 0.003)], model, 2
    )
    assert compute_der(t._replace(start=t.start - 90, end=t.end - 90) for t in turns) < 0.1


def test_short_turns_have_lower_confidence(model, samples):
    turns = diarize([samples], model, 2)
    short_confidences = [turn.confidence for turn in turns if turn.duration < 0.3]
    long_confidences = [turn.confidence for turn in turns if turn.duration > 1]
    assert 0 < np.mean(short_confidences) < np.mean(long_confidences) <= 1


@pytest.mark.parametrize("settings", [{"window": 0}, {"overlap": 9}, {"rounds": 0}])
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(UsageError):
        Settings(**settings)


def test_arrays_round_trip(model, arrays):
    serialized = model.to_arrays()
    assert serialized.keys() == arrays.keys()
    assert all(np.array_equal(serialized[name], arrays[name]) for name in arrays)


def test_model_with_a_truncated_array_is_rejected(arrays):
    for name, array in arrays.items():
        with pytest.raises(ValueError, match="must have shape"):
            IvectorModel.from_arrays(arrays | {name: array[:-1]})
