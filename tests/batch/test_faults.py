import errno
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
from batch_helpers import (
    has_warnings,
    inject_faults,
    invoke_diarize,
    list_messages,
    list_visible_files,
    read_files,
    read_table,
    run_diarize,
    start_diarize,
    wait_until,
    write_call,
    write_calls,
)

import duologue
from duologue.core import files


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_calls(tmp_path_factory.mktemp("in"), 24)


@pytest.fixture(scope="module")
def expected_files(inputs, tmp_path_factory):
    invoke_diarize(inputs, "-o", output := tmp_path_factory.mktemp("out"))
    return read_files(output)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def count_results(output):
    return len(list(output.glob("*.rttm")))


def has_ended(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_rerun_after_sigkill_matches_uninterrupted_run(inputs, expected_files, output):
    generator = random.Random(0)
    for jobs in [1, 2, 1, 2]:
        target_count = min(count_results(output) + generator.randint(1, 3), 24)
        with start_diarize(inputs, "-o", output, "--jobs", jobs) as process:
            wait_until(lambda target_count=target_count: count_results(output) >= target_count)
            time.sleep(generator.uniform(0, 0.01))
            process.kill()
            process.communicate()  # Returns once the workers have closed stderr too.
        assert all(
            expected_files[name] == (output / name).read_bytes()
            for name in list_visible_files(output)
        )
    assert invoke_diarize(inputs, "-o", output).exit_code == 0
    assert read_files(output) == expected_files


class SimulatedKill(BaseException):
    pass


@pytest.mark.parametrize("next_first", ["agent", "customer", "none"])
def test_kill_before_any_rename_is_recoverable(tmp_path, monkeypatch, next_first):
    """The next run recognizes every file, whichever options it has."""
    audio = write_call(tmp_path / "a.wav")
    invoke_diarize(audio, "-o", tmp_path / "earlier", "--first", "agent")
    invoke_diarize(audio, "-o", tmp_path / "expected", "--first", next_first)
    rename = Path.replace
    for kill_index in itertools.count():
        output, renames = shutil.copytree(tmp_path / "earlier", tmp_path / str(kill_index)), []

        def rename_or_kill(source, target, kill_index=kill_index, renames=renames, output=output):
            if len(renames) == kill_index:
                shutil.copytree(output, f"{output}-killed")  # The state without any cleanup.
                raise SimulatedKill
            renames.append(rename(source, target))

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", rename_or_kill)
            try:
                list(duologue.diarize_many(audio, output, first="customer"))
                break
            except SimulatedKill:
                pass
        result = invoke_diarize(audio, "-o", f"{output}-killed", "--first", next_first)
        assert (result.exit_code, has_warnings(result.stderr)) == (0, False)
        assert read_files(f"{output}-killed") == read_files(tmp_path / "expected")
    assert kill_index >= 5


def test_crashed_job_is_retried_then_skipped(tmp_path, output):
    inputs = write_calls(tmp_path / "in", 3)
    for name in ["crash_always", "crash_once"]:
        write_call(inputs / f"{name}.wav")
    result = run_diarize(inputs, "-o", output, "--jobs", 2, env=inject_faults(tmp_path / "site"))
    assert result.returncode == 1
    error, summary = list_messages(result.stderr)
    assert f"{inputs / 'crash_always.wav'}: its worker died" in error
    assert "4 done" in summary
    assert [row["recording"] for row in read_table(output / "calls.csv")] == [
        "00",
        "01",
        "02",
        "crash_once",
    ]
    assert [row["recording"] for row in read_table(output / "failures.csv")] == ["crash_always"]


@pytest.mark.parametrize(
    ("jobs", "signal_number"), [(1, signal.SIGINT), (2, signal.SIGINT), (2, signal.SIGKILL)]
)
def test_signal_terminates_workers_immediately(tmp_path, output, jobs, signal_number):
    inputs, site = write_calls(tmp_path / "in", 2), tmp_path / "site"
    write_call(inputs / "hang.wav")
    with start_diarize(
        *(inputs, "-o", output, "--jobs", jobs),
        env=inject_faults(site),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        pid_path = site / "hang.wav.pid"
        wait_until(
            lambda: (
                pid_path.exists() and pid_path.read_text() and len(list_visible_files(output)) == 4
            )
        )
        os.killpg(process.pid, signal_number)  # As a terminal does.
        stderr = process.communicate(timeout=300)[1]
    wait_until(lambda: has_ended(int(pid_path.read_text())))
    if signal_number == signal.SIGINT:
        assert (process.returncode, len(list_messages(stderr))) == (130, 1)
        assert not list(output.rglob("*.part"))
    assert "1 done (0.00 h), 2 up to date" in invoke_diarize(inputs, "-o", output).stderr


def test_closing_the_batch_terminates_workers(inputs, output):
    with duologue.diarize_many(inputs, output, jobs=2) as batch:
        assert next(batch).status == "done"
        workers = multiprocessing.active_children()
    assert [has_ended(worker.pid) for worker in workers] == [True, True]
    assert count_results(output) < 24


@pytest.mark.parametrize("writable_file_count", [0, 1, 2, 4, 7])
def test_full_disk_aborts_the_run_without_data_loss(
    tmp_path, output, monkeypatch, writable_file_count
):
    inputs = write_calls(tmp_path / "in", 3)
    invoke_diarize(inputs, "-o", output, "--first", "customer")
    invoke_diarize(inputs, "-o", tmp_path / "expected")
    before, expected, opened = (
        read_files(output),
        read_files(tmp_path / "expected"),
        itertools.count(),
    )

    publish_file = files._publish_file

    def publish_until_full(*arguments, **options):
        if next(opened) >= writable_file_count:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        publish_file(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(files, "_publish_file", publish_until_full)
        result = invoke_diarize(inputs, "-o", output)
    assert (result.exit_code, len(list_messages(result.stderr))) == (1, 1)
    assert "No space left" in result.stderr
    assert read_files(output).keys() == before.keys()
    assert all(
        (output / name).read_bytes() in (before[name], expected[name])
        for name in list_visible_files(output)
    )
    assert invoke_diarize(inputs, "-o", output).exit_code == 0
    assert read_files(output) == expected


def test_invalid_output_directory_is_reported_once(inputs, tmp_path):
    (tmp_path / "file").touch()
    result = invoke_diarize(inputs, "-o", tmp_path / "file")
    assert (result.exit_code, len(list_messages(result.stderr))) == (1, 1)


def test_concurrent_runs_share_a_directory(inputs, expected_files, output):
    audio = sorted(inputs.iterdir())
    runs = [
        start_diarize(*share, "-o", output, "--jobs", 1) for share in (audio[:20], audio[4:][::-1])
    ]
    for process in runs:
        assert not has_warnings(process.communicate()[1])
        assert process.returncode == 0
    assert read_files(output) == expected_files


def test_concurrent_runs_cause_no_false_edits(inputs, expected_files, output):
    runs = [
        start_diarize(inputs, "-o", output, "--jobs", 1, "--first", who)
        for who in ("customer", "none")
    ]
    for process in runs:
        assert not has_warnings(process.communicate()[1])
        assert process.returncode == 0
    assert not has_warnings(invoke_diarize(inputs, "-o", output).stderr)
    assert read_files(output) == expected_files


def test_input_deleted_after_planning_fails_only_its_job(tmp_path, output):
    inputs = write_calls(tmp_path / "in", 3)
    batch = duologue.diarize_many(inputs, output, jobs=1)
    (inputs / "01.wav").unlink()
    outcomes = list(batch)
    assert [outcome.status for outcome in outcomes] == ["done", "failed", "done"]
    assert outcomes[1].error.startswith(f"{inputs / '01.wav'}: cannot read it")


def test_input_modified_while_read_fails_until_rerun(tmp_path, output, monkeypatch):
    audio, original = write_call(tmp_path / "a.wav"), duologue.Diarizer.diarize

    def append_and_diarize(*arguments, **options):
        write_call(audio, seconds=20)
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(duologue.Diarizer, "diarize", append_and_diarize)
        result = invoke_diarize(audio, "-o", output)
    assert (result.exit_code, list_visible_files(output)) == (1, ["failures.csv"])
    assert "still being written" in result.stderr
    assert invoke_diarize(audio, "-o", output).exit_code == 0
    assert read_table(output / "calls.csv")[0]["duration"] == "20.0"


def test_incomplete_input_is_reprocessed_after_it_grows(tmp_path, output):
    whole = write_call(tmp_path / "a.wav", seconds=20).read_bytes()
    for size, duration in [(44 + 160_000, "10.0"), (len(whole), "20.0")]:
        (tmp_path / "a.wav").write_bytes(whole[:size])
        result = invoke_diarize(tmp_path / "a.wav", "-o", output)
        assert (has_warnings(result.stderr)) == (size < len(whole))
        assert read_table(output / "calls.csv")[0]["duration"] == duration


def test_unexpected_exception_fails_only_its_job(tmp_path, output, monkeypatch):
    original = duologue.Diarizer.diarize

    def diarize_with_defect(self, audio, recording, **options):
        return 1 / 0 if recording == "00" else original(self, audio, recording=recording, **options)

    monkeypatch.setattr(duologue.Diarizer, "diarize", diarize_with_defect)
    result = invoke_diarize(write_calls(tmp_path / "in", 2), "-o", output)
    assert (result.exit_code, count_results(output)) == (1, 1)
    assert "00.wav: failed unexpectedly (ZeroDivisionError" in result.stderr
