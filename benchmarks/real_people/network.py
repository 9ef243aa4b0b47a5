"""A small heatmap network, which can also give limb directions."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.real_people import poses
from benchmarks.real_people.crops import INPUT_PX

_HEATMAP_PX = INPUT_PX // 4
_FINE, _MIDDLE, _COARSE = 32, 48, 80  # channels at a quarter, an eighth and a sixteenth of the input's side
_HIDDEN = 128


class Prediction(NamedTuple):
    """What the network gives for a batch."""

    log_heatmaps: Tensor
    """(B, J, cells): the log of each cell's probability."""
    joints: Tensor
    """(B, J, 2): the heatmaps' means, in crop coordinates."""
    directions: Tensor | None
    """(B, 8, 3) unit vectors."""


def cell_centres() -> Tensor:
    """(cells, 2): where the heatmap's cells are, in crop coordinates."""
    along_side = (torch.arange(_HEATMAP_PX) + 0.5) * 2 / _HEATMAP_PX - 1
    return torch.cartesian_prod(along_side, along_side).flip(1)


def _convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class PoseNetwork(nn.Module):
    """A U-Net with a heatmap for each joint. Directions come from those joints and from its coarsest features."""

    def __init__(self, joint_count: int, with_directions: bool) -> None:
        super().__init__()
        self.to_fine = nn.Sequential(_convolution(1, 16, stride=2, size=5), _convolution(16, _FINE, stride=2))
        self.to_middle = nn.Sequential(_convolution(_FINE, _MIDDLE, stride=2), _convolution(_MIDDLE, _MIDDLE))
        self.to_coarse = nn.Sequential(_convolution(_MIDDLE, _COARSE, stride=2), _convolution(_COARSE, _COARSE))
        self.from_coarse = nn.Conv2d(_COARSE, _MIDDLE, 1)
        self.from_middle = nn.Sequential(_convolution(_MIDDLE, _MIDDLE), nn.Conv2d(_MIDDLE, _FINE, 1))
        self.to_heatmaps = nn.Sequential(_convolution(_FINE, _FINE), nn.Conv2d(_FINE, joint_count, 1))
        # Convolutions do not know where they are, and the crop says much about where each joint is.
        self.position_code = nn.Parameter(torch.zeros(1, _FINE, _HEATMAP_PX, _HEATMAP_PX))
        self.to_directions = None
        if with_directions:
            limb_count = len(poses.LIMB_STARTS)
            inputs = 2 * limb_count + _COARSE * (_HEATMAP_PX // 4) ** 2
            self.to_directions = nn.Sequential(
                nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 3 * limb_count)
            )
        self.to(memory_format=torch.channels_last)  # faster on a CPU

    def forward(self, images: Tensor) -> Prediction:
        """Take (B, INPUT_PX, INPUT_PX) uint8 images."""
        fine = self.to_fine(images[:, None] / 255) + self.position_code
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = middle + functional.interpolate(self.from_coarse(coarse), scale_factor=2)
        fine = fine + functional.interpolate(self.from_middle(middle), scale_factor=2)
        log_heatmaps = self.to_heatmaps(fine).flatten(2).log_softmax(dim=2)
        joints = log_heatmaps.exp() @ cell_centres()
        if self.to_directions is None:
            return Prediction(log_heatmaps, joints, None)

        usual_limb_length = 0.4  # in crop coordinates
        limbs2d = (joints[:, poses.LIMB_ENDS] - joints[:, poses.LIMB_STARTS]) / usual_limb_length
        corrections = self.to_directions(torch.cat([limbs2d.flatten(1), coarse.flatten(1)], dim=1))
        limbs3d = functional.pad(limbs2d, (0, 1)) + corrections.unflatten(1, (-1, 3))
        return Prediction(log_heatmaps, joints, functional.normalize(limbs3d, dim=2))
