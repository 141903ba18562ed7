import stat

import numpy as np
import pytest
from click.testing import CliRunner
from synthetic_speech import RATE, build_conversation, diarize

import duologue
from duologue import DuologueWarning, InputError
from duologue.audio.encoder import write_audio
from duologue.cli.main import cli
from duologue.enrollment.voices_file import read_voices_file

# The three test voices are `agent`, `customer` and `third`; here any of them can have any role.


def build_call(first, second, seconds=3.0):
    signals, _ = build_conversation([first, second] * 3, seconds)
    return np.column_stack([signals[first], signals[second]])


@pytest.fixture
def write_list(tmp_path):
    """Write a mono call for each row (agent_name, first speaker, second speaker), and the list."""

    def write(*rows, extra_lines=""):
        lines = ["path,agent_name\n"]
        for index, (name, first, second) in enumerate(rows):
            samples = build_call(first, second, 2.5 + index / 10).sum(axis=1)
            write_audio(tmp_path / f"call{index}.wav", samples, RATE)
            lines.append(f"call{index}.wav,{name}\n")
        (tmp_path / "calls.csv").write_text("".join(lines) + extra_lines)
        return tmp_path / "calls.csv"

    return write


@pytest.fixture
def voices(tmp_path):
    return tmp_path / "voices.npz"


def identify_speakers(first, second, voices):
    call = diarize(build_call(first, second, 3.5).sum(axis=1), voices=voices)
    return [speaker.id for speaker in call.speakers]


def test_recurring_voice_is_enrolled_and_a_call_without_it_is_left_out(write_list, voices):
    calls = write_list(
        ("Ann", "agent", "customer"),
        ("Ann", "third", "agent"),  # The roles from the opening are swapped here.
        ("Ann", "agent", "third"),
        ("Ann", "agent", "customer"),
        ("Ann", "customer", "third"),
    )
    with pytest.warns(DuologueWarning, match="call4.wav: left out"):
        report = duologue.enroll_calls(calls, voices=voices)
    assert report.voices == duologue.list_voices(voices)
    assert (report.rejected, report.errors) == ([str(calls.with_name("call4.wav"))], [])
    assert len(read_voices_file(voices).samples) == 4
    assert stat.S_IMODE(voices.stat().st_mode) == 0o600
    assert identify_speakers("customer", "agent", voices) == ["customer", "Ann"]
    assert "Ann" not in identify_speakers("customer", "third", voices)


def test_failures_are_reported_and_other_agents_are_enrolled(write_list, voices):
    calls = write_list(
        ("Ann", "agent", "customer"),
        ("Ann", "agent", "third"),
        extra_lines="missing.wav,Ann\nabsent.wav,Bo\ncall9.wav,agent\ncall8.wav,\n",
    )
    arguments = ["enroll", "--calls", str(calls), "--voices", str(voices)]
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (1, "")
    for expected in ("Enrolled Ann", "missing.wav", "as Bo's", "'agent' cannot", "no agent_name"):
        assert expected in result.stderr
    content = voices.read_bytes()
    CliRunner().invoke(cli, [*arguments, "--jobs=1"])
    assert voices.read_bytes() == content


def test_calls_without_the_enrolled_voice_do_not_change_it(write_list, voices):
    duologue.enroll_calls(write_list(*[("Ann", "agent", "third")] * 2), voices=voices)
    content = voices.read_bytes()
    report = duologue.enroll_calls(write_list(*[("Ann", "customer", "third")] * 2), voices=voices)
    assert [error.cause for error in report.errors] == [
        "the enrolled voice of Ann is in none of 2 calls"
    ]
    assert voices.read_bytes() == content


def test_agent_channel_selects_the_voice(tmp_path, voices):
    write_audio(tmp_path / "call.wav", build_call("customer", "agent", 4), RATE)
    (tmp_path / "calls.csv").write_text("File;Agent;agent_channel\r\ncall.wav;Ann;right\r\n")
    duologue.enroll_calls(tmp_path / "calls.csv", voices=voices)
    assert identify_speakers("customer", "agent", voices) == ["customer", "Ann"]


def test_disagreeing_calls_enroll_nobody(tmp_path, voices):
    for name in ("agent", "customer"):
        write_audio(tmp_path / f"{name}.wav", build_call(name, "third", 4), RATE)
    rows = "path,agent_name,agent_channel\nagent.wav,Ann,left\ncustomer.wav,Ann,left\n"
    (tmp_path / "calls.csv").write_text(rows)
    (error,) = duologue.enroll_calls(tmp_path / "calls.csv", voices=voices).errors
    assert "no voice can be identified as Ann's in 2 calls" in str(error)
    assert not voices.exists()


def test_list_without_agent_names_is_rejected(write_list, voices):
    with pytest.raises(InputError, match=r"calls\.csv: names no agent"):
        duologue.enroll_calls(write_list(("", "agent", "customer")), voices=voices)
