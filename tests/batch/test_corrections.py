"""Corrections persist, and every other file follows them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from batch_helpers import invoke_diarize, read_files, read_table, run_batch, write_call, write_turns

import duologue
from duologue import demo
from duologue.batch.call_outputs import VersionConflictError, read_call, save_correction
from duologue.batch.output_directory import OutputDirectory
from duologue.batch.summary_tables import write_summary_tables

pytestmark = pytest.mark.filterwarnings("ignore:.*check that it is the transcript")

RELEASE_OUTPUT = Path(__file__).parents[1] / "data" / "release-0.1.0" / "output_directory"
WORDS = "a 1 1.0 0.5 hello\na 1 6.0 0.5 thanks\n"


@pytest.fixture
def inputs(tmp_path):
    return write_call(tmp_path / "in" / "a.wav").parent


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def transcript(tmp_path):
    (path := tmp_path / "a.ctm").write_text(WORDS)
    return path


def swap_roles(path):
    text = path.read_text().replace(" agent ", " ? ").replace(" customer ", " agent ")
    path.write_text(text.replace(" ? ", " customer "))


def read_json(path):
    return json.loads(path.read_text())


def list_roles(path):
    return [(speaker["id"], speaker["role"]) for speaker in read_json(path)["speakers"]]


def edit_json(path, edit):
    edit(document := read_json(path))
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("import_options", [{}, {"turns": "output"}])
def test_rttm_correction_outlasts_later_runs(inputs, output, transcript, import_options):
    run_batch(inputs, output, transcript=transcript, formats="rttm,json,txt")
    (before,) = read_table(output / "calls.csv")
    swap_roles(output / "a.rttm")
    run_batch(inputs, output, transcript=transcript, **dict.fromkeys(import_options, output))
    assert [word["speaker"] for word in read_json(output / "a.json")["words"]] == [
        "customer",
        "agent",
    ]
    assert (output / "a.txt").read_text().lower().count("customer: hello") == 1
    write_call(inputs / "b.wav", 5)
    for options in [{}, {"speakers": 1}, {"first": "none"}, {"force": True}]:
        run_batch(inputs, output, **options)
        assert list_roles(output / "a.json") == [("customer", "customer"), ("agent", "agent")]
        assert (
            read_table(output / "calls.csv")[0]["agent_talk_time"] == before["customer_talk_time"]
        )
    run_batch(inputs, output, discard_corrections=True)
    assert read_table(output / "calls.csv")[0]["agent_talk_time"] == before["agent_talk_time"]


def test_unedited_turns_keep_the_whole_result(inputs, output):
    def add_music(document):
        document["sounds"] = [{"start": 0.0, "end": 0.4, "kind": "music"}]

    run_batch(inputs, output, speakers=3)
    for edit in (lambda document: None, add_music):
        edit_json(output / "a.json", edit)
        run_batch(inputs, output, speakers=3)
        before = read_json(output / "a.json") | {"provenance": None}
        run_batch(inputs, output, turns=output)
        assert read_json(output / "a.json") | {"provenance": None} == before


def test_renamed_speaker_keeps_role_and_confidences(inputs, output):
    run_batch(inputs, output)
    confidences = [turn["confidence"] for turn in read_json(output / "a.json")["turns"]]
    (output / "a.rttm").write_text((output / "a.rttm").read_text().replace(" agent ", " 1042 "))
    for options in [{}, {"turns": output}, {"force": True}]:
        run_batch(inputs, output, **options)
        assert list_roles(output / "a.json") == [("1042", "agent"), ("customer", "customer")]
        assert [turn["confidence"] for turn in read_json(output / "a.json")["turns"]] == confidences


def test_json_correction_reaches_the_other_files(inputs, output, transcript):
    def edit(document):
        document["speakers"][0]["role"], document["speakers"][1]["role"] = "customer", "agent"
        document["words"][0]["word"] = "hallo"

    run_batch(inputs, output, transcript=transcript, formats="rttm,json,ctm")
    edit_json(output / "a.json", edit)
    for options in [{"transcript": transcript}, {"transcript": transcript, "force": True}, {}]:
        run_batch(inputs, output, **options)
        assert (output / "a.rttm").read_text().split()[7] == "customer"
        assert "hallo" in (output / "a.ctm").read_text()


def test_turns_file_that_changes_a_stored_result_is_a_correction(inputs, output, tmp_path):
    run_batch(inputs, output)
    for first, second in [("customer", "agent"), ("Ann", "customer")]:
        turns = write_turns(tmp_path / "a.rttm", first, second)
        run_batch(inputs, output, turns=turns)
        run_batch(inputs, output)
        assert (output / "a.rttm").read_text().split()[7::10] == [first, second]


def test_edit_is_imported_by_a_run_on_other_inputs(inputs, output, tmp_path):
    run_batch(inputs, output)
    swap_roles(output / "a.rttm")
    shutil.rmtree(inputs)
    run_batch(write_call(tmp_path / "b.wav"), output)
    assert read_json(output / "a.json")["turns"][0]["speaker"] == "customer"


@pytest.mark.parametrize(
    "line", ["SPEAKER a 1 what\n", "SPEAKER a 1 500 1 <NA> <NA> x <NA> <NA>\n"]
)
def test_invalid_edit_fails_its_call_and_is_kept(inputs, output, line):
    run_batch(inputs, output)
    (output / "a.rttm").write_text(text := (output / "a.rttm").read_text() + line)
    for arguments in [(), ("--force",)]:
        result = invoke_diarize(inputs, "-o", output, *arguments)
        assert (result.exit_code, result.stderr.count(str(output / "a.rttm"))) == (1, 1)
        assert (output / "a.rttm").read_text() == text


def test_conflicting_edits_are_both_kept(inputs, output):
    run_batch(inputs, output)
    swap_roles(output / "a.rttm")
    edit_json(output / "a.json", lambda document: document["turns"].pop())
    expected = [(output / name).read_bytes() for name in ("a.rttm", "a.json")]
    assert "other edits" in invoke_diarize(inputs, "-o", output).stderr
    assert [(output / name).read_bytes() for name in ("a.rttm", "a.json")] == expected
    (output / "a.rttm").unlink()
    assert run_batch(inputs, output) == ["a"]


def test_edited_subtitles_are_kept_unless_discarded(inputs, output):
    run_batch(inputs, output, formats="srt")
    (output / "a.srt").write_text("my subtitles")
    result = invoke_diarize(inputs, "-o", output, "--first", "customer", "--force")
    assert (result.exit_code, (output / "a.srt").read_text()) == (0, "my subtitles")
    assert "a.srt: was edited" in result.stderr
    run_batch(inputs, output, discard_corrections=True)
    assert "-->" in (output / "a.srt").read_text()


def test_correction_is_recovered_without_the_records(inputs, output):
    run_batch(inputs, output)
    swap_roles(output / "a.rttm")
    run_batch(inputs, output)
    expected = read_files(output)
    shutil.rmtree(output / ".duologue")
    run_batch(inputs, output)
    assert read_files(output) == expected


def test_save_correction_checks_the_version(inputs, output):
    run_batch(inputs, output, formats="rttm")
    directory = OutputDirectory(output)
    ((key, signature),) = directory.scan_records()
    call, version = read_call(directory, key)
    corrected = replace(call, turns=call.turns[:1], agent_name="Ann")
    new_version = save_correction(directory, key, corrected, expected_version=version)
    assert dict(directory.scan_records())[key] != signature
    assert write_summary_tables(directory) == []
    assert read_table(output / "calls.csv")[0]["agent_name"] == "Ann"
    assert len((output / "a.rttm").read_text().splitlines()) == 1
    with pytest.raises(VersionConflictError):
        save_correction(directory, key, call, expected_version=version)
    write_turns(output / "a.rttm")
    with pytest.raises(VersionConflictError):
        save_correction(directory, key, call, expected_version=new_version)


@pytest.mark.parametrize("has_json", [True, False])
def test_correction_in_a_release_directory_outlasts_the_upgrade(tmp_path, has_json):
    output = shutil.copytree(RELEASE_OUTPUT, tmp_path / "out")
    swap_roles(output / "first.rttm")
    corrected = (output / "first.rttm").read_text()
    if not has_json:
        (output / "first.json").unlink()
    directory = OutputDirectory(output)
    calls = {
        call.recording: call
        for call, _ in (read_call(directory, key) for key in directory.list_keys())
    }
    assert [calls[name].turns[0].speaker for name in ("first", "second")] == ["customer", "agent"]
    audio = shutil.copy(demo.AUDIO, tmp_path / "first.opus")
    for force in (False, True):
        assert run_batch(audio, output, force=force) == ["first"]
        assert (output / "first.rttm").read_text() == corrected
        assert duologue.Call.read(output / "first.json").render("rttm") == corrected
    assert read_table(output / "calls.csv")[1]["queue"] == "sales"
