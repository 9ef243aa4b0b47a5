"""Heatmaps (N, J, s, s) that span a view of `side_px`, and points (N, J, 2) in that view's pixels."""

import torch
from torch import Tensor


def _cell_centres(cells: int, side_px: int, device: torch.device) -> Tensor:
    return (torch.arange(cells, device=device) + 0.5) * (side_px / cells) - 0.5


def gaussians(points: Tensor, cells: int, side_px: int, sigma_px: float) -> Tensor:
    """A Gaussian around each point, with a peak of 1."""
    sigmas_away = (_cell_centres(cells, side_px, points.device) - points[..., None]) / sigma_px
    across, down = (-0.5 * sigmas_away.square()).exp().unbind(-2)
    return down[..., :, None] * across[..., None, :]


def placement_loss(logits: Tensor, points: Tensor, side_px: int) -> Tensor:
    """Cross-entropy over positions, for the points that are known and in view."""
    counted, cells = ((points > -0.5) & (points < side_px - 0.5)).all(-1), logits.shape[-1]
    wanted = gaussians(points.nan_to_num().clamp(0, side_px - 1), cells, side_px, 0.6 * side_px / cells).flatten(2)
    entropy = -(wanted * logits.flatten(2).log_softmax(-1)).sum(-1) / wanted.sum(-1)
    return (entropy * counted).sum() / counted.sum().clamp(1)


def peaks(heatmaps: Tensor, side_px: int) -> Tensor:
    """The softmax's centre of mass around each map's highest cell."""
    cells, flat = heatmaps.shape[-1], heatmaps.flatten(2)
    centres, highest = _cell_centres(cells, side_px, heatmaps.device), flat.argmax(-1)
    highest_px = torch.stack([centres[highest % cells], centres[highest // cells]], -1)
    near = gaussians(highest_px, cells, side_px, sigma_px=2 * side_px / cells)
    mass = flat.softmax(-1).reshape(heatmaps.shape) * near
    return torch.stack([(mass.sum(axis) * centres).sum(-1) for axis in (-2, -1)], -1) / mass.sum((-1, -2))[..., None]
