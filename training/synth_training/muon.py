"""Muon (Jordan et al., 2024), which steps a weight matrix equally far in all the directions of its momentum.

torch's own Muon takes no convolutions, and works in bfloat16, which most CPUs lack.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.7750, 2.0315), 5
_ADAM_RMS = 0.2  # Steps are scaled to that of AdamW's, so that one learning rate serves both.
_NARROWEST = 16


def suits_muon(weights: Tensor) -> bool:
    """Whether these weights are a matrix or a convolution's filters, with enough directions to even out."""
    return weights.ndim >= 2 and min(len(weights), weights[0].numel()) >= _NARROWEST


def _newton_schulz(gram: Tensor, steps: int) -> Tensor:
    """What so many steps multiply a matrix by. Each is a polynomial of its Gram matrix, which is square and small."""
    a, b, c = _NEWTON_SCHULZ
    factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal().add_(a)
    return factor if steps == 1 else _newton_schulz(factor @ gram @ factor, steps - 1) @ factor


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and with its singular values brought near one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    # In 16 bits, the Gram matrix's rounding would grow without bound over several steps.
    steps_at_once = _NEWTON_SCHULZ_STEPS if matrix.dtype == torch.float32 else 1
    for _ in range(_NEWTON_SCHULZ_STEPS // steps_at_once):
        matrix = _newton_schulz(matrix @ matrix.T, steps_at_once) @ matrix
    return matrix


class Muon(torch.optim.AdamW):
    """Muon for the parameter groups in which `muon` is true, and AdamW for the others."""

    working_dtype = torch.float32  # of the orthogonalisation; bfloat16 does as well, and is faster where it is native

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, and return what the closure does."""
        loss = closure() if closure else None
        for group in self.param_groups:
            for weights in group["params"]:
                if group.get("muon") and weights.grad is not None:
                    self._step_matrix(weights, weights.grad, group["lr"], group["weight_decay"])
                    weights.grad = None  # So AdamW passes them over.
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrix(self, weights: Tensor, gradient: Tensor, learning_rate: float, weight_decay: float) -> None:
        state = self.state[weights]
        if not state:  # AdamW looks for a `step` when it loads a state.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weights))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1).to(self.working_dtype))
        step_size = learning_rate * _ADAM_RMS * max(direction.shape) ** 0.5
        weights.mul_(1 - learning_rate * weight_decay).sub_(direction.reshape(weights.shape), alpha=step_size)
