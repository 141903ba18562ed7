"""The inputs and options of training the default method."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from duologue.core.files import StrPath
from duologue.simulation.manifest import Utterance


class DataSplit(NamedTuple):
    """Single-speaker speech, and calls whose speech is listed completely."""

    speech: list[Utterance]
    calls: list[Utterance]

    @property
    def speakers(self) -> set[str]:
        return {utterance.speaker for utterance in self.speech + self.calls}


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingConfig:
    """The options of `bayes.train`, with every default resolved."""

    training: DataSplit
    held_out: DataSplit
    noise_paths: Sequence[StrPath]
    music_paths: Sequence[StrPath]
    step_count: int
    vad_step_count: int
    simulated_call_count: int
    batch_size: int
    has_identifier: bool
    initial_networks: Mapping[str, np.ndarray]
    device: str
    checkpoint_directory: Path | None
    seed: int

    def get_checkpoint_path(self, stage: str) -> Path | None:
        """Return the checkpoint file of `stage`, or None without a checkpoint directory."""
        return self.checkpoint_directory and self.checkpoint_directory / f"{stage}.npz"

    def compute_fingerprint(self) -> str:
        """Hash what the networks depend on, but not the device or the data's location."""
        rows = self.training.speech + self.training.calls
        values = (
            [(row.file.name, row.start, row.end, row.speaker) for row in rows],
            [Path(path).name for path in (*self.noise_paths, *self.music_paths)],
            (self.step_count, self.vad_step_count, self.simulated_call_count, self.batch_size),
            (self.has_identifier, self.seed),
            [zlib.crc32(network.tobytes()) for network in self.initial_networks.values()],
        )
        return hashlib.sha256(repr(values).encode()).hexdigest()
