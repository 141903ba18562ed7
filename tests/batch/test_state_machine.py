"""Random sequences of runs, edits, deletions and kills leave an output directory consistent.

The checks parse the files directly, and compare them with a model and with `duologue.diarize`.
"""

import itertools
import json
import shutil
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from batch_helpers import RATE, load_samples, read_files, read_table, write_call
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import duologue
from duologue.batch import verification
from duologue.batch.call_outputs import read_call, save_correction
from duologue.batch.manifest import compute_record_key
from duologue.batch.output_directory import OutputDirectory
from duologue.storage.local import LocalStore

pytestmark = pytest.mark.filterwarnings("ignore::duologue.DuologueWarning")

NAMES = ("a", "b", "c")
SUFFIXES = (".rttm", ".json", ".csv")
SECONDS = 10
names = st.sampled_from(NAMES)
formats = st.sampled_from(["rttm,json", "rttm", "json", "csv,json"])
first_speakers = st.sampled_from([None, "customer", "none"])


class SimulatedKill(BaseException):
    pass


@cache
def compute_expected_turns(start, first):
    samples = load_samples()[start * RATE : (start + SECONDS) * RATE]
    call = duologue.diarize((samples, RATE), first=first)
    return sorted((turn.start, turn.end, turn.speaker) for turn in call.turns)


def parse_turns(path):
    if path.suffix == ".json":
        rows = json.loads(path.read_text())["turns"]
    elif path.suffix == ".csv":
        rows = read_table(path)
    else:
        lines = [line.split() for line in path.read_text().splitlines()]
        rows = [{"start": f[3], "end": float(f[3]) + float(f[4]), "speaker": f[7]} for f in lines]
    return sorted((float(r["start"]), round(float(r["end"]), 3), r["speaker"]) for r in rows)


class OutputDirectoryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.patches = ExitStack()
        self.output = self.root / "out"
        self.labels = (f"{number}" for number in itertools.count(1042))
        self.audio_starts = {}  # None for a file that is not audio.
        self.corrections = {}  # The audio's start and the corrected turns, by name.
        self.result_starts = {}  # The audio of each call's stored result.
        self.edited_names = set()  # Calls whose edits no run has seen yet.
        self.failed_names = set()
        self.is_interrupted = False

    def teardown(self):
        self.patches.close()
        shutil.rmtree(self.root)

    @initialize(min_cached_call_count=st.sampled_from([1, 1000]))
    def process_initial_calls(self, min_cached_call_count):
        self.patches.enter_context(
            patch.object(verification, "MIN_CACHED_CALL_COUNT", min_cached_call_count)
        )
        for index, name in enumerate(NAMES):
            self.replace_audio(name, index)
        self.run(set(NAMES), "rttm,json", None, "normal", None)

    def read_outputs(self):
        return read_files(self.output) | {".duologue/status-cache": b""}

    def list_files(self, name):
        return [path for s in SUFFIXES if (path := self.output / f"{name}{s}").exists()]

    def is_correctable(self, name):
        is_stale = self.result_starts.get(name) != self.audio_starts[name]
        return not (name in self.edited_names or (self.is_interrupted and is_stale))

    def run_batch(self, selected, columns, **options):
        audio = [self.root / f"{name}.wav" for name in sorted(selected)]
        if columns is not None:
            rows = [["path", *columns], *([path.name, *columns] for path in audio)]
            options["calls"] = self.root / "list.csv"
            options["calls"].write_text("".join(",".join(row) + "\n" for row in rows))
        outcomes = duologue.diarize_many(audio, self.output, jobs=1, **options)
        return {outcome.recording: outcome.status for outcome in outcomes}

    @rule(name=names, start=st.sampled_from([None, 0, 1, 2, 20]))
    def replace_audio(self, name, start):
        self.audio_starts[name] = start
        if start is None:
            (self.root / f"{name}.wav").write_text("not audio")
        else:
            write_call(self.root / f"{name}.wav", start, SECONDS)

    @rule(name=names, suffix=st.sampled_from([".rttm", ".json"]))
    def rename_speaker_in_file(self, name, suffix):
        path = self.output / f"{name}{suffix}"
        if not path.exists() or not self.is_correctable(name) or self.is_damaged(path):
            return
        old_label, new_label = parse_turns(path)[0][2], next(self.labels)
        template = " {} " if suffix == ".rttm" else '"speaker": "{}"'
        text = path.read_text().replace(template.format(old_label), template.format(new_label))
        path.write_text(text)
        self.corrections[name] = parse_turns(path)
        self.edited_names.add(name)

    @precondition(lambda self: not self.is_interrupted)
    @rule(name=names)
    def delete_last_turn_in_review(self, name):
        if not self.list_files(name) or name in self.edited_names:
            return
        directory, key = OutputDirectory(self.output), compute_record_key(name)
        call, version = read_call(directory, key)
        if len(call.turns) > 1:
            save_correction(
                directory, key, replace(call, turns=call.turns[:-1]), expected_version=version
            )
            self.corrections[name] = [(t.start, t.end, t.speaker) for t in call.turns[:-1]]

    @staticmethod
    def is_damaged(path):
        return not path.read_bytes().endswith(b"\n")

    @precondition(lambda self: not self.is_interrupted)
    @rule(
        name=st.sampled_from([*NAMES, "calls"]),
        suffix=st.sampled_from(SUFFIXES),
        size=st.sampled_from([0, 30]),
    )
    def truncate_file(self, name, suffix, size):
        if (path := self.output / f"{name}{suffix}").exists() and name not in self.edited_names:
            path.write_bytes(path.read_bytes()[:size])

    @rule(name=names, count=st.integers(1, 3))
    def delete_files(self, name, count):
        paths = self.list_files(name)
        if name not in self.edited_names:
            for path in paths[: min(count, len(paths) - (name in self.corrections))]:
                path.unlink()

    @rule(write_count=st.integers(0, 12), formats=formats, first=first_speakers)
    def kill_run(self, write_count, formats, first):
        writes = itertools.count()

        def kill_before(method):
            def write(*arguments):
                if next(writes) >= write_count:
                    raise SimulatedKill
                method(*arguments)

            return write

        methods = {
            name: kill_before(getattr(LocalStore, name)) for name in ("write_file", "remove_file")
        }
        self.is_interrupted = True
        # A call that fails changes failures.csv, which the model tracks for complete runs only.
        selected = {name for name in set(NAMES) - self.failed_names if not self.is_failing(name)}
        selected = {n for n in selected if self.result_starts.get(n) == self.audio_starts[n]}
        with patch.multiple(LocalStore, **methods), suppress(SimulatedKill):
            self.run_batch(selected, None, formats=formats, first=first)

    def is_failing(self, name):
        is_other_audio = self.result_starts.get(name) != self.audio_starts[name]
        return self.audio_starts[name] is None or (name in self.corrections and is_other_audio)

    @rule(
        selected=st.sets(names, min_size=1),
        formats=formats,
        first=first_speakers,
        mode=st.sampled_from(["normal", "normal", "force", "discard_corrections"]),
        columns=st.sampled_from([None, ["queue"], ["queue", "card_number"]]),
    )
    def run(self, selected, formats, first, mode, columns):
        options = {"formats": formats, "first": first}
        for name in selected:
            if mode == "discard_corrections" and self.audio_starts[name] is not None:
                self.corrections.pop(name, None)
        failing = {name for name in selected if self.is_failing(name)}
        statuses = self.run_batch(
            selected, columns, **options, **{mode: True} if mode != "normal" else {}
        )
        assert {name for name, status in statuses.items() if status == "failed"} == failing
        self.failed_names = (self.failed_names - selected) | failing
        self.edited_names, self.is_interrupted = set(), False
        for name in selected - failing:
            self.result_starts[name] = self.audio_starts[name]
            expected = self.corrections.get(name) or compute_expected_turns(
                self.audio_starts[name], first
            )
            for extension in formats.split(","):
                assert parse_turns(self.output / f"{name}.{extension}") == expected
        for name in failing - self.corrections.keys():
            assert self.list_files(name) == []
        self.assert_consistent()
        files = self.read_outputs()
        if columns == ["queue"]:
            assert not any(b"card_number" in content for content in files.values())
        assert "done" not in self.run_batch(selected, columns, **options).values()
        assert self.read_outputs() == files

    def assert_consistent(self):
        def read_rows(name):
            path = self.output / name
            return {row["recording"]: row for row in read_table(path)} if path.exists() else {}

        rows = read_rows("calls.csv")
        assert read_rows("failures.csv").keys() == self.failed_names
        assert rows.keys() == {name for name in NAMES if self.list_files(name)} - self.failed_names
        for name in NAMES:
            versions = [parse_turns(path) for path in self.list_files(name)]
            if name in self.corrections:
                assert versions
                versions.append(self.corrections[name])
            assert all(turns == versions[0] for turns in versions)
            if name in rows:
                assert int(rows[name]["speakers"]) == len({label for *_, label in versions[0]})
                for role in ("agent", "customer"):
                    seconds = sum(end - start for start, end, label in versions[0] if label == role)
                    if seconds:
                        assert float(rows[name][f"{role}_talk_time"]) == pytest.approx(seconds)


TestOutputDirectory = OutputDirectoryMachine.TestCase
TestOutputDirectory.settings = settings(
    max_examples=20,
    stateful_step_count=25,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # Shrinking a failure takes minutes.
    suppress_health_check=list(HealthCheck),
)
