"""Files that release 0.1.0 wrote open without loss."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import duologue
from duologue import demo

RELEASE_DIRECTORY = Path(__file__).parent / "data" / "release-0.1.0"


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["recording"]: row for row in csv.DictReader(file)}


def assert_contains(actual, expected):
    """Assert that `actual` equals `expected`, except for keys that later versions added."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def test_result_keeps_every_stored_value():
    expected = json.loads((RELEASE_DIRECTORY / "result.json").read_text())
    del expected["format"]
    call = duologue.Call.read(RELEASE_DIRECTORY / "result.json")
    assert_contains(json.loads(call.render("json")), expected)


@pytest.mark.parametrize("method", ["bayes", "ivector"])
def test_model_reproduces_its_rttm(method):
    call = duologue.diarize(demo.AUDIO, model=RELEASE_DIRECTORY / f"{method}.npz")
    assert call.render("rttm") == (RELEASE_DIRECTORY / f"{method}.rttm").read_text()


def test_voices_file_identifies_its_speaker():
    path = RELEASE_DIRECTORY / "voices.npz"
    (voice,) = duologue.list_voices(path)
    assert (voice.name, voice.role, round(voice.seconds)) == ("Maria", "agent", 29)
    assert duologue.diarize(demo.AUDIO, voices=path).party("agent").id == "Maria"


def test_output_directory_keeps_its_calls_when_one_is_added(tmp_path):
    directory = shutil.copytree(RELEASE_DIRECTORY / "output_directory", tmp_path / "results")
    expected_rows = read_rows(directory / "calls.csv")
    expected_files = {path: path.read_bytes() for path in directory.glob("[fs]*.*")}
    with duologue.diarize_many([demo.AUDIO], directory, jobs=1) as batch:
        assert [outcome.status for outcome in batch] == ["done"]
    rows = read_rows(directory / "calls.csv")
    assert rows.keys() == {"demo", "first", "second"}
    assert_contains(rows, expected_rows)
    assert len(expected_files) == 4
    assert {path: path.read_bytes() for path in expected_files} == expected_files
