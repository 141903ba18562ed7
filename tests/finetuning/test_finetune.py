import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from synthetic_speech import RATE, build_conversation, get_speaker_samples

import duologue
from duologue import demo
from duologue.audio.encoder import write_audio
from duologue.cli.main import cli
from duologue.diarization.methods import load_model
from duologue.diarization.model_file import get_shipped_model_path, write_model
from duologue.diarization.neural.channel_features import extract_features
from duologue.diarization.neural.embedding import compute_voiceprint
from duologue.features.vectors import normalize_length
from duologue.simulation.channel import HARD_CHANNEL

pytestmark = pytest.mark.filterwarnings("ignore::duologue.DuologueWarning")


def build_prompt():
    """Reversed speech, which the shipped VAD takes for speech."""
    return get_speaker_samples("third")[: 6 * RATE][::-1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Twelve two-channel calls that end with a prompt."""
    directory, prompt = tmp_path_factory.mktemp("site"), build_prompt()
    write_audio(directory / "prompt.wav", prompt, RATE)
    for index in range(12):
        tracks, _ = build_conversation(["agent", "customer"] * 5, seconds=2.4 + index / 20)
        hold = np.pad(prompt[:, None], [(2 * RATE, 0), (0, 1)])
        samples = np.concatenate([np.stack(list(tracks.values()), axis=1), hold])
        write_audio(directory / f"calls/{index:02}.wav", samples, RATE)
    return directory


@pytest.fixture(scope="module")
def adaptation(library):
    library("onnx")
    library("torch")
    return library("duologue.finetuning.adaptation")


@pytest.fixture(scope="module")
def report(site, adaptation):
    return duologue.finetune(site / "calls", site / "site.npz", music=site / "prompt.wav")


def run_command(*arguments):
    return CliRunner().invoke(cli, ["finetune", *map(str, arguments)])


def test_model_is_significantly_better_on_held_out_calls(report):
    evaluation = report.evaluation
    assert sorted(evaluation.recordings + report.training_recordings) == [
        f"{n:02}" for n in range(12)
    ]
    assert evaluation.after.turns.der < evaluation.before.turns.der / 2
    assert evaluation.comparison.pairs[0].significant
    assert "The new model is better than the old model" in str(report)


def test_model_still_diarizes_files_and_streams(report):
    diarizer = duologue.Diarizer(model=report.model_path)
    before, after = (
        duologue.score_turns(demo.TURNS, d.diarize(demo.AUDIO)).der for d in (duologue, diarizer)
    )
    assert after < before + 0.02
    tracks, turns = build_conversation(["agent", "customer"] * 3)
    with diarizer.open_stream() as stream:
        events = list(stream.feed(sum(tracks.values())))
        assert duologue.score_turns(turns, stream.finish()).der < 0.15
    assert len({event.speaker for event in events if event.type == "segment"}) == 2


def test_voiceprints_and_enrolled_voices_carry_over(report, tmp_path):
    old, new = (load_model("bayes", path).weights for path in (None, report.model_path))
    (features,), _ = extract_features([get_speaker_samples("agent")[:, None]], old.config.features)
    fbank = features.select_speech(np.ones(features.frame_count, bool)).compute_log_fbank(
        slice(0, 700)
    )
    assert compute_voiceprint(fbank, old) @ compute_voiceprint(fbank, new) > 0.99
    duologue.enroll("ana", (get_speaker_samples("agent"), RATE), voices=tmp_path / "team.npz")
    call = duologue.diarize(demo.AUDIO, model=report.model_path, voices=tmp_path / "team.npz")
    assert [speaker.id for speaker in call.speakers] == ["ana", "customer"]


def test_model_file_gains_only_the_initial_embedder_and_the_threshold_shifts(report):
    with np.load(get_shipped_model_path("bayes")) as old, np.load(report.model_path) as new:
        assert set(new) - set(old) <= {"identifier", "count_threshold_shifts"}
        assert new["count_threshold_shifts"].shape == (2,)
        assert new["embedder"].size == pytest.approx(old["embedder"].size, rel=0.01)
        assert all((new[name] == old[name]).all() for name in old if "identification" in name)


def test_one_agent_on_two_calls_is_not_two_people(adaptation, library):
    module = library("duologue.finetuning.embedder_adaptation")
    speakers = [module.CallSpeaker(call, channel, None) for call in (0, 1) for channel in (0, 1)]
    # The agent, a customer who sounds the same, the agent again, and another customer.
    centers = np.array([[1, 0], [1, 0], [1, 0], [0, 1]], np.float32)
    is_distinct = module.find_distinct_speakers(speakers, centers)
    assert is_distinct[0].tolist() == [False, True, False, True]


def test_attenuating_the_mean_direction_separates_voices_on_one_line(adaptation, library):
    module, torch = library("duologue.finetuning.embedder_adaptation"), library("torch")
    model, fbanks = load_model("bayes").weights, []
    for name in "agent", "customer", "third":
        samples = HARD_CHANNEL.apply(get_speaker_samples(name), np.random.default_rng(0))
        (features,), _ = extract_features([samples[:, None]], model.config.features)
        features = features.select_speech(np.ones(features.frame_count, bool))
        fbanks.append(features.compute_log_fbank(slice(0, 400)))
    embedder = adaptation.import_embedder(model.arrays["embedder"])

    def compute_similarities():
        sums = embedder(torch.tensor(np.stack(fbanks))).sum(dim=1).detach().numpy()
        return (normalize_length(sums) @ normalize_length(sums).T)[np.triu_indices(3, 1)]

    before = compute_similarities()
    module.attenuate_mean_direction(embedder, [module.CallSpeaker(0, None, f) for f in fbanks])
    assert (compute_similarities() < before - 0.1).all()


def test_worse_model_is_reported_and_not_written(site, adaptation, monkeypatch, tmp_path):
    def disable_vad(model, *arguments, **keywords):
        vad = replace(model.config.vad, speech_threshold=1.0)
        return replace(model, config=replace(model.config, vad=vad))

    monkeypatch.setattr(adaptation, "adapt_model", disable_vad)
    (output := tmp_path / "site.npz").write_bytes(b"earlier model")
    result = run_command(site / "calls", "-o", output)
    assert result.exit_code == 1
    assert "The old model is better than the new model" in result.stdout
    assert "not written, because the new model is worse" in result.stderr
    assert output.read_bytes() == b"earlier model"


def test_interruption_leaves_the_existing_model(site, adaptation, monkeypatch, tmp_path):
    def interrupt(file, **arrays):
        file.write(b"partial")
        raise KeyboardInterrupt

    def write_partially(path, *arguments):
        if path == output:
            monkeypatch.setattr(np, "savez", interrupt)
        write_model(path, *arguments)

    monkeypatch.setattr(adaptation, "adapt_model", lambda model, *_, **__: model)
    monkeypatch.setattr("duologue.finetuning.api.write_model", write_partially)
    (output := tmp_path / "site.npz").write_bytes(b"earlier model")
    with pytest.raises(KeyboardInterrupt):
        duologue.finetune(site / "calls", output)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier model"]


def test_too_little_speech_is_refused_with_the_required_amount(site, adaptation, tmp_path):
    result = run_command(
        site / "calls/00.wav", tmp_path / "absent.wav", "-o", tmp_path / "site.npz"
    )
    assert result.exit_code == 1
    assert "absent.wav" in result.stderr
    assert "needs 4 minutes and 6 calls" in result.stderr
    assert not list(tmp_path.iterdir())


def test_missing_extra_names_what_to_install(site, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "duologue.finetuning.adaptation", raising=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    result = run_command(site / "calls", "-o", tmp_path / "site.npz")
    assert result.exit_code == 1
    assert "install '.[train]'" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"transcribe": True}, "does not apply"),
        ({"steps": 0}, "steps"),
        ({"turns": "absent"}, "no such"),
    ],
)
def test_invalid_options_are_refused(site, options, expected_text):
    with pytest.raises(duologue.DuologueError, match=expected_text):
        duologue.finetune(site / "calls", site / "other.npz", **options)


def test_output_must_not_replace_a_recording(site):
    result = run_command(site / "calls", "-o", site / "calls/00.wav")
    assert result.exit_code == 2
