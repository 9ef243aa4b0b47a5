"""Muon (Jordan et al., 2024) for a network's inner weights, and AdamW for the rest.

torch's own Muon takes no convolutions, and works in bfloat16, which most CPUs lack.
"""

import torch
from torch import Tensor, nn

_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.05
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ADAM_RMS = 0.2  # Steps are scaled to that of AdamW's, so that one learning rate serves both.


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Optimiser:
    """Steps a network at a given learning rate."""

    def __init__(self, network: nn.Module) -> None:
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
        is_inner = [layer.bias is None or layer.weight.shape[0] == layer.weight.shape[1] for layer in layers]
        self._inner = [layer.weight for layer, inner in zip(layers[1:], is_inner[1:]) if inner]
        self._momenta = [torch.zeros_like(weight) for weight in self._inner]
        inner_ids = set(map(id, self._inner))
        rest = [weight for weight in network.parameters() if id(weight) not in inner_ids]
        self._network, self._adam = network, torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0, fused=True)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        """Take one step down the loss."""
        self._network.zero_grad()
        loss.backward()
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        with torch.no_grad():
            for weight, momentum in zip(self._inner, self._momenta):
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                direction = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                scale = learning_rate * _ADAM_RMS * max(direction.shape) ** 0.5
                weight.mul_(1 - learning_rate * _WEIGHT_DECAY).sub_(direction.view(weight.shape), alpha=scale)
