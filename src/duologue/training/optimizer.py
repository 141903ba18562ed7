"""The Muon optimizer (Jordan et al. 2024).

`torch.optim.Muon` always computes in bfloat16, which takes longer than the forward and backward
passes together on a processor without native support for it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_ITERATION_COUNT = 5
_ADAMW_UPDATE_RMS = 0.2


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Return `matrix` with all its singular values moved close to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    result = (matrix / (matrix.norm() + 1e-7)).to(
        torch.bfloat16 if matrix.is_cuda else matrix.dtype
    )
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_ITERATION_COUNT):
        gram = result @ result.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.addmm(result, polynomial, result, beta=linear)
    return result


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalized updates, scaled to share AdamW's learning rate."""

    def __init__(self, matrices: Iterable[Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["momentum"] = torch.zeros_like(matrix)
                momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
                update = _orthogonalize(matrix.grad.lerp(momentum, _MOMENTUM))
                scale = _ADAMW_UPDATE_RMS * max(matrix.shape) ** 0.5
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-group["lr"] * scale)
