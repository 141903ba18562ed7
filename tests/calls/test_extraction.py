"""Each speaker is a sine of a distinct frequency, so the spectrum identifies them in an excerpt."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import duologue
from duologue import Call, InputError, Speaker, Turn
from duologue.audio.encoder import write_audio
from duologue.cli.main import cli
from duologue.core.types import Redaction
from duologue.formats.rttm import format_rttm

RATE = 16000
FREQUENCIES = {"agent": 400, "customer": 1000, "speaker_1": 2200}
TURNS = (
    Turn(1, 10, "agent"),
    Turn(8, 40, "customer"),
    Turn(20, 21, "agent"),
    Turn(42, 45, "speaker_1"),
    Turn(46, 50, "customer"),
)


def synthesize_speaker(speaker):
    time = np.arange(50 * RATE) / RATE
    is_active = sum(
        (start <= time) & (time < end) for start, end, label, _ in TURNS if label == speaker
    )
    return (is_active * np.sin(2 * np.pi * FREQUENCIES[speaker] * time) / 4).astype("float32")


MIX = sum(map(synthesize_speaker, FREQUENCIES))


def build_call(*speakers):
    return Call("call", 50, TURNS, speakers)


CALL = build_call(Speaker("agent", "agent"), Speaker("customer", "customer"), Speaker("speaker_1"))


def measure_talk_time(samples):
    """Return the seconds of each speaker's sine, at a resolution of 0.1 s."""
    spectra = np.abs(np.fft.rfft(samples.reshape(-1, RATE // 10))) / (RATE // 10)
    talk_time = {
        label: (spectra[:, frequency // 10] > 0.01).sum() / 10
        for label, frequency in FREQUENCIES.items()
    }
    return {label: seconds for label, seconds in talk_time.items() if seconds}


@pytest.fixture
def run_extract(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", MIX, RATE)
    (tmp_path / "call.rttm").write_text(format_rttm("call", TURNS))
    return lambda line: CliRunner().invoke(cli, ["extract", "--turns", "call.rttm", *line.split()])


@pytest.mark.parametrize(
    ("options", "length", "talk_time"),
    [
        ("", 33, {"customer": 33}),
        ("--speaker Agent", 7, {"agent": 7}),
        ("--speaker speaker_1", 3, {"speaker_1": 3}),
        ("--keep-overlap", 36, {"customer": 36, "agent": 3}),
        ("--mute", 50, {"customer": 33}),
    ],
)
def test_command_writes_only_the_selected_speaker(run_extract, options, length, talk_time):
    assert run_extract(f"call.wav -o out.flac {options}").exit_code == 0
    samples, rate = soundfile.read("out.flac")
    assert (rate, samples.shape, measure_talk_time(samples)) == (RATE, (length * RATE,), talk_time)


def test_mute_preserves_timing_and_samples():
    samples = duologue.extract((MIX, RATE), CALL, mute=True).read()
    time = np.arange(len(MIX)) / RATE

    def build_mask(margin):
        intervals = (10, 20), (21, 40), (46, 50)
        return np.any([(a + margin <= time) & (time < b - margin) for a, b in intervals], axis=0)

    assert np.array_equal(samples[build_mask(0.004)], MIX[build_mask(0.004)])
    assert not samples[~build_mask(0)].any()


def test_redactions_are_silenced():
    call = replace(CALL, redactions=(Redaction(12, 14, "pin"),))
    samples = duologue.extract((MIX, RATE), call, mute=True).read()
    assert not samples[12 * RATE : 14 * RATE].any()
    assert measure_talk_time(samples) == {"customer": 31}


def test_role_selects_all_its_speakers():
    call = build_call(*CALL.speakers[:2], Speaker("speaker_1", "agent"))
    samples = duologue.extract((MIX, RATE), call, "agent").read()
    assert measure_talk_time(samples) == {"agent": 7, "speaker_1": 3}


def test_speaker_is_taken_from_their_leg(run_extract):
    soundfile.write("call-in.wav", synthesize_speaker("customer"), RATE)
    soundfile.write(
        "call-out.wav", synthesize_speaker("agent") + synthesize_speaker("speaker_1"), RATE
    )
    assert run_extract("--legs call-in.wav call-out.wav --keep-overlap -o out.wav").exit_code == 0
    assert measure_talk_time(soundfile.read("out.wav")[0]) == {"customer": 36}
    assert "call-out.wav" in run_extract("call-in.wav -o out.wav").stderr


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("call.wav --first none -o out.wav", 1, "no speaker has the id or role customer"),
        ("call.wav --speaker boss -o out.wav", 1, "ask for agent or customer or speaker_1"),
        ("missing.wav -o out.wav", 1, "missing.wav: cannot read"),
        ("call.wav -o out.txt", 2, "not a known audio format"),
        ("call.wav -o ./call.wav", 1, "is an input too"),
        ("call.wav --force -o call.wav", 1, "is an input too"),
        ("-o out.wav", 2, "AUDIO or --legs"),
    ],
)
def test_error_changes_no_file(run_extract, tmp_path, line, code, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run_extract(line)
    assert (result.exit_code, message in result.stderr) == (code, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_fully_overlapped_speaker_is_an_error():
    call = Call("call", 50, TURNS[1:3], CALL.speakers[:2])
    with pytest.raises(InputError, match="never talks alone"):
        duologue.extract((MIX, RATE), call, "agent")


def test_result_of_another_recording_is_an_error(tmp_path):
    with pytest.raises(InputError, match="turns run to 50"):
        duologue.extract((MIX[: 20 * RATE], RATE), CALL).write(tmp_path / "out.wav")
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="lacks the channel"):
        duologue.extract((MIX, RATE), build_call(Speaker("customer", "customer", channel=1)))


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".opus", ".mp3", ".m4a"])
def test_only_an_earlier_excerpt_is_replaced_without_force(run_extract, tmp_path, suffix):
    output = tmp_path / f"other{suffix}"
    write_audio(output, MIX[:RATE], RATE)
    original = output.read_bytes()
    arguments = f"call.wav --speaker speaker_1 -o {output.name}"
    assert "is a recording" in run_extract(arguments).stderr
    assert output.read_bytes() == original
    assert run_extract(f"{arguments} --force").exit_code == 0
    assert output.read_bytes() != original
    assert run_extract(arguments).exit_code == 0
    output.chmod(0o444)
    assert "read-only" in run_extract(arguments).stderr


@pytest.mark.usefixtures("run_extract")
def test_redirected_input_is_never_replaced(tmp_path):
    path = tmp_path / "call.wav"
    original = path.read_bytes()
    command = [sys.executable, "-m", "duologue", "extract", "-", "--force", "-o", path]
    with path.open("rb") as file:
        process = subprocess.run(command, stdin=file, capture_output=True, text=True)
        with pytest.raises(InputError, match="is an input too"):
            duologue.extract(file, CALL).write(path, force=True)
    assert (process.returncode, "is an input too" in process.stderr) == (1, True)
    assert path.read_bytes() == original
