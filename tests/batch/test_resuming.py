import json
import os
import shutil

import numpy as np
import pytest
from batch_helpers import (
    has_warnings,
    invoke_diarize,
    list_visible_files,
    load_samples,
    read_files,
    read_table,
    run_batch,
    write_call,
    write_calls,
    write_turns,
)

import duologue
from duologue import demo
from duologue.batch.api import list_shared_files
from duologue.diarization.methods import DEFAULT_METHOD
from duologue.diarization.model_file import get_shipped_model_path, read_model, write_model
from duologue.formats.rttm import read_rttm


@pytest.fixture
def inputs(tmp_path):
    return write_calls(tmp_path / "in", 2)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def test_only_new_changed_and_incomplete_calls_are_processed(inputs, output, tmp_path):
    assert run_batch(inputs, output) == ["00", "01"]
    written = {path: path.stat().st_ctime_ns for path in output.glob("*.*") if path.is_file()}
    assert run_batch(inputs, output) == []
    assert {path: path.stat().st_ctime_ns for path in written} == written

    write_call(inputs / "02.wav", 2)
    (output / "00.rttm").unlink()
    assert run_batch(inputs, output) == ["00", "02"]

    before = (inputs / "01.wav").stat()
    write_call(inputs / "01.wav", 30)
    os.utime(
        inputs / "01.wav", ns=(before.st_atime_ns, before.st_mtime_ns)
    )  # As `cp -p` leaves it.
    assert run_batch(inputs, output) == ["01"]
    assert run_batch(inputs, tmp_path / "fresh", force=True) == run_batch(
        inputs, output, force=True
    )
    assert read_files(output) == read_files(tmp_path / "fresh")


def test_touched_or_moved_audio_is_up_to_date(inputs, output, tmp_path):
    run_batch(inputs, output)
    os.utime(inputs / "00.wav", (0, 0))
    assert run_batch(inputs, output) == []
    moved = inputs.rename(tmp_path / "archive")
    assert run_batch(moved, output) == []
    assert read_table(output / "calls.csv")[0]["path"] == str(moved / "00.wav")
    assert duologue.diarize_many(moved, output).due == 0


def test_formats_with_audio_paths_follow_a_move(inputs, output, tmp_path):
    run_batch(inputs, output, formats="kaldi")
    moved = inputs.rename(tmp_path / "archive")
    run_batch(moved, output, formats="kaldi")
    assert str(moved / "00.wav") in (output / "00.kaldi" / "wav.scp").read_text()


def test_changed_option_or_model_invalidates_all_calls(inputs, output, tmp_path):
    run_batch(inputs, output)
    assert run_batch(inputs, output, first="customer") == ["00", "01"]
    assert run_batch(inputs, output, first="customer") == []

    model = shutil.copy(get_shipped_model_path("ivector"), tmp_path / "model.npz")
    assert run_batch(inputs, output, model=model) == ["00", "01"]
    write_model(model, "ivector", read_model(model).arrays | {"note": [1]})
    assert run_batch(inputs, output, model=model) == ["00", "01"]


def test_shipped_model_is_part_of_the_fingerprint():
    for method, path in [(None, DEFAULT_METHOD), ("ivector", "ivector")]:
        assert list_shared_files(duologue.Options(method=method)) == [
            str(get_shipped_model_path(path))
        ]


def test_changed_voices_invalidate_all_calls(inputs, output, tmp_path):
    voices = tmp_path / "voices.npz"
    for name, role in [("Ann", "agent"), ("Bo", "customer")]:
        turns = [turn for turn in read_rttm(demo.TURNS)["demo"] if turn.speaker == role]
        own = [load_samples()[int(turn.start * 8000) : int(turn.end * 8000)] for turn in turns]
        duologue.enroll(name, (np.concatenate(own), 8000), role=role, voices=voices)
        assert run_batch(inputs, output, voices=voices) == ["00", "01"]
        assert run_batch(inputs, output, voices=voices) == []


@pytest.mark.filterwarnings("ignore:.*has words for only")
def test_changed_sidecar_invalidates_only_its_call(inputs, output, tmp_path):
    sidecars = {"turns": tmp_path / "turns", "transcript": tmp_path / "words"}
    sidecars["transcript"].mkdir()
    for name in ["00", "01"]:
        write_turns(sidecars["turns"] / f"{name}.rttm")
        (sidecars["transcript"] / f"{name}.ctm").write_text(f"{name} 1 1.0 0.5 hello\n")
    assert run_batch(inputs, output, **sidecars) == ["00", "01"]
    write_turns(sidecars["turns"] / "00.rttm", "customer", "agent")
    assert run_batch(inputs, output, **sidecars) == ["00"]
    (sidecars["transcript"] / "01.ctm").write_text("01 1 6.0 0.5 thanks\n")
    assert run_batch(inputs, output, **sidecars) == ["01"]
    for name, word in [("00", "hello"), ("01", "thanks")]:
        (message,) = json.loads((output / f"{name}.json").read_text())["words"]
        assert (message["word"], message["speaker"]) == (word, "customer")


def test_missing_turns_fail_only_their_job(inputs, output, tmp_path):
    result = invoke_diarize(
        inputs, "--turns", write_turns(tmp_path / "turns" / "01.rttm").parent, "-o", output
    )
    assert result.exit_code == 1
    assert "has no turns for it; add 00.rttm" in result.stderr
    assert [row["recording"] for row in read_table(output / "calls.csv")] == ["01"]


def test_unrequested_formats_are_updated_too(inputs, output):
    run_batch(inputs, output, formats="rttm,json")
    write_call(inputs / "00.wav", 30)
    assert run_batch(inputs, output, formats="json") == ["00"]
    assert run_batch(inputs, output, formats="rttm") == []
    assert (output / "00.rttm").read_text() == duologue.diarize(inputs / "00.wav").render("rttm")
    assert run_batch(inputs, output, formats="rttm,json") == []


def test_calls_csv_has_a_row_per_result_of_any_run(inputs, output, tmp_path):
    run_batch(write_call(tmp_path / "=earlier.wav", 5), output)
    run_batch(inputs, output)
    rows = read_table(output / "calls.csv")
    assert [row["recording"] for row in rows] == ["00", "01", "'=earlier"]
    metrics = json.loads((output / "00.json").read_text())["metrics"]
    assert float(rows[0]["agent_talk_time"]) == metrics["speakers"]["agent"]["talk_time"] > 0

    for path in output.glob("=earlier.*"):
        path.unlink()
    run_batch(inputs, output)
    assert read_table(output / "calls.csv") == rows[:2]


def test_foreign_file_is_kept_unless_forced(inputs, output):
    user_content = write_turns(output / "00.rttm").read_text()
    for _ in range(2):
        result = invoke_diarize(inputs, "-o", output)
        assert result.exit_code == 1
        assert f"{output / '00.rttm'}: duologue did not write this file" in result.stderr
        assert (output / "00.rttm").read_text() == user_content
    assert list_visible_files(output) == [
        "00.rttm",
        "01.json",
        "01.rttm",
        "calls.csv",
        "failures.csv",
    ]
    assert invoke_diarize(inputs, "-o", output, "--force").exit_code == 0
    assert (output / "00.rttm").read_text() != user_content


def test_correction_is_kept_unless_discarded(inputs, output):
    run_batch(inputs, output)
    corrected = write_turns(output / "00.rttm", "customer", "agent").read_text()
    assert not has_warnings(
        invoke_diarize(inputs, "-o", output, "--format", "rttm,json,csv").stderr
    )
    for option in ["customer", "none"]:
        result = invoke_diarize(inputs, "-o", output, "--first", option)
        assert result.exit_code == 0
        assert json.loads((output / "00.json").read_text())["turns"][0]["speaker"] == "customer"
        assert (output / "00.rttm").read_text() == corrected
    assert invoke_diarize(inputs, "-o", output, "--force").exit_code == 0
    assert (output / "00.rttm").read_text() == corrected
    assert invoke_diarize(inputs, "-o", output, "--discard-corrections").exit_code == 0
    assert (output / "00.rttm").read_text() != corrected


def test_turns_option_accepts_the_output_directory(inputs, output):
    run_batch(inputs, output)
    run_batch(inputs, output, turns=output)
    corrected = write_turns(output / "00.rttm", "customer", "agent").read_text() + "\n"
    (output / "00.rttm").write_text(corrected)
    assert run_batch(inputs, output, turns=output) == ["00"]
    assert json.loads((output / "00.json").read_text())["turns"][0]["speaker"] == "customer"
    assert run_batch(inputs, output, turns=output) == []
    run_batch(inputs, output, turns=output, force=True)
    assert (output / "00.rttm").read_text() == corrected


def test_input_is_never_overwritten(inputs, output):
    output.mkdir()
    words = json.dumps({"segments": [{"start": 1, "end": 2, "text": " Hello"}]})
    (output / "00.json").write_text(words)
    result = invoke_diarize(inputs / "00.wav", "--transcript", output, "-o", output, "--force")
    assert result.exit_code == 1
    assert (output / "00.json").read_text() == words

    (output / "calls.csv").write_text(listed := f"path\n{inputs / '01.wav'}\n")
    result = invoke_diarize("--calls", output / "calls.csv", "-o", output, "--force")
    assert result.exit_code == 1
    assert (output / "calls.csv").read_text() == listed
    assert (output / "01.rttm").exists()


def test_an_edited_calls_csv_is_kept(inputs, output):
    run_batch(inputs / "00.wav", output)
    (output / "calls.csv").write_text("my notes")
    assert "calls.csv: was edited" in invoke_diarize(inputs, "-o", output).stderr
    assert (output / "calls.csv").read_text() == "my notes"


def test_other_audio_with_a_stored_name_is_rejected(inputs, output, tmp_path):
    run_batch(inputs, output)
    before = (output / "00.json").read_bytes()
    result = invoke_diarize(write_call(tmp_path / "tuesday" / "00.wav", 30), "-o", output)
    assert result.exit_code == 1
    assert str(inputs / "00.wav") in result.stderr
    assert (output / "00.json").read_bytes() == before


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1}', b"\xff"])
def test_damaged_records_are_rebuilt(inputs, output, damage):
    run_batch(inputs, output)
    expected = read_files(output)
    for receipt in output.glob(".duologue/*.receipt"):
        receipt.write_bytes(damage)
    assert run_batch(inputs, output) == ["00", "01"]
    assert read_files(output) == expected


def test_directory_of_a_later_format_is_not_modified(inputs, output):
    run_batch(inputs, output)
    for receipt in output.glob(".duologue/*.receipt"):
        receipt.write_text('{"format": 3}')
    before = read_files(output)
    result = invoke_diarize(inputs, "-o", output, "--first", "none")
    assert (result.exit_code, read_files(output)) == (1, before)
    assert "upgrade" in result.stderr
