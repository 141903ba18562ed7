"""The page as a file, without a browser."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_formats import synthesize_voice
from click.testing import CliRunner

import duologue
from duologue import Call, Speaker, Turn, Word, demo
from duologue.audio import Recording
from duologue.cli.main import cli
from duologue.formats.rttm import format_rttm

TURNS = (Turn(1, 4, "agent"), Turn(5, 9, "customer"))
SPEAKERS = (Speaker("agent", "agent", "channel"), Speaker("customer", "customer", "channel"))


def read_script(name, path="page.html"):
    match = re.search(f'<script id="{name}"[^>]*>(.*?)</script>', Path(path).read_text("utf-8"))
    return match and match[1]


def read_results():
    return json.loads(read_script("content"))["results"]


@pytest.fixture
def run_view(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", synthesize_voice(10), 8000)
    call = Call(
        "call", 10, TURNS, SPEAKERS, words=(Word(1, 2, "你", "agent"), Word(2, 3, "好", "agent"))
    )
    call.write("call.json")
    call.write("call.rttm")
    return lambda line: CliRunner().invoke(cli, ["view", "-o", "page.html", *line.split()])


def test_embedded_mp3_is_aligned_and_small(run_view):
    assert run_view("call.wav call.rttm").exit_code == 0
    mp3 = base64.b64decode(read_script("mp3"))
    samples, rate = soundfile.read(io.BytesIO(mp3))
    assert (rate, len(samples)) == (8000, 80000)
    assert np.corrcoef(samples, synthesize_voice(10))[0, 1] > 0.98
    assert len(read_script("mp3")) * 30 < 1.5e6


def test_no_audio_omits_mp3_and_page_contains_no_path(run_view, tmp_path):
    line = f"{tmp_path}/call.wav {tmp_path}/call.rttm --transcript {tmp_path}/call.json --no-audio"
    assert run_view(line).exit_code == 0
    assert read_script("mp3") is None
    assert len(base64.b64decode(json.loads(read_script("content"))["peaks"])) == 1000
    assert tmp_path.name not in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("options", ["", "--hold-seconds 5"])
def test_stored_result_keeps_its_words(run_view, options):
    assert run_view(f"call.wav call.json {options}").exit_code == 0
    (result,) = read_results()
    words = [(word["start"], word["word"]) for word in result["document"]["words"]]
    assert (words, result["spaces"], result["wordTurns"]) == ([(1, "你"), (2, "好")], "10", [0, 0])


def test_der_matches_score_turns_and_labels_are_distinct(run_view):
    Path("other").mkdir()
    turns = [Turn(0, 2, "A"), Turn(2.1, 6, "A"), Turn(6, 8, "B")]
    Path("other/call.rttm").write_text(format_rttm("call", turns))
    for line in (
        "call.wav other/call.rttm call.rttm",
        "call.wav call.rttm --reference other/call.rttm",
    ):
        assert run_view(line).exit_code == 0
        reference, result = read_results()
        assert (reference["label"], result["label"]) == ("other/call.rttm", "call.rttm")
        der = duologue.score_turns("other/call.rttm", "call.rttm").der
        assert result["score"]["figures"][-1] == f"{der:.1%}"
        assert result["score"]["mapping"] == [0, 1]


def test_empty_result_can_be_compared(run_view):
    Path("none.rttm").touch()
    assert run_view("call.wav call.rttm none.rttm").exit_code == 0
    assert read_results()[1]["score"] == {
        "figures": ["100.0%", "0.0%", "0.0%", "100.0%"],
        "mapping": [None, None],
    }
    assert run_view("call.wav none.rttm call.rttm").exit_code == 0


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        (f"{demo.AUDIO} call.json", 1, "pass the result of this recording"),
        ("call.wav missing.rttm", 1, "missing.rttm"),
        ("call.wav call.wav", 1, "call.wav"),
        ("call.rttm", 1, "holds text, not audio"),
        ("call.wav call.rttm --turns call.rttm", 2, "--turns contradicts RESULT"),
        ("call.wav call.rttm -o call.rttm", 2, "end it in .html"),
        (".", 1, "is a directory"),
        ("", 2, "AUDIO or --legs"),
    ],
)
def test_invalid_input_writes_no_page(run_view, line, code, message):
    result = run_view(line)
    assert (result.exit_code, message in result.stderr) == (code, True)
    assert not Path("page.html").exists()


def test_overlong_recording_is_refused_before_decoding(run_view, monkeypatch):
    with Path("long.ulaw").open("wb") as file:
        file.truncate(13 * 3600 * 8000)
    monkeypatch.delattr(Recording, "blocks")
    result = run_view("long.ulaw")
    assert (result.exit_code, "--no-audio" in result.stderr) == (1, True)


@pytest.mark.parametrize("flags", ["", "--force"])
def test_input_is_never_replaced(run_view, flags):
    expected = Path("call.wav").read_bytes()
    Path("page.html").symlink_to("call.wav")
    assert run_view(f"call.wav call.rttm {flags}").exit_code == 1
    assert Path("call.wav").read_bytes() == expected


def test_recording_or_read_only_file_is_replaced_only_with_force(run_view):
    shutil.copy("call.wav", "page.html")
    assert run_view("call.wav call.rttm").exit_code == 1
    assert run_view("call.wav call.rttm --force").exit_code == 0
    assert run_view("call.wav call.rttm").exit_code == 0
    Path("page.html").chmod(0o444)
    assert "read-only" in run_view("call.wav call.rttm").stderr
