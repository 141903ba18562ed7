import numpy as np
import pytest
from click.testing import CliRunner
from synthetic_speech import TURNS, compute_der, diarize, load_demo_samples, write_corpus

from duologue import demo
from duologue.cli.main import cli
from duologue.diarization.methods import load_model
from duologue.diarization.model_file import write_model


@pytest.fixture
def run_train(training, tmp_path):
    training("bayes")

    def run(manifest, *options):
        arguments = ["train", manifest, "-o", tmp_path / "model.npz", *options]
        return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)

    return run


def test_briefly_trained_model_diarizes_its_training_speakers(run_train, tmp_path):
    rows = [f"{demo.AUDIO},{turn.start},{turn.end},{turn.speaker}\n" for turn in TURNS]
    (calls := tmp_path / "calls.csv").write_text("file,start,end,speaker\n" + "".join(rows))
    options = ["--steps=100", "--calls=20", "--batch-size=24", "--labeled-calls", calls]
    result = run_train(write_corpus(tmp_path), *options)
    assert (result.exit_code, result.stdout) == (0, "")
    assert "EER" in result.stderr
    assert not list(tmp_path.glob("*.checkpoints"))
    call = diarize(load_demo_samples(), model=tmp_path / "model.npz", speakers=2)
    assert compute_der(TURNS, call) < 0.15


@pytest.mark.parametrize(
    ("options", "has_identifier"), [(["--steps=0"], False), (["--steps=2", "--identifier"], True)]
)
def test_training_continues_from_an_initial_model(
    run_train, tmp_path, demo_fbank, options, has_identifier
):
    initial = load_model().weights
    write_model(tmp_path / "initial.npz", "bayes", initial.to_arrays())
    options = [*options, "--initial-model", tmp_path / "initial.npz", "--vad-steps=10"]
    result = run_train(write_corpus(tmp_path), *options, "--calls=10", "--batch-size=8")
    assert result.exit_code == 0, result.stderr
    model = load_model("bayes", tmp_path / "model.npz").weights
    assert (model.identifier is not None) == has_identifier
    names = ["activity_model"] if has_identifier else ["activity_model", "embedder"]
    for name in names:
        outputs = [
            getattr(weights, name).run(demo_fbank.__getitem__, len(demo_fbank)).ravel()
            for weights in (initial, model)
        ]
        assert np.corrcoef(outputs)[0, 1] > 0.8


def test_too_few_speakers_and_options_of_the_other_method_are_refused(run_train, tmp_path):
    manifest = write_corpus(tmp_path, [1.0])
    result = run_train(manifest)
    assert (result.exit_code, "too few speakers" in result.stderr) == (1, True)
    for options in (
        ["--steps=10", "--rank=5"],
        ["--method=bayes", "--rank=5"],
        ["--batch-size=9"],
        ["--steps=0"],
    ):
        assert run_train(manifest, *options).exit_code == 2
    assert not (tmp_path / "model.npz").exists()


def test_unreadable_audio_is_named_before_any_training(run_train, tmp_path):
    manifest = write_corpus(tmp_path)
    (tmp_path / "agent-0.9.wav").write_text("not audio")
    result = run_train(manifest)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith(f"duologue: error: {tmp_path}/agent-0.9.wav: ")
    assert "training loss" not in result.stderr
