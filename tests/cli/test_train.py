import json

import pytest
from click.testing import CliRunner

import duologue
from duologue import demo
from duologue.audio import open_audio
from duologue.audio.encoder import write_audio
from duologue.cli.main import cli

SMALL = ["--method", "ivector", "--components", "16", "--rank", "6", "--rounds", "3"]


@pytest.fixture
def rows():
    """The demo call's sentences as (start, end, speaker)."""
    segments = json.loads(demo.WORDS.read_text())["segments"]
    return [(part["start"], part["end"], part["words"][0]["speaker"]) for part in segments]


def write_manifest(path, rows, audio=demo.AUDIO):
    lines = [f"{audio}\t{start}\t{end}\t{speaker}\n" for start, end, speaker in rows]
    path.write_text("file\tstart\tend\tspeaker\n" + "".join(lines))
    return path


def train(manifest, output, *options):
    return CliRunner().invoke(cli, ["train", str(manifest), "-o", str(output), *SMALL, *options])


def test_a_trained_model_diarizes_the_voices_it_heard(tmp_path, rows):
    model = tmp_path / "new" / "model.npz"
    result = train(write_manifest(tmp_path / "list.tsv", rows), model)
    assert (result.exit_code, result.stdout) == (0, "")
    assert "round 3 of 3" in result.stderr
    call = duologue.diarize(demo.AUDIO, model=model, speakers=2)
    assert duologue.score_turns(demo.TURNS, call).der < 0.15


def test_the_seed_decides_the_model_whichever_form_the_list_has(tmp_path, rows):
    table, kaldi = write_manifest(tmp_path / "list.tsv", rows), tmp_path / "kaldi"
    kaldi.mkdir()
    (kaldi / "wav.scp").write_text(f"call {demo.AUDIO}\n")
    (kaldi / "segments").write_text("".join(f"u{a} call {a} {b}\n" for a, b, _ in rows))
    (kaldi / "utt2spk").write_text("".join(f"u{a} {speaker}\n" for a, _, speaker in rows))
    models = []
    for manifest, seed in [(table, "1"), (kaldi, "1"), (table, "2")]:
        train(manifest, tmp_path / "model.npz", "--seed", seed)
        models.append((tmp_path / "model.npz").read_bytes())
    assert models[0] == models[1] != models[2]


@pytest.mark.parametrize("fault", ["one speaker", "silence", "too many components"])
def test_too_little_speech_is_one_line_and_no_file(tmp_path, rows, fault):
    audio, options = demo.AUDIO, []
    if fault == "one speaker":
        rows = [row for row in rows if row[2] == "agent"]
    elif fault == "silence":
        audio = tmp_path / "silence.wav"
        write_audio(audio, 0 * open_audio(demo.AUDIO).read(), 8000)
    else:
        rows, options = rows[:4], ["--components", "4096"]
    manifest = write_manifest(tmp_path / "list.tsv", rows, audio)
    result = train(manifest, tmp_path / "model.npz", *options)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith(f"duologue: error: {manifest}: ")
    assert not (tmp_path / "model.npz").exists()


@pytest.mark.parametrize("output", ["list.tsv", "list.tsv/model.npz"])
def test_an_unusable_output_is_refused_before_training(tmp_path, rows, output):
    manifest = write_manifest(tmp_path / "list.tsv", rows)
    before = manifest.read_text()
    assert train(manifest, tmp_path / output).exit_code == 2
    assert manifest.read_text() == before
