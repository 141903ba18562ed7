import json
import os

import pytest
from batch_helpers import (
    invoke_diarize,
    list_messages,
    list_visible_files,
    read_table,
    write_call,
    write_legs,
    write_turns,
)

import duologue
from duologue.audio import Legs
from duologue.batch.local_executor import count_usable_cores


def diarize_by_id(inputs=(), **options):
    outcomes = list(duologue.diarize_many(inputs, jobs=1, **options))
    assert [outcome.error for outcome in outcomes if outcome.error] == []
    return {outcome.recording: outcome.call for outcome in outcomes}


def count_channels(inputs=(), **options):
    return {name: call.audio.channels for name, call in diarize_by_id(inputs, **options).items()}


def test_two_inputs_never_share_an_output(tmp_path):
    first, second = write_call(tmp_path / "mon/a.wav"), write_call(tmp_path / "tue/a.wav", 30)
    result = invoke_diarize(first, second, first, "-o", tmp_path / "out", "--force")
    assert result.exit_code == 1
    assert f"{second}: would share the name a with {first}" in result.stderr
    assert (tmp_path / "out/a.json").read_text() == duologue.diarize(first).render("json")
    assert invoke_diarize(first, second, "--format", "rttm").exit_code == 0


def test_call_cannot_replace_calls_csv(tmp_path):
    audio = [write_call(tmp_path / "calls.wav"), write_call(tmp_path / "b.wav")]
    result = invoke_diarize(*audio, "--format", "csv", "-o", tmp_path / "out", "--force")
    assert result.exit_code == 1
    assert [row["recording"] for row in read_table(tmp_path / "out/calls.csv")] == ["b"]


def test_legs_are_paired_by_name(tmp_path):
    legs = Legs(*write_legs(tmp_path / "x", "a"))
    expected = duologue.diarize(legs).turns
    assert diarize_by_id(tmp_path)["x/a"].turns == expected
    assert diarize_by_id(reversed(legs))["a"].turns == expected
    write_call(tmp_path / "x/a.wav")
    assert count_channels(tmp_path) == {"x/a-legs": 2, "x/a": 1}


def test_files_of_different_duration_are_not_paired(tmp_path):
    write_call(tmp_path / "in/check-in.wav")
    write_call(tmp_path / "in/check-out.wav", seconds=40)
    write_call(tmp_path / "in/walk-in.wav")
    for summary in ["3 done", "3 up to date"]:
        result = invoke_diarize(tmp_path / "in", "--format", "rttm", "-o", tmp_path / "out")
        assert result.exit_code == 0
        for message in ["durations differ", "walk-out.wav is not among the inputs", summary]:
            assert message in result.stderr
    names = ["calls.csv", "check-in.rttm", "check-out.rttm", "walk-in.rttm"]
    assert list_visible_files(tmp_path / "out") == names


def test_legs_option_pairs_any_names(tmp_path):
    legs = write_call(tmp_path / "rx.wav"), write_call(tmp_path / "tx.wav", 20, 30)
    printed = invoke_diarize(tmp_path, "--legs", *legs, "--format", "json").stdout
    assert printed == duologue.diarize(Legs(*legs)).render("json")


def test_symbolic_links_are_followed_and_cannot_loop(tmp_path):
    inputs = write_call(tmp_path / "in/mon/a.wav").parents[1]
    write_call(tmp_path / "elsewhere/b.wav")
    write_call(tmp_path / "beside.wav")
    for link, target in {
        "mon/again": "..",
        "up": "..",
        "latest": "mon",
        "more": "../elsewhere",
        "more/back": "../in",
        "self": "self",
    }.items():
        (inputs / link).symlink_to(target)
    assert list(diarize_by_id(inputs)) == ["mon/a", "more/b"]

    (inputs / "loop.wav").symlink_to("loop.wav")
    os.mkfifo(inputs / "pipe.wav")
    result = invoke_diarize(inputs, "-o", tmp_path / "out")
    assert result.exit_code == 1
    failed = [row["path"] for row in read_table(tmp_path / "out/failures.csv")]
    assert failed == [str(inputs / "loop.wav"), str(inputs / "pipe.wav")]
    assert len(read_table(tmp_path / "out/calls.csv")) == 2


@pytest.mark.parametrize("jobs", [1, 2])
def test_special_characters_in_file_names(tmp_path, jobs):
    ids = {
        "two  spaces": "two  spaces",
        "new\nline": "new\nline",
        os.fsdecode(b"caf\xe9"): "caf\\xe9",
        '-[*]?,"#%s': '-[*]?,"#%s',
        "通话": "通话",
        "n" * 245: "n" * 245,
    }
    for name in ids:
        write_call(tmp_path / "in" / f"{name}.wav")
    (tmp_path / "in" / os.fsdecode(b"bad\n\xff.wav")).touch()
    output = tmp_path / "out"
    for summary in ["6 done", "6 up to date"]:
        result = invoke_diarize(tmp_path / "in", "-o", output, "--jobs", jobs)
        assert (result.exit_code, len(list_messages(result.stderr))) == (1, 2)
        assert summary in result.stderr
    for name, recording in ids.items():
        assert json.loads((output / f"{name}.json").read_text("utf-8"))["recording"] == recording
        lines = (output / f"{name}.rttm").read_text("utf-8").splitlines()
        assert {len(line.split()) for line in lines} == {10}
    assert {row["recording"].lstrip("'") for row in read_table(output / "calls.csv")} == set(
        ids.values()
    )
    assert len(read_table(output / "failures.csv")) == 1


def test_call_list_sets_options_per_call(tmp_path):
    for name in ["a", "b", "rx"]:
        write_call(tmp_path / "audio" / f"{name}.wav")
    write_call(tmp_path / "audio/tx.wav", 20)
    rows = [
        "Path;ID;Other leg;Agent channel;Who opens;Agent;Queue;Duration",
        "audio/a.wav;in/7;;;agent;Ann;=sales;0:10",
        "audio/b.wav;;;;Customer;;billing;",
        "audio/rx.wav;pair;audio/tx.wav;right;;;;",
    ]
    listed, output = tmp_path / "list.csv", tmp_path / "out"
    listed.write_text("\r\n".join(rows), "utf-8-sig")
    assert invoke_diarize("--calls", listed, "--first", "agent", "-o", output).exit_code == 0

    legs = Legs(tmp_path / "audio/rx.wav", tmp_path / "audio/tx.wav")
    expected = {
        "in/7": (tmp_path / "audio/a.wav", {"first": "agent", "agent_name": "Ann"}),
        "b": (tmp_path / "audio/b.wav", {"first": "customer"}),
        "pair": (legs, {"first": "agent", "agent_channel": "right"}),
    }
    for name, (source, options) in expected.items():
        call = duologue.diarize(source, recording=name, **options)
        assert (output / f"{name}.json").read_text() == call.render("json")
    columns = ["recording", "agent_name", "Queue", "duration", "list_Duration"]
    assert [[row[column] for column in columns] for row in read_table(output / "calls.csv")] == [
        ["b", "", "billing", "10.0", ""],
        ["in/7", "Ann", "'=sales", "10.0", "0:10"],
        ["pair", "", "", "10.0", ""],
    ]

    listed.write_text("\n".join(rows).replace("billing", "care").replace(";agent;", ";customer;"))
    assert "1 done" in invoke_diarize("--calls", listed, "--first", "agent", "-o", output).stderr
    assert read_table(output / "calls.csv")[0]["Queue"] == "care"


def test_call_list_applies_to_calls_of_an_input_directory(tmp_path):
    for name in ["mon/a", "mon/b"]:
        write_call(tmp_path / "in" / f"{name}.wav")
    write_legs(tmp_path / "in", "c")
    (listed := tmp_path / "list.csv").write_text("file,agent\nmon/a.wav,Ann\nc-out.wav,Bo\n")
    calls = diarize_by_id(tmp_path / "in", calls=listed)
    assert {name: call.agent_name for name, call in calls.items()} == {
        "mon/a": "Ann",
        "mon/b": None,
        "c": "Bo",
    }


def test_invalid_row_fails_only_its_job(tmp_path):
    for name in "abcdef":
        write_call(tmp_path / f"{name}.wav")
    rows = [
        "a.wav,,",
        "b.wav,../b,",
        "c.wav,,2",
        "gone.wav,,",
        "a.wav,again,",
        "d.wav,a,",
        "e.wav,/e,",
    ]
    (listed := tmp_path / "list.csv").write_text("\n".join(["path,id,agent_channel", *rows]))
    result = invoke_diarize("--calls", listed, "--format", "rttm", "-o", tmp_path / "out")
    assert result.exit_code == 1
    for named in [*(f"list.csv:{line}: " for line in (3, 4, 6, 8)), "gone.wav: ", "d.wav: "]:
        assert result.stderr.count(named) == 1
    assert list_visible_files(tmp_path / "out") == ["a.rttm", "calls.csv", "failures.csv"]
    assert not list(tmp_path.glob("*.rttm"))


def test_row_that_contradicts_the_options_fails_only_its_job(tmp_path):
    write_call(tmp_path / "a.wav")
    write_call(tmp_path / "b.wav")
    (listed := tmp_path / "list.csv").write_text("path,agent_channel\na.wav,left\nb.wav,\n")
    bad, good = duologue.diarize_many(calls=listed, channels="mix", jobs=1)
    assert good.status == "done"
    assert "a.wav: agent_channel contradicts" in bad.error


def test_invalid_row_is_not_processed_with_defaults(tmp_path):
    for name in ["a", "b-in", "b-out"]:
        write_call(tmp_path / "in" / f"{name}.wav")
    rows = "path,other_leg,first\na.wav,,custmer\nb-in.wav,b-out.wav,custmer\n"
    (listed := tmp_path / "in/list.csv").write_text(rows)
    assert invoke_diarize(tmp_path / "in", "--calls", listed, "-o", tmp_path / "out").exit_code == 1
    assert list_visible_files(tmp_path / "out") == ["failures.csv"]


def test_one_turns_file_serves_several_calls(tmp_path):
    both = tmp_path / "all.rttm"
    parts = write_turns(tmp_path / "a.rttm"), write_turns(tmp_path / "b.rttm", "customer", "agent")
    both.write_text("".join(part.read_text() for part in parts))
    audio = [write_call(tmp_path / f"{name}.wav") for name in "abc"]
    a, b, c = duologue.diarize_many(audio, turns=both, jobs=1)
    assert (a.call.turns[0].speaker, b.call.turns[0].speaker) == ("agent", "customer")
    assert "has nothing for the recording c" in c.error


def test_jobs_default_to_the_usable_cores(monkeypatch):
    assert 1 <= count_usable_cores() <= os.process_cpu_count()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    assert count_usable_cores() == 1
