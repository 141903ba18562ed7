"""The optimization loop, with validation and checkpoints."""

import logging
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from duologue.core.errors import InputError, Option, UsageError
from duologue.core.files import write_atomically
from duologue.core.progress import Progress
from duologue.diarization.model_file import read_archive
from duologue.training.networks import ConvNet
from duologue.training.optimizer import Muon

CHECKPOINT_FORMAT_VERSION = 1
_VALIDATION_COUNT = 10

logger = logging.getLogger(__name__)


class Task(nn.Module):
    """Networks and their objective. All random draws come from `generator`."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    @abstractmethod
    def compute_loss(self, progress_fraction: float) -> Tensor:
        """Return the loss on a new batch, when `progress_fraction` of the steps are done."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Return metrics on held-out data, by name."""


@dataclass(frozen=True, kw_only=True)
class TrainerConfig:
    """The settings of one optimization.

    Attributes:
        checkpoint_path: The file to resume from and to save to, if any.
        fingerprint: Identifies the data and options. A checkpoint with another one is refused.
        freeze_batch_norm: Keep the normalization statistics, as fine-tuning needs.
    """

    description: str
    step_count: int
    device: torch.device
    seed: int = 0
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    freeze_batch_norm: bool = False
    checkpoint_path: Path | None = None
    checkpoint_interval_seconds: float = 60.0
    fingerprint: str = ""


def select_device(name: str) -> torch.device:
    """Return the device for `name`: `cpu`, `cuda`, or `auto` for a GPU if there is one.

    Raises:
        UsageError: `name` is unknown, or is `cuda` and PyTorch finds no GPU.
    """
    if name not in ("auto", "cpu", "cuda"):
        raise UsageError(t"{Option('device')} is {name!r}", hint="use auto, cpu or cuda")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError(
            t"{Option('device', 'cuda')} needs an NVIDIA GPU, and PyTorch finds none",
            hint=t"check the driver, or use {Option('device', 'cpu')}",
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def read_checkpoint(path: Path | None, fingerprint: str) -> dict[str, np.ndarray] | None:
    """Return the arrays in `path`, or None if there is no such file.

    Raises:
        InputError: The file is damaged, or was written for another `fingerprint`.
    """
    if path is None or not path.exists():
        return None
    hint = "delete it, or name another checkpoint directory"
    arrays, _ = read_archive(path, "checkpoint", CHECKPOINT_FORMAT_VERSION, hint)
    if str(arrays.pop("fingerprint", "")) != fingerprint:
        raise InputError("checkpoint of other data or options", path=path, hint=hint)
    return arrays


def write_checkpoint(path: Path | None, fingerprint: str, arrays: dict[str, np.ndarray]) -> None:
    """Replace `path`, if given, atomically."""
    if path is not None:
        header = {
            "format": np.array(CHECKPOINT_FORMAT_VERSION),
            "fingerprint": np.array(fingerprint),
        }
        with write_atomically(path) as file:
            np.savez(file, allow_pickle=False, **header, **arrays)


def _build_optimizers(task: Task, config: TrainerConfig) -> list[torch.optim.Optimizer]:
    """Muon for the inner convolutions, and AdamW for all other parameters."""
    networks = [module for module in task.modules() if isinstance(module, ConvNet)]
    matrices = [layer.matrix for network in networks for layer in network.layers[1:-1]]
    others = [p for p in task.parameters() if all(p is not matrix for matrix in matrices)]
    return [
        Muon(matrices, lr=config.learning_rate, weight_decay=config.weight_decay),
        torch.optim.AdamW(others, weight_decay=config.weight_decay / 5, fused=True),
    ]


def _get_state(task: Task, optimizers: Sequence[torch.optim.Optimizer]) -> dict[str, np.ndarray]:
    tensors = {f"task/{name}": value for name, value in task.state_dict().items()}
    for index, optimizer in enumerate(optimizers):
        for parameter, values in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{parameter}/{name}": value for name, value in values.items()}
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}


def _set_state(
    task: Task, optimizers: Sequence[torch.optim.Optimizer], arrays: dict[str, np.ndarray]
) -> None:
    task.load_state_dict({name: torch.tensor(arrays[f"task/{name}"]) for name in task.state_dict()})
    for index, optimizer in enumerate(optimizers):
        state = optimizer.state_dict()
        for key in arrays:
            if key.startswith(f"{index}/"):
                _, parameter, name = key.split("/")
                state["state"].setdefault(int(parameter), {})[name] = torch.tensor(arrays[key])
        optimizer.load_state_dict(state)


def _log_validation(task: Task, config: TrainerConfig, step: int, loss: Tensor) -> None:
    task.eval()
    task.generator.manual_seed(config.seed)
    with torch.no_grad():
        metrics = "".join(f", {name} {value:.4f}" for name, value in task.validate().items())
    logger.info("%s, step %d: training loss %.3f%s", config.description, step, loss.item(), metrics)


def optimize(task: Task, config: TrainerConfig, progress: Progress) -> None:
    """Train `task` in place, and leave it in evaluation mode on `config.device`.

    Each step's batch depends only on the seed and the step, so a resumed run on the CPU gives the
    same weights as an uninterrupted one.
    """
    task.to(config.device)
    optimizers, first_step = _build_optimizers(task, config), 0
    if arrays := read_checkpoint(config.checkpoint_path, config.fingerprint):
        _set_state(task, optimizers, arrays)
        first_step = int(arrays["step"])
    saved_at, steps = time.monotonic(), range(first_step + 1, config.step_count + 1)
    for step in progress(steps, config.description, len(steps)):
        fraction = (step - 1) / config.step_count
        if not task.training or step == steps.start:
            for module in task.modules():
                module.training = not (
                    config.freeze_batch_norm and isinstance(module, nn.BatchNorm2d)
                )
        task.generator.manual_seed(config.seed * 1_000_003 + step)
        with torch.autocast("cuda", torch.bfloat16, enabled=config.device.type == "cuda"):
            loss = task.compute_loss(fraction)
        loss.backward()
        nn.utils.clip_grad_norm_(task.parameters(), 5.0)
        schedule = min(0.02 + 50 * fraction, 1.0, 1.4 * (1 - fraction))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = config.learning_rate * schedule
            optimizer.step()
            optimizer.zero_grad()
        if step * _VALIDATION_COUNT % config.step_count < _VALIDATION_COUNT:
            _log_validation(task, config, step, loss)
        is_due = time.monotonic() - saved_at >= config.checkpoint_interval_seconds
        if config.checkpoint_path and (is_due or step == config.step_count):
            arrays = _get_state(task, optimizers) | {"step": np.array(step)}
            write_checkpoint(config.checkpoint_path, config.fingerprint, arrays)
            saved_at = time.monotonic()
    task.eval()
