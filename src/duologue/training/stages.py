"""Trains and exports the networks, resuming after the last checkpoint."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from duologue.core.progress import Progress
from duologue.features.fbank import SUBSAMPLING_FACTOR
from duologue.simulation.sounds import SoundLibrary
from duologue.training.augmentation import Augmenter
from duologue.training.config import DataSplit, TrainingConfig
from duologue.training.corpus import Corpus, read_corpus, render_sound_bank
from duologue.training.datasets import ActivityDataset, SpeakerDataset
from duologue.training.export import (
    export_embedder,
    export_vad,
    import_embedder,
    import_vad,
    project_output,
    restore_batch_norm,
)
from duologue.training.networks import (
    EMBEDDER_LAYERS,
    IDENTIFIER_LAYERS,
    ConvLayerConfig,
    ConvNet,
    VadNet,
)
from duologue.training.tasks import ActivityTask, SpeakerTask
from duologue.training.trainer import (
    Task,
    TrainerConfig,
    optimize,
    read_checkpoint,
    select_device,
    write_checkpoint,
)
from duologue.training.whitening import fit_wccn

type Arrays = dict[str, np.ndarray]

_LEARNING_RATE = 4e-3
_PRETRAINED_LEARNING_RATE = 1.5e-3
_WCCN_BATCH_COUNT = 30
_SEGMENT_FRAMES, _CLUSTER_FRAMES = 12 * SUBSAMPLING_FACTOR, 50 * SUBSAMPLING_FACTOR


class NetworkTrainer:
    """Runs the stages of one training. The audio is read only if a stage is unfinished."""

    def __init__(self, config: TrainingConfig, progress: Progress) -> None:
        self._config, self._progress = config, progress
        self._device = select_device(config.device)
        self._fingerprint = config.compute_fingerprint()

    def _read_corpus(self, split: DataSplit, call_count: int, stream: int) -> Corpus:
        rng = np.random.default_rng([self._config.seed, stream])
        return read_corpus(split.speech, split.calls, call_count, rng, self._progress)

    @cached_property
    def _corpora(self) -> tuple[Corpus, Corpus]:
        call_count = self._config.simulated_call_count
        return (
            self._read_corpus(self._config.training, call_count, 0),
            self._read_corpus(self._config.held_out, max(call_count // 20, 4), 1),
        )

    @cached_property
    def _augmenter(self) -> Augmenter:
        library = SoundLibrary.read(self._config.noise_paths, self._config.music_paths)
        rng = np.random.default_rng([self._config.seed, 2])
        return Augmenter(render_sound_bank(library, rng), self._device)

    def _optimize(self, task: Task, stage: str, description: str, step_count: int) -> None:
        is_pretrained = stage in self._config.initial_networks
        config = TrainerConfig(
            description=description,
            step_count=step_count,
            device=self._device,
            seed=self._config.seed,
            learning_rate=_PRETRAINED_LEARNING_RATE if is_pretrained else _LEARNING_RATE,
            checkpoint_path=self._config.get_checkpoint_path(f"{stage}_state"),
            fingerprint=self._fingerprint,
        )
        optimize(task, config, self._progress)

    def _train_vad(self) -> Arrays:
        batch_size = self._config.batch_size
        dataset, held_out = (ActivityDataset(corpus, self._augmenter) for corpus in self._corpora)
        # Long rows teach the GRU to track levels, so rows get longer before they get more.
        frame_count = int(np.clip(batch_size + 22, 100, 300)) * SUBSAMPLING_FACTOR
        features = dataset.sample_batch(min(batch_size, 128), 400)[0].cpu()
        vad = VadNet()
        if (initial := self._config.initial_networks.get("detector")) is not None:
            vad = import_vad(initial)
            restore_batch_norm(vad.encoder, features)
        task = ActivityTask(vad, dataset, held_out, (max(batch_size // 8, 8), frame_count))
        self._optimize(task, "detector", "VAD", self._config.vad_step_count)
        return {"detector": export_vad(vad.cpu(), features)}

    @torch.no_grad()
    def _embed(
        self, network: ConvNet, dataset: SpeakerDataset, frame_count: int
    ) -> tuple[Tensor, np.ndarray]:
        batches = (
            dataset.sample_batch(self._config.batch_size, frame_count)
            for _ in range(_WCCN_BATCH_COUNT)
        )
        pairs = [(normalize(network(features).mean(dim=1)), labels) for features, labels in batches]
        embeddings, labels = (torch.cat(column).cpu() for column in zip(*pairs, strict=True))
        return embeddings, labels.numpy()

    def _build_network(
        self, name: str, layers: Sequence[ConvLayerConfig], features: Tensor
    ) -> ConvNet:
        if name not in self._config.initial_networks:
            return ConvNet(layers)
        network = import_embedder(self._config.initial_networks[name])
        restore_batch_norm(network, features)
        return network

    def _train_speaker_networks(self) -> Arrays:
        config, (corpus, held_out) = self._config, self._corpora
        dataset = SpeakerDataset(corpus.sessions, self._augmenter)
        features = dataset.sample_batch(min(config.batch_size, 128), _CLUSTER_FRAMES)[0].cpu()
        embedder, identifier = self._build_network("embedder", EMBEDDER_LAYERS, features), None
        if not config.step_count:
            kept = {k: v for k, v in config.initial_networks.items() if k != "detector"}
            return kept | {"embedder": export_embedder(embedder, features)}
        if config.has_identifier:
            identifier = self._build_network("identifier", IDENTIFIER_LAYERS, features)
        task = SpeakerTask(
            embedder,
            dataset,
            SpeakerDataset(held_out.sessions, self._augmenter, speeds=[20]),
            config.batch_size,
            identifier=identifier,
            is_pretrained=("identifier" if identifier else "embedder") in config.initial_networks,
        )
        self._optimize(task, "embedder", "Embedder", config.step_count)
        dataset.speeds = [20]
        arrays = self._export_embedder(embedder, dataset, features)
        if identifier:
            arrays["identifier"] = export_embedder(identifier.cpu(), features)
        return arrays

    def _export_embedder(
        self, embedder: ConvNet, dataset: SpeakerDataset, features: Tensor
    ) -> Arrays:
        """Remove the direction that all speakers share, and whiten what varies within one."""
        embeddings, labels = self._embed(embedder, dataset, _SEGMENT_FRAMES)
        direction = normalize(embeddings.mean(dim=0), dim=0)
        centering = torch.eye(len(direction)) - torch.outer(direction, direction)
        wccn = torch.from_numpy(fit_wccn((embeddings @ centering).numpy(), labels, floor=0.3))
        project_output(embedder, (centering @ wccn).to(self._device))
        embeddings, labels = self._embed(embedder, dataset, _CLUSTER_FRAMES)
        return {
            "voice_space": fit_wccn(embeddings.numpy(), labels, floor=0.1),
            "embedder": export_embedder(embedder.cpu(), features),
        }

    def _run_stage(self, stage: str, train: Callable[[], Arrays]) -> Arrays:
        path = self._config.get_checkpoint_path(stage)
        if (arrays := read_checkpoint(path, self._fingerprint)) is None:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(self._config.seed)  # Initializes the weights.
                self._augmenter.generator.manual_seed(self._config.seed)
                arrays = train()
            write_checkpoint(path, self._fingerprint, arrays)
        return arrays

    def train(self) -> Arrays:
        """Return the model file's arrays of the networks."""
        arrays = self._run_stage("detector", self._train_vad)
        return arrays | self._run_stage("embedder", self._train_speaker_networks)
