"""Runs a duologue command on the call sets, caching its results, and compares two such systems."""

import hashlib
import shutil
import subprocess
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from call_sets import CallSets, read_references

import duologue
from duologue.core.files import compute_file_digest

BOOTSTRAP_COUNT = 5000
_PIPELINE_PACKAGES = ("audio", "calls", "diarization", "enrollment", "features", "pipeline")

_read_cached_references = cache(read_references)


@dataclass(frozen=True)
class System:
    """A `duologue` command and a model file, whose results are cached under `sets.work`.

    Attributes:
        is_this_package: The command runs the imported package, so its source keys the cache too.
    """

    command: tuple[str, ...]
    model: Path | None
    sets: CallSets
    is_this_package: bool
    job_count: int = 1
    _calls: dict = field(default_factory=dict)

    @cached_property
    def directory(self) -> Path:
        digests = [self.command, self.model and compute_file_digest(self.model)]
        if self.is_this_package:
            root = Path(duologue.__file__).parent
            paths = sorted(p for name in _PIPELINE_PACKAGES for p in (root / name).rglob("*.*"))
            digests += [compute_file_digest(p) for p in paths if "__pycache__" not in p.parts]
        return self.sets.work / "results" / hashlib.sha256(repr(digests).encode()).hexdigest()[:12]

    def build_command(self, *arguments) -> list[str]:
        model_options = ["--model", self.model] if self.model else []
        return [*self.command, *map(str, [*arguments, *model_options])]

    def run_command(self, *arguments, check=True) -> bool:
        """Return whether the subcommand succeeded; with `check`, exit if it did not."""
        process = subprocess.run(self.build_command(*arguments), capture_output=True, text=True)
        if check and process.returncode:
            raise SystemExit(f"{process.args} failed:\n{process.stderr[-2000:]}")
        return not process.returncode

    def get_result_directory(self, set_name: str, voices: Path | None = None) -> Path:
        """Diarize a set with default options, unless its results are cached."""
        directory = self.directory / (f"{set_name}-{voices.stem}" if voices else set_name)
        if not directory.exists():
            partial_directory = directory.with_suffix(".partial")
            shutil.rmtree(partial_directory, ignore_errors=True)
            options = ["-o", partial_directory, "--format=json", f"--jobs={self.job_count}"]
            options += ["--voices", voices] if voices else []
            self.run_command("diarize", self.sets.get_directory(set_name), *options)
            partial_directory.rename(directory)
        return directory

    def get_calls(self, set_name: str, voices: Path | None = None) -> dict[str, duologue.Call]:
        """Return the results of a set, by recording."""
        if (set_name, voices) not in self._calls:
            directory = self.get_result_directory(set_name, voices)
            paths = sorted(self.sets.get_directory(set_name).glob("*.flac"))
            self._calls[set_name, voices] = {
                path.stem: duologue.Call.read(directory / f"{path.stem}.json") for path in paths
            }
        return self._calls[set_name, voices]

    def get_references(self, set_name: str) -> dict[str, list[duologue.Turn]]:
        return _read_cached_references(self.sets.get_directory(set_name))

    def score_set(self, set_name: str, voices: Path | None = None) -> dict:
        """Return the `TurnScore` of each recording."""
        calls = self.get_calls(set_name, voices)
        hypotheses = {recording: list(call.turns) for recording, call in calls.items()}
        return duologue.score_turns(self.get_references(set_name), hypotheses).recordings


def compute_rate(tallies) -> float:
    """Return the pooled percentage of (numerator, denominator) pairs; NaN if it is undefined."""
    numerator, denominator = np.sum(np.reshape(tallies, (-1, 2)), axis=0)
    return 100 * numerator / denominator if denominator else np.nan


def compute_paired_interval(tallies, baseline_tallies) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the difference in rates; a row is one call in both."""
    counts = np.column_stack([tallies, baseline_tallies]).astype(float)
    probabilities = np.full(len(counts), 1 / len(counts))
    totals = (
        np.random.default_rng(0).multinomial(len(counts), probabilities, BOOTSTRAP_COUNT) @ counts
    )
    rates = 100 * totals[:, ::2] / np.maximum(totals[:, 1::2], 1e-9)
    return tuple(np.percentile(rates[:, 0] - rates[:, 1], [2.5, 97.5]))
