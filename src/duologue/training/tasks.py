"""What each network is trained for: a dataset, a loss and a validation metric."""

import math

import torch
from torch import Tensor, nn

from duologue.features.fbank import MEL_BIN_COUNT, SUBSAMPLING_FACTOR
from duologue.training.datasets import ActivityDataset, SpeakerDataset
from duologue.training.losses import (
    compute_activity_loss,
    compute_am_softmax_loss,
    compute_distillation_loss,
    compute_equal_error_rate,
    pool_embeddings,
)
from duologue.training.networks import ConvNet, VadNet
from duologue.training.trainer import Task

EXCERPT_FRAMES = 30  # Output frames of 80 ms.
_SHORT_WINDOW_FRAMES, _LONG_WINDOW_FRAMES = 5, 15
_MARGIN_PER_FRAME = 0.008
_DISTILLATION_WEIGHT = 10.0
_EXCERPTS_PER_ROW = 4
_CLASSIFIED_WINDOW_COUNT = 2


def embed_concatenated(embedder: ConvNet, features: Tensor) -> Tensor:
    """Embed excerpts joined end to end, as the turns of different speakers are on a call."""
    rows = features.reshape(len(features) // _EXCERPTS_PER_ROW, -1, MEL_BIN_COUNT)
    return embedder(rows).reshape(len(features), -1, embedder.output_size)


class SpeakerTask(Task):
    """Speaker classification. If there is an `identifier`, `embedder` also learns to imitate it.

    `is_pretrained` says that the network that determines the class centers is already trained.
    """

    def __init__(
        self,
        embedder: ConvNet,
        dataset: SpeakerDataset,
        held_out: SpeakerDataset,
        batch_size: int,
        *,
        identifier: ConvNet | None = None,
        is_pretrained: bool = False,
    ) -> None:
        super().__init__(dataset.augmenter.generator)
        self.embedder, self.dataset, self.held_out = embedder, dataset, held_out
        self.identifier, self.batch_size = identifier, batch_size
        self.centers = nn.Parameter(0.09 * torch.randn(dataset.class_count, embedder.output_size))
        self.has_center: Tensor
        self.register_buffer("has_center", torch.full([dataset.class_count], not is_pretrained))

    @torch.no_grad()
    def _initialize_centers(self, embeddings: Tensor, labels: Tensor) -> None:
        """Start each class at its first embedding; random centers would undo the pretraining."""
        has_center = self.has_center[labels, None]
        self.centers[labels] = torch.where(has_center, self.centers[labels], embeddings)
        self.has_center[labels] = True

    def compute_window_loss(
        self, frame_embeddings: Tensor, labels: Tensor, targets: Tensor | None, margin: float
    ) -> Tensor:
        """Return the loss of short windows, given the identifier's `targets`, if any.

        `margin` is per output frame, since a longer window is easier to classify.
        """
        centers = self.centers if targets is None else self.centers.detach()
        labels, losses = labels.repeat_interleave(_CLASSIFIED_WINDOW_COUNT), []
        for window_frames in _SHORT_WINDOW_FRAMES, _LONG_WINDOW_FRAMES:
            windows = pool_embeddings(frame_embeddings, window_frames)
            selected = windows[:, :: windows.shape[1] // _CLASSIFIED_WINDOW_COUNT].flatten(0, 1)
            loss = compute_am_softmax_loss(selected, centers, labels, margin * window_frames)
            if targets is not None:
                loss = loss + _DISTILLATION_WEIGHT * compute_distillation_loss(windows, targets)
            losses.append(loss)
        return torch.stack(losses).mean()

    def compute_loss(self, progress_fraction: float) -> Tensor:
        tempo = math.sin(1e6 * progress_fraction)  # Pseudorandom, without reading the device.
        with torch.autocast(self.centers.device.type, enabled=False):
            frame_count = EXCERPT_FRAMES * SUBSAMPLING_FACTOR
            features, labels = self.dataset.sample_batch(self.batch_size, frame_count, tempo)
        margin = min(3 * progress_fraction, 1) * _MARGIN_PER_FRAME
        frame_embeddings = embed_concatenated(self.embedder, features)
        outputs = self.identifier(features) if self.identifier else frame_embeddings
        targets = pool_embeddings(outputs, EXCERPT_FRAMES)
        self._initialize_centers(targets[:, 0], labels)
        if self.identifier is None:
            return self.compute_window_loss(frame_embeddings, labels, None, margin)
        loss = compute_am_softmax_loss(targets[:, 0], self.centers, labels, margin * EXCERPT_FRAMES)
        return loss + self.compute_window_loss(frame_embeddings, labels, targets, margin)

    def validate(self) -> dict[str, float]:
        frame_count = EXCERPT_FRAMES * SUBSAMPLING_FACTOR
        features, labels = self.held_out.sample_batch(4 * self.batch_size, frame_count)
        return {
            f"{name} EER": compute_equal_error_rate(
                pool_embeddings(network(features), EXCERPT_FRAMES)[:, 0], labels
            )
            for name, network in self.named_children()
        }


class ActivityTask(Task):
    """Frame classification into speech, overlap, music and tone."""

    def __init__(
        self,
        vad: VadNet,
        dataset: ActivityDataset,
        held_out: ActivityDataset,
        batch_shape: tuple[int, int],
    ) -> None:
        super().__init__(dataset.augmenter.generator)
        self.vad, self.dataset, self.held_out = vad, dataset, held_out
        self.batch_shape = batch_shape
        self.state: Tensor
        self.register_buffer("state", torch.zeros(1, batch_shape[0], vad.gru.hidden_size))

    def compute_loss(self, progress_fraction: float) -> Tensor:
        with torch.autocast(self.state.device.type, enabled=False):
            features, labels = self.dataset.sample_batch(*self.batch_shape)
        # Some rows continue from another call's state, so that no state is ever a dead end.
        is_continued = self.dataset.augmenter.sample_mask(0.3, 1, len(features), 1)
        logits, state = self.vad(features, self.state * is_continued)
        self.state = state.detach()
        return compute_activity_loss(logits, labels)

    def validate(self) -> dict[str, float]:
        features, labels = self.held_out.sample_batch(2 * self.batch_shape[0], self.batch_shape[1])
        logits, _ = self.vad(features)
        errors = ((logits > 0) != labels.bool()).sum(dim=(0, 1)) / labels.sum(dim=(0, 1)).clamp(
            min=1
        )
        return {
            "loss": float(compute_activity_loss(logits, labels)),
            "speech error": float(errors[0]),
            "overlap error": float(errors[1]),
        }
