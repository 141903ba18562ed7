"""An output directory holds nothing stale, and nothing is overwritten or merged."""

import json
import os
import shutil
from dataclasses import dataclass

import pytest
from batch_helpers import (
    has_warnings,
    invoke_diarize,
    list_visible_files,
    read_files,
    read_table,
    run_batch,
    write_call,
    write_calls,
    write_legs,
)

import duologue
from duologue.batch import verification
from duologue.batch.api import prepare_batch
from duologue.batch.output_directory import OutputDirectory
from duologue.batch.truncation import is_truncated


@pytest.fixture
def inputs(tmp_path):
    return write_calls(tmp_path / "in", 2)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def list_recordings(path):
    return [row["recording"] for row in read_table(path)]


def test_column_deleted_from_the_call_list_is_removed_everywhere(inputs, output):
    call_list = inputs / "list.csv"
    call_list.write_text("path,queue,card_number\n00.wav,sales,4111111\n01.wav,care,4111112\n")
    run_batch([], output, calls=call_list)
    run_batch(inputs / "00.wav", output)
    assert read_table(output / "calls.csv")[0]["card_number"] == "4111111"
    (output / ".duologue" / "review.sqlite3").write_text("4111111")
    call_list.write_text("path,queue\n00.wav,sales\n")
    assert run_batch([], output, calls=call_list) == []
    assert [row["queue"] for row in read_table(output / "calls.csv")] == ["sales", "care"]
    assert not any(b"411111" in content for content in read_files(output).values())


def test_columns_do_not_pass_to_another_recording(inputs, output):
    (call_list := inputs / "list.csv").write_text("path,card_number\n00.wav,4111111\n")
    run_batch([], output, calls=call_list)
    run_batch(write_call(inputs / "00.wav", 30), output)
    assert not any(b"4111111" in content for content in read_files(output).values())


def test_format_that_needs_words_is_deleted_with_them(inputs, output, tmp_path):
    (transcript := tmp_path / "00.ctm").write_text("00 1 1.0 0.5 secret\n00 1 6.0 0.5 thanks\n")
    run_batch(inputs / "00.wav", output, transcript=transcript, formats="txt,srt")
    run_batch(inputs / "00.wav", output, formats="json")
    assert list_visible_files(output) == ["00.json", "00.srt", "calls.csv"]
    assert not any(b"secret" in content for content in read_files(output).values())


def test_failure_replaces_the_result_until_the_call_succeeds(inputs, output, tmp_path):
    run_batch(inputs, output)
    expected = read_files(output)
    (inputs / "00.wav").write_text("not audio")
    assert invoke_diarize(inputs, "-o", output).exit_code == 1
    for _ in range(2):
        assert list_visible_files(output) == ["01.json", "01.rttm", "calls.csv", "failures.csv"]
        assert list_recordings(output / "calls.csv") == ["01"]
        assert list_recordings(output / "failures.csv") == ["00"]
        run_batch(inputs / "01.wav", output)
    run_batch(write_call(inputs / "00.wav"), output)
    assert list_visible_files(output) == sorted(name for name in expected if name[0] != ".")
    assert (output / "calls.csv").read_bytes() == expected["calls.csv"]


def test_missing_audio_keeps_its_files(inputs, output):
    run_batch(inputs, output)
    (inputs / "00.wav").unlink()
    assert invoke_diarize(inputs / "00.wav", "-o", output).exit_code == 1
    assert (output / "00.json").exists()
    assert list_recordings(output / "calls.csv") == ["01"]
    run_batch(inputs, output)
    assert list_recordings(output / "calls.csv") == ["00", "01"]


@pytest.mark.parametrize("zero_fill", [False, True])
@pytest.mark.parametrize("fraction", [0, 0.45])
def test_truncated_files_are_rewritten(inputs, output, fraction, zero_fill):
    run_batch(inputs, output, formats="rttm,json,vtt")
    expected = read_files(output)
    for pattern in ["*.rttm", "*.json", "*.vtt", "calls.csv", ".duologue/*.receipt", "**/*.*"]:
        for path in filter(os.path.isfile, output.glob(pattern)):
            content = path.read_bytes()
            prefix = content[: int(len(content) * fraction)]
            path.write_bytes(prefix.ljust(len(content) * zero_fill, b"\0"))
        result = invoke_diarize(inputs, "-o", output, "--format", "rttm,json,vtt")
        assert (result.exit_code, has_warnings(result.stderr)) == (0, False), pattern
        assert read_files(output) == expected, pattern


def test_status_cache_avoids_reads_but_misses_no_change(inputs, output, monkeypatch):
    monkeypatch.setattr(verification, "MIN_CACHED_CALL_COUNT", 1)
    run_batch(inputs, output)
    with monkeypatch.context() as patch:
        patch.setattr(OutputDirectory, "read_record", None)
        patch.setattr(OutputDirectory, "read_manifests", None)
        assert run_batch(inputs, output) == []
    status = (output / "00.rttm").stat()
    (output / "00.rttm").write_text((output / "00.rttm").read_text().replace("agent", "Maria"))
    os.utime(output / "00.rttm", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run_batch(inputs, output) == ["00"]
    (output / "calls.csv").unlink()
    run_batch(inputs, output)
    assert list_recordings(output / "calls.csv") == ["00", "01"]


def test_deleting_the_last_line_is_an_edit():
    assert not is_truncated(b"one\n", b"one\ntwo\n")
    assert not is_truncated(b"one", b"one\ntwo\n")
    assert is_truncated(b"one\nt", b"one\ntwo\n")


def test_own_outputs_do_not_outrank_a_transcript(inputs):
    (inputs / "01.wav").unlink()
    for word in ["helo", "hello"]:
        (inputs / "00.srt").write_text(f"1\n00:00:01,000 --> 00:00:09,000\n{word} there\n")
        result = invoke_diarize(
            inputs, "--transcript", inputs, "-o", inputs, "--format", "json,vtt"
        )
        assert (result.exit_code, "skipped" in result.stderr) == (0, False)
        assert json.loads((inputs / "00.json").read_text())["words"][0]["word"] == word


def test_rewriting_keeps_the_mode_and_refuses_read_only_files(inputs, output):
    run_batch(inputs, output)
    (output / "00.json").chmod(0o600)
    (output / "01.json").chmod(0o444)
    before = read_files(output)
    result = invoke_diarize(inputs, "-o", output, "--first", "customer")
    assert "01.json: is read-only" in result.stderr
    assert (output / "01.rttm").read_bytes() == before["01.rttm"]
    assert (output / "00.json").stat().st_mode & 0o777 == 0o600
    assert run_batch(inputs, output, first="customer", force=True) == ["00", "01"]


def test_printed_ids_are_unique(tmp_path):
    paths = ["mon/001.wav", "tue/001.wav", "x/b.wav", "x/b.WAV", "x/c.wav"]
    result = invoke_diarize(*(write_call(tmp_path / path) for path in paths), "--format", "rttm")
    ids = list(dict.fromkeys(line.split()[1] for line in result.stdout.splitlines()))
    assert (result.exit_code, ids) == (0, ["mon/001", "tue/001", "b.wav", "b.WAV", "c"])


@pytest.mark.parametrize("names", [("call 1", "call_1"), ("call_1", "call 1")])
def test_names_with_one_rttm_id_are_rejected(tmp_path, output, names):
    first, second = (write_call(tmp_path / f"{name}.wav") for name in names)
    for arguments in [(first, second), (first, second, "-o", output), (second, "-o", output)]:
        result = invoke_diarize(*arguments, "--format", "rttm")
        assert result.exit_code == 1
        assert f"{second}: would share the name call_1" in result.stderr
    assert list_recordings(output / "calls.csv") == [names[0]]


def test_pairing_replaces_the_results_of_its_legs(tmp_path, output):
    first, second = write_legs(tmp_path / "in", "1001")
    invoke_diarize(first, "-o", output)
    run_batch(tmp_path / "in", output)
    assert list_recordings(output / "calls.csv") == ["1001"]
    write_call(first, 0, 30)
    write_call(second, 27, 30)
    assert "processed separately" in invoke_diarize(tmp_path / "in", "-o", output).stderr
    assert list_recordings(output / "calls.csv") == ["1001-in", "1001-out"]


def test_skipped_files_are_counted(inputs):
    for name in ["notes.txt", "scan.pdf", "more.pdf"]:
        (inputs / name).touch()
    assert (
        "skipped 3 files without an audio extension (.pdf, .txt)" in invoke_diarize(inputs).stderr
    )


def test_output_with_a_format_extension_is_a_file(inputs, tmp_path):
    path = tmp_path / "one.json"
    for _ in range(2):
        assert invoke_diarize(inputs / "00.wav", "-o", path).exit_code == 0
        assert path.read_text() == duologue.diarize(inputs / "00.wav").render("json")
    assert invoke_diarize(inputs, "-o", path).exit_code == 2
    assert (
        "is an input too" in invoke_diarize(inputs / "00.wav", "--turns", path, "-o", path).stderr
    )
    with pytest.raises(duologue.UsageError, match="names a file"):
        duologue.diarize_many(inputs, path)


def test_warnings_are_in_calls_csv(inputs, output):
    (inputs / "00.wav").write_bytes((inputs / "00.wav").read_bytes()[:100_000])
    invoke_diarize(inputs, "-o", output)
    assert "truncated_audio" in read_table(output / "calls.csv")[0]["warnings"]


def test_direction_column_sets_the_option(inputs, output):
    (call_list := inputs / "list.csv").write_text("path,direction\n00.wav,Outbound\n")
    (outcome,) = duologue.diarize_many(calls=call_list, output=output)
    assert outcome.call.provenance["options"]["direction"] == "outbound"
    assert read_table(output / "calls.csv")[0]["direction"] == "Outbound"


@dataclass(frozen=True)
class CopyingExporter:
    def export(self, call, audio, directory):
        return {".wav": type(directory)(shutil.copy(audio.paths[0], directory))}


def test_exported_audio_is_resumed_and_never_replaces_an_input(inputs):
    def export(output, **arguments):
        options = {"options": duologue.Options(), "formats": (), "exporter": CopyingExporter()}
        return [
            outcome.status
            for outcome in prepare_batch(inputs, output, jobs=1, **options, **arguments)
        ]

    output = inputs / "clean"
    assert export(output) == ["done", "done"]
    (output / "01.wav").write_bytes(b"RIFF")
    assert export(output) == ["current", "done"]
    assert (output / "01.wav").read_bytes() == (inputs / "01.wav").read_bytes()
    shutil.rmtree(output)
    assert export(inputs, force=True) == ["failed", "failed"]
