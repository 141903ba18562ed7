"""Training losses and validation metrics."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

_COSINE_SCALE = 30.0
_ACTIVITY_CLASS_WEIGHTS = (1.0, 1.0, 0.3, 0.3)  # Speech, overlap, music and tone.


def pool_embeddings(frame_embeddings: Tensor, window_frames: int) -> Tensor:
    """Return unit-length means (batch, windows, dim) over consecutive windows of frames."""
    return normalize(frame_embeddings.unflatten(1, (-1, window_frames)).mean(dim=2), dim=-1)


def compute_am_softmax_loss(
    embeddings: Tensor, centers: Tensor, labels: Tensor, margin: float
) -> Tensor:
    """Additive-margin softmax (Wang et al. 2018) of `embeddings` (batch, dim) of unit length."""
    logits = ((_COSINE_SCALE * embeddings) @ normalize(centers).T).float()
    margins = torch.full_like(logits[:, :1], -_COSINE_SCALE * margin)
    return cross_entropy(logits.scatter_add_(1, labels[:, None], margins), labels)


def compute_distillation_loss(embeddings: Tensor, targets: Tensor) -> Tensor:
    """Mean cosine distance between vectors of unit length; `targets` get no gradient."""
    return 1 - (embeddings * targets.detach()).sum(dim=-1).mean()


def compute_activity_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Weighted binary cross-entropy, summed over the activity classes on the last axis."""
    losses = binary_cross_entropy_with_logits(logits, labels, reduction="none").mean(dim=(0, 1))
    return torch.stack(
        [w * loss for w, loss in zip(_ACTIVITY_CLASS_WEIGHTS, losses, strict=True)]
    ).sum()


def compute_equal_error_rate(embeddings: Tensor, labels: Tensor) -> float:
    """Equal error rate of cosine scoring over all pairs of `embeddings` of unit length."""
    first, second = torch.triu_indices(len(labels), len(labels), 1, device=labels.device)
    order = (embeddings @ embeddings.T)[first, second].argsort()
    is_target = (labels[first] == labels[second])[order]
    miss_rates = is_target.cumsum(0) / is_target.sum()
    false_accept_rates = 1 - (~is_target).cumsum(0) / (~is_target).sum()
    return float(torch.maximum(miss_rates, false_accept_rates).min())
