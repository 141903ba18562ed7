import json
import re
import sys
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import duologue
from duologue import InputError, UsageError, demo
from duologue.audio import open_audio
from duologue.cli.main import cli
from duologue.formats.catalog import SUFFIXES

RATE = 8000
SECRET = "4111222233334444"
SECRET_INDEX = 20


@pytest.fixture(scope="module")
def speech():
    return open_audio(demo.AUDIO).read()[:, 0]


@pytest.fixture(scope="module")
def words():
    """The demo call's words, without its account number, and with one word as a card number."""
    transcript = Path(demo.AUDIO).with_name("demo.words.json")
    entries = [word._asdict() for word in duologue.diarize(demo.AUDIO, transcript=transcript).words]
    for entry in entries:
        entry["word"] = "hello" if 12 < entry["start"] < 18 else entry["word"]
    entries[SECRET_INDEX]["word"] = SECRET
    return entries


@pytest.fixture
def workspace(tmp_path, monkeypatch, speech, words):
    monkeypatch.chdir(tmp_path)
    for name in ("night", "words"):
        Path(name).mkdir()
    soundfile.write("night/call.wav", speech, RATE)
    Path("words/call.json").write_text(json.dumps({"language": "en", "words": words}))
    return tmp_path


def run_command(command, exit_code=0):
    result = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def get_secret_peak(source, words):
    word = words[SECRET_INDEX]
    return np.abs(
        open_audio(source).read()[int(word["start"] * RATE) : int(word["end"] * RATE)]
    ).max()


def list_leaking_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return [path for path in paths if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channel_count"),
    [
        ("a.wav", "PCM_16", 8000, 1),
        ("a.wav", "ULAW", 8000, 2),
        ("a.wav", "ALAW", 8000, 1),
        ("a.wav", "PCM_32", 16000, 1),
        ("a.wav", "FLOAT", 16000, 1),
        ("a.flac", "PCM_24", 44100, 2),
    ],
)
def test_lossless_audio_changes_only_within_redactions(
    tmp_path, words, name, subtype, rate, channel_count
):
    samples = open_audio(demo.AUDIO).read(rate).astype(float) * [0.9, 0.3][:channel_count]
    source, output = tmp_path / name, tmp_path / f"clean-{name}"
    with soundfile.SoundFile(source, "w", rate, channel_count, subtype) as file:
        file.title = SECRET
        file.write(samples)
    original_bytes = source.read_bytes()
    call = duologue.diarize(source, transcript=words, redact=True)
    duologue.write_redacted_audio(source, call, output)

    expected, actual = soundfile.read(source)[0], soundfile.read(output)[0]
    assert (actual.shape, soundfile.info(output).samplerate) == (expected.shape, rate)
    assert soundfile.info(output).subtype == subtype.replace("ALAW", "PCM_16")
    ((start, end, kind),) = call.redactions
    times = np.arange(len(actual)) / rate
    assert kind == "card_number"
    assert not actual[(start <= times) & (times <= end)].any()
    is_outside = (times < start - 0.002) | (times > end + 0.002)
    assert np.array_equal(actual[is_outside], expected[is_outside])
    assert get_secret_peak(source, words) > 0.01
    assert list_leaking_files(tmp_path) == [source]
    assert source.read_bytes() == original_bytes


def test_audio_is_written_only_for_its_own_redacted_call(workspace, words, speech):
    with pytest.raises(UsageError, match="has not been redacted"):
        duologue.write_redacted_audio("night/call.wav", duologue.diarize("night/call.wav"), "a.wav")
    call = duologue.diarize("night/call.wav", transcript=words, redact=True)
    with pytest.raises(InputError, match="is not the audio of the call"):
        duologue.write_redacted_audio((speech[RATE:], RATE), call, "a.wav")
    assert not Path("a.wav").exists()


def test_directory_is_redacted_and_resumed(workspace, words):
    Path("night/other.opus").write_bytes(Path(demo.AUDIO).read_bytes())
    Path("words/other.json").write_text(json.dumps(words))
    command = "redact night -o clean --transcript words --jobs 1"
    run_command(command)
    assert get_secret_peak("clean/call.wav", words) == 0
    assert get_secret_peak("clean/other.opus", words) < 1e-3
    assert len(open_audio("clean/other.opus").read()) == len(open_audio(demo.AUDIO).read())
    result = json.loads(Path("clean/call.json").read_text())
    assert [list(entry) for entry in result["redactions"]] == [["start", "end", "kind"]]
    assert list_leaking_files("clean") == []
    assert "2 up to date" in run_command(command).stderr


def test_single_file_lists_redactions_and_never_replaces_its_input(workspace, words):
    result = run_command("redact night/call.wav -o clean.flac --transcript words/call.json")
    assert re.fullmatch(r"[\d.]+\t[\d.]+\tcard_number\n", result.stdout)
    assert get_secret_peak("clean.flac", words) == 0
    for output in ("night/call.wav", "night"):
        run_command(f"redact night/call.wav -o {output} --transcript words --force", 1)
    assert get_secret_peak("night/call.wav", words) > 0.01


@pytest.mark.parametrize(
    ("edit_words", "message"),
    [
        (lambda words: {"text": SECRET}, "no times"),
        (lambda words: {"words": words[:5]}, "does not fit the audio"),
        (lambda words: {"segments": []}, "does not fit the audio"),
        (lambda words: {"words": words, "language": "de"}, "in the language 'de'"),
    ],
)
def test_unusable_transcript_fails_and_writes_nothing(workspace, words, edit_words, message):
    Path("words/call.json").write_text(json.dumps(edit_words(words)))
    assert message in run_command("redact night -o clean --transcript words", 1).stderr
    assert list(Path("clean").glob("call.*")) == []
    assert list_leaking_files("clean") == []


def test_untimed_words_are_silenced_with_their_whole_cue(speech, words):
    cues = [
        {"start": cue[0]["start"], "end": cue[-1]["end"], "text": " ".join(w["word"] for w in cue)}
        for cue in (words[index : index + 15] for index in range(0, len(words), 15))
    ]
    ((start, end, _),) = duologue.diarize((speech, RATE), transcript=cues, redact=True).redactions
    assert start <= cues[1]["start"] < cues[1]["end"] <= end


def test_without_a_recognizer_only_keypad_redaction_runs(workspace, monkeypatch, speech):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    result = run_command("redact night/call.wav -o clean.wav", 2)
    assert "faster-whisper" in result.stderr
    assert not Path("clean.wav").exists()

    tone = 0.1 * np.sin(2 * np.pi * np.outer(np.arange(800) / RATE, [770, 1336])).sum(axis=1)
    soundfile.write("keys.wav", np.concatenate([speech, np.zeros(RATE), tone]), RATE)
    assert "keypad" in run_command("redact keys.wav -o clean.wav --redact-kinds keypad").stdout
    assert not soundfile.read("clean.wav")[0][-800:].any()


@pytest.mark.parametrize(
    "options",
    [
        {"redact_kinds": "pin"},
        {"redact": True, "redact_kinds": "cards"},
        {"redact": True, "redact_kinds": ""},
    ],
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(UsageError, match="redact_kinds"):
        duologue.Options(**options)


def test_diarize_replaces_every_earlier_output(workspace):
    run_command(f"diarize night -o out --transcript words --format {','.join(SUFFIXES)}")
    assert len(list_leaking_files("out")) > 8
    run_command("diarize night -o out --transcript words --redact --format json")
    assert list_leaking_files("out") == []
    assert "[CARD_NUMBER]" in Path("out/call.srt").read_text()


def test_extract_silences_the_audio(workspace, words):
    speaker = words[SECRET_INDEX]["speaker"]
    command = f"extract night/call.wav --speaker {speaker} --mute --transcript words"
    run_command(f"{command} -o plain.wav")
    run_command(f"{command} -o clean.wav --redact")
    assert get_secret_peak("clean.wav", words) == 0 < get_secret_peak("plain.wav", words)


@pytest.mark.parametrize("arguments", ["--transcript words", "plain.json", "plain.json plain.json"])
def test_page_has_neither_the_words_nor_the_audio(workspace, words, arguments):
    run_command("diarize night/call.wav -o plain.json --transcript words")
    run_command(f"view night/call.wav {arguments} -o page.html --redact")
    page = Path("page.html").read_text()
    assert SECRET not in page
    assert "[CARD_NUMBER]" in page
    mp3 = b64decode(max(re.findall(r"(?<![\w+/,])[\w+/]{9000,}=*", page), key=len))
    assert get_secret_peak(BytesIO(mp3), words) < 1e-3
