"""The network that finds a person's points in a window."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from synth_training.keypoints.brightness import UNCHANGED_LEVEL
from synth_training.keypoints.points import JOINTS, POINTS
from synth_training.keypoints.windows import INPUT_PX

CELLS = INPUT_PX // 4  # along each side of a heatmap
TARGET_SIGMA = 1.4 / CELLS  # of a true heatmap, in window coordinates
_FINE, _MIDDLE, _COARSE = 32, 64, 112  # channels at a quarter, an eighth and a sixteenth of the input's side
_COARSE_BLOCKS = 5
_FINEST = 16  # channels at half the input's side, for the changes of brightness
_FAINT_LEVELS = 4.0  # Changes of brightness are scaled to one size, unless they are as faint as this.
_LEAST_SPREAD = 0.01
_MEDIAN_STEPS, _MEDIAN_SOFTNESS = 5, 0.05


class Sighting(NamedTuple):
    """What the finder gives for B windows, in window coordinates."""

    log_heatmaps: Tensor  # (B, POINTS, CELLS, CELLS): the log of each cell's probability
    points: Tensor  # (B, POINTS, 2): the heatmaps' means
    spreads: Tensor  # (B, POINTS): about how far off each point may be
    depths_m: Tensor  # (B, JOINTS): behind the pelvis
    presence_logits: Tensor  # (B,): that someone is there
    swap_logits: Tensor  # (B,): that the other reading is the true one


def cell_centres(device: torch.device) -> Tensor:
    """(CELLS,): along either side of a heatmap."""
    return (torch.arange(CELLS, device=device) + 0.5) * 2 / CELLS - 1


def _convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=(size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = _convolution(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


@torch.no_grad()
def at_medians(sighting: Sighting) -> Sighting:
    """With each point at its heatmap's geometric median, which is nearest on average, and spreads about that.

    The mean, which is simpler to train through, falls between the peaks where a limb may be in either of two places.
    """
    centres = cell_centres(sighting.points.device)
    heatmaps, points = sighting.log_heatmaps.exp(), sighting.points
    for _ in range(_MEDIAN_STEPS):  # Weiszfeld's iteration
        along_x, along_y = (centres - points[..., None]).square().unbind(2)
        weights = heatmaps * ((along_y + _MEDIAN_SOFTNESS**2)[..., None] + along_x[:, :, None]).rsqrt()
        total = weights.sum((2, 3))
        points = (torch.stack([weights.sum(2), weights.sum(3)], 2) * centres).sum(3) / total[..., None]
    spreads = (total**-2 - _MEDIAN_SOFTNESS**2 - TARGET_SIGMA**2).clamp(min=_LEAST_SPREAD**2).sqrt()
    return sighting._replace(points=points, spreads=spreads)


class _ChangeFeatures(nn.Module):
    """From changes of brightness (B, 2, INPUT_PX, INPUT_PX) uint8 to features on the fine grid."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(_convolution(2, _FINEST, stride=2, size=4), _convolution(_FINEST, _FINE, 2, 4))

    def forward(self, changes: Tensor) -> Tensor:
        levels = changes.float() - UNCHANGED_LEVEL
        return self.layers(levels * (levels.square().mean((2, 3), keepdim=True) + _FAINT_LEVELS**2).rsqrt())


class Finder(nn.Module):
    """A small U-Net. Most of its weights work on the coarsest grid, where they are cheap and see the whole person."""

    def __init__(self, reads_polarity: bool = False) -> None:
        super().__init__()
        self.from_changes = _ChangeFeatures() if reads_polarity else None
        self.to_fine = nn.Sequential(_convolution(1, _FINE, stride=4, size=8), _Residual(_FINE))
        self.to_middle = nn.Sequential(_convolution(_FINE, _MIDDLE, stride=2), _Residual(_MIDDLE), _Residual(_MIDDLE))
        self.to_coarse = _convolution(_MIDDLE, _COARSE, stride=2)
        self.on_coarse = nn.Sequential(*(_Residual(_COARSE) for _ in range(_COARSE_BLOCKS)))
        # Convolutions do not know where they are, and a window says much about where each point is.
        self.coarse_places = nn.Parameter(0.1 * torch.randn(1, _COARSE, CELLS // 4, CELLS // 4))
        # Each coarse cell fills four finer ones with features of their own, so that it can place an unseen point.
        self.from_coarse = nn.Sequential(_convolution(_COARSE, 4 * _MIDDLE, size=1), nn.PixelShuffle(2))
        self.from_middle = nn.Sequential(
            _Residual(_MIDDLE), _convolution(_MIDDLE, 4 * _FINE, size=1), nn.PixelShuffle(2)
        )
        self.to_heatmaps = nn.Sequential(_convolution(_FINE, 48), nn.Conv2d(48, POINTS, 1))
        self.to_depths = nn.Conv2d(_COARSE, JOINTS, 1)
        self.to_logits = nn.Sequential(nn.Linear(_COARSE, 64), nn.ReLU(), nn.Linear(64, 2))
        for head in (self.to_depths, self.to_heatmaps[-1]):
            nn.init.zeros_(head.get_parameter("weight"))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # It is faster on a CPU.

    def forward(self, windows: Tensor) -> Sighting:
        """Take (B, INPUT_PX, INPUT_PX) uint8 images, with a last axis of 3 if they have changes of brightness."""
        channels = windows.view(*windows.shape[:3], -1).permute(0, 3, 1, 2)
        first_layer, second_layer = self.to_fine
        fine = first_layer(channels[:, :1].contiguous(memory_format=torch.channels_last) / 255)
        if self.from_changes is not None:
            fine = fine + self.from_changes(channels[:, 1:].contiguous(memory_format=torch.channels_last))
        fine = second_layer(fine)
        middle = self.to_middle(fine)
        coarse = self.on_coarse(self.to_coarse(middle) + self.coarse_places)
        fine = fine + self.from_middle(middle + self.from_coarse(coarse))
        logits = self.to_heatmaps(fine).float().contiguous()
        log_heatmaps = logits.flatten(2).log_softmax(2).view_as(logits)

        heatmaps, centres = log_heatmaps.exp(), cell_centres(windows.device)
        along_x_and_y = torch.stack([heatmaps.sum(2), heatmaps.sum(3)], 2)
        points = (along_x_and_y * centres).sum(3)
        variances = (along_x_and_y.detach() * centres**2).sum(3) - points.detach() ** 2
        spreads = (variances.sum(2) - TARGET_SIGMA**2).clamp(min=_LEAST_SPREAD**2).sqrt()
        near_joints = functional.avg_pool2d(heatmaps[:, :JOINTS].detach(), 4, divisor_override=1)
        depths_m = 0.1 * (near_joints * self.to_depths(coarse).float()).sum((2, 3))
        presence_logits, swap_logits = self.to_logits(coarse.mean((2, 3))).float().unbind(1)
        return Sighting(log_heatmaps, points, spreads, depths_m, presence_logits, swap_logits)
