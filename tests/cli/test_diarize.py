import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from batch_helpers import (
    invoke_diarize,
    list_messages,
    list_visible_files,
    read_files,
    read_table,
    run_diarize,
    start_diarize,
    write_call,
    write_calls,
    write_turns,
)

import duologue
from duologue.formats.catalog import SUFFIXES, WORD_FORMATS


@pytest.fixture
def call(tmp_path):
    return write_call(tmp_path / "in" / "a.wav")


def test_prints_the_timeline_or_the_requested_format(call):
    expected = duologue.diarize(call)
    assert {turn.speaker for turn in expected.turns} >= {"agent"}
    for arguments, format in [((), "timeline"), (("--format", "RTTM"), "rttm")]:
        result = invoke_diarize(call, *arguments)
        assert (result.exit_code, result.stdout, result.stderr) == (0, expected.render(format), "")
    assert list_visible_files(call.parents[1]) == ["in/a.wav"]


def test_outputs_and_ids_mirror_the_input_directory(tmp_path):
    for name in ["in/mon/001.wav", "in/tue/001.WAV", "in/two words.wav", "lone/x.y.wav"]:
        write_call(tmp_path / name)
    (tmp_path / "in" / "notes.txt").write_text("not audio")
    (tmp_path / "in" / "._resource.wav").write_text("what macOS leaves")
    output = tmp_path / "out"
    result = invoke_diarize(tmp_path / "in", tmp_path / "lone/x.y.wav", "-o", output)
    assert (result.exit_code, result.stdout) == (0, "")
    names = ["mon/001", "tue/001", "two words", "x.y"]
    assert list_visible_files(output) == [
        "calls.csv",
        *(n + s for n in names for s in (".json", ".rttm")),
    ]
    assert [row["recording"] for row in read_table(output / "calls.csv")] == names
    for name in names:
        assert json.loads((output / f"{name}.json").read_text())["recording"] == name
        assert (output / f"{name}.rttm").read_text().split()[1] == name.replace(" ", "_")


def test_each_format_matches_the_python_api(call, tmp_path):
    formats = [name for name in SUFFIXES if name not in WORD_FORMATS]
    assert (
        invoke_diarize(call, "-o", tmp_path / "out", "--format", ",".join(formats)).exit_code == 0
    )
    expected = duologue.diarize(call)
    for name in formats:
        for suffix, text in expected.render_files(name).items():
            assert (tmp_path / "out" / f"a{suffix}").read_bytes() == text.encode()


def test_standard_input(call, tmp_path):
    expected = duologue.diarize(call, recording="stdin").render("rttm")
    with call.open("rb") as piped:
        assert run_diarize("-", "--format", "rttm", stdin=piped).stdout == expected
    output = tmp_path / "out"
    assert invoke_diarize("-", "-o", output, input=call.read_bytes()).exit_code == 0
    other = invoke_diarize("-", "-o", output, input=write_call(tmp_path / "b.wav", 20).read_bytes())
    assert other.exit_code == 1
    assert (output / "stdin.rttm").read_text() == expected


def test_invalid_files_are_reported_once_and_others_processed(tmp_path):
    inputs, output = write_calls(tmp_path / "in", 2), tmp_path / "out"
    (inputs / "00-text.wav").write_text("no audio here, only words")
    (inputs / "empty.wav").touch()
    result = invoke_diarize(inputs, tmp_path / "missing.wav", "-o", output)
    assert result.exit_code == 1
    bad = [str(inputs / "00-text.wav"), str(inputs / "empty.wav"), str(tmp_path / "missing.wav")]
    for path in bad:
        assert sum(path in line for line in list_messages(result.stderr)) == 1
    assert list_messages(result.stderr)[-1] == "duologue: 2 done (0.01 h), 0 up to date, 3 failed"
    assert [row["path"] for row in read_table(output / "failures.csv")] == bad
    results = ["00.json", "00.rttm", "01.json", "01.rttm", "calls.csv"]
    assert list_visible_files(output) == [*results, "failures.csv"]

    for path in bad[:2]:
        Path(path).unlink()
    assert invoke_diarize(inputs, "-o", output).exit_code == 0
    assert list_visible_files(output) == results


def test_directory_without_audio_is_an_error(tmp_path):
    result = invoke_diarize(tmp_path)
    assert result.exit_code == 1
    assert "holds no audio files" in result.stderr


def test_damaged_model_is_reported_once(tmp_path):
    (model := tmp_path / "model.npz").write_text("rubbish")
    result = invoke_diarize(
        write_calls(tmp_path / "in", 3), "--model", model, "-o", tmp_path / "out"
    )
    assert result.exit_code == 1
    assert [str(model) in line for line in list_messages(result.stderr)] == [True]


@pytest.mark.parametrize(
    "arguments",
    [
        ["--format", "pdf"],
        ["--format", "rttm,json"],
        ["--format", "kaldi"],
        ["--format", "ctm", "-o", "out"],
        ["--format", "textgrid", "other.wav"],
        ["--speakers", "2", "--max-speakers", "3"],
        ["--jobs", "0"],
        ["--raw", "what"],
        ["--scheduler", "tcp://127.0.0.1:1"],  # with --jobs
        ["--transcript", "words.srt", "other.wav"],
        ["-o", ""],
    ],
)
def test_usage_error_is_one_line_and_writes_nothing(call, arguments, monkeypatch):
    monkeypatch.chdir(call.parent)
    (call.parent / "words.srt").touch()
    result = invoke_diarize(call, *arguments)
    assert (result.exit_code, result.stdout, len(list_messages(result.stderr))) == (2, "", 1)
    assert not (call.parent / "out").exists()


def test_missing_input_is_a_usage_error():
    assert invoke_diarize().exit_code == 2


def test_results_do_not_depend_on_jobs(tmp_path):
    inputs = write_calls(tmp_path / "in", 5)
    write_call(inputs / "00.wav", seconds=60)  # It ends last, and must still be printed first.
    assert invoke_diarize(inputs, "-o", tmp_path / "one").exit_code == 0
    assert invoke_diarize(inputs, "-o", tmp_path / "two", "--jobs", 2).exit_code == 0
    assert read_files(tmp_path / "one") == read_files(tmp_path / "two")
    printed = invoke_diarize(inputs, "--format", "rttm", "--jobs", 2).stdout
    assert printed == "".join(path.read_text() for path in sorted(tmp_path.glob("one/*.rttm")))


def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    inputs, env = write_calls(tmp_path / "in", 3), {"TERM": "xterm", "COLUMNS": "100"}
    with start_diarize(
        inputs, "-o", tmp_path / "out", "--jobs", 1, stderr=terminal, env=env
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as reader:
            while chunk := reader.read(4096):  # Linux ends a terminal with an error.
                shown += chunk
    assert process.returncode == 0
    for part in [b"3/3", b"h of audio", b"x real time", b"left", b"3 done"]:
        assert part in shown


def test_loads_only_what_the_run_needs(call, tmp_path):
    def list_loaded_modules():
        script = (
            "import sys; from duologue.cli.main import cli; cli(standalone_mode=False); "
            "print(*sys.modules)"
        )
        turns = tmp_path / "a.rttm"
        arguments = ["diarize", call, "--turns", turns, "-o", tmp_path / "out"]
        modules = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
        return set(modules.split()) & {"numpy", "rich", "fsspec", "loky"}

    write_turns(tmp_path / "a.rttm")
    assert list_loaded_modules() == {"numpy"}
    assert list_loaded_modules() == set()
