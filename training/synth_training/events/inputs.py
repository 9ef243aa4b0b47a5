"""From a clip of any size to a network's square pinhole images, with the intrinsics kept right."""

import functools
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from synth_core.backend import Buffer, to_numpy
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.settings import Settings
from synth_emulators.representations import binary_bins
from synth_training.geometry import pixels_to_rays
from synth_training.task import Batch, Rng

CAMERA_FIELDS = {"t_us", "K", "distortion"}
Crop = tuple[int, int, int, int]  # left, top, width, height


class EventInputConfig(Settings):
    side_px: int = Field(256, ge=32, le=2048, multiple_of=16, description="of the network's square images")
    bins: Literal[1, 2, 4, 8] = Field(4, description="binary time bins in each interval between two labels")
    polarity: bool = Field(False, description="give OFF and ON events a channel each")

    @property
    def event_channels(self) -> int:
        return self.bins * (1 + self.polarity)


@dataclass(frozen=True, eq=False)
class FramedClip(Clip):
    """A clip of a real dataset, whose events come already binned."""

    event_frames: Buffer = field(
        default=None, repr=False
    )  # (F - 1, bins, H, W) uint8, non-zero where there were events
    event_counts: Buffer = field(default=None, repr=False)  # (F - 1, H, W), from 0 to 1, where the dataset has them


class View:
    """A crop, padded to a square, freed of distortion and point-sampled, as EventHPE does.

    Point samples keep each pixel's event rate. Merging pixels would fill the binary frames with noise.
    """

    def __init__(
        self, size: tuple[int, int], side_px: int, K: np.ndarray, distortion: np.ndarray, crop: Crop | None = None
    ) -> None:
        left, top, width, height = self._crop = crop or (0, 0, size[1], size[0])
        self.source_size, self.source_K, self._distortion, self.side_px = size, K, distortion, side_px
        self.scale = side_px / max(width, height)
        shift = (side_px - 1) / 2 - self.scale * np.array([left + (width - 1) / 2, top + (height - 1) / 2])
        self._to_view = np.array([[self.scale, 0, shift[0]], [0, self.scale, shift[1]], [0, 0, 1]])
        self._unchanged = size == (side_px, side_px) == (height, width) and not distortion.any()

    @functools.cached_property
    def _source_xy(self) -> np.ndarray:
        side = (self.side_px, self.side_px)
        return cv2.initUndistortRectifyMap(
            self.source_K, self._distortion, None, self._to_view @ self.source_K, side, cv2.CV_32FC2
        )[0]

    def K(self, source_K: Buffer) -> Tensor:
        return torch.from_numpy(self._to_view @ to_numpy(source_K)).float()

    def sample(self, images: Buffer) -> Tensor:
        """(..., H, W) to (..., S, S)."""
        images = torch.as_tensor(images)
        if self._unchanged:
            return images
        x, y = torch.from_numpy(self._source_xy + 0.499).floor().long().to(images.device).unbind(-1)
        left, top, width, height = self._crop
        inside = (x >= left) & (x < left + width) & (y >= top) & (y < top + height)
        return (
            images.flatten(-2)
            .index_select(-1, ((y * self.source_size[1] + x) * inside).flatten())
            .unflatten(-1, x.shape)
            * inside
        )

    def gray(self, frames: Buffer) -> Tensor:
        """(N, H, W) uint8, averaged first so that it does not alias."""
        frames, width = torch.as_tensor(frames), int(1 / self.scale) // 2 * 2 + 1
        if width > 1:
            frames = (
                torch.nn.functional.avg_pool2d(frames.float(), width, 1, width // 2, count_include_pad=False)
                .round()
                .byte()
            )
        return self.sample(frames)

    def flow(self, flow: Buffer) -> Tensor:
        """(N, H, W, 2) to (N, 2, S, S), in the view's pixels."""
        sampled = self.sample(torch.as_tensor(flow).movedim(-1, 1)).float()
        if not self._distortion.any():
            return sampled * self.scale
        starts, ends = self._source_xy, self._source_xy + to_numpy(sampled.movedim(1, -1))
        starts, ends = (
            pixels_to_rays(p.reshape(-1, 2), self.source_K, self._distortion)[:, :2].reshape(p.shape)
            for p in (starts, ends)
        )
        return torch.from_numpy((ends - starts) * self.source_K.diagonal()[:2] * self.scale).movedim(-1, 1).to(sampled)


def view_of(clip: Clip, side_px: int) -> View:
    """One view serves all frames: under a zoom, our lenses keep their distortion in pixels."""
    return View(
        (clip.height, clip.width),
        side_px,
        to_numpy(clip.K[0]).astype(float),
        to_numpy(clip.distortion[0]).astype(float),
    )


def pick_intervals(clip: Clip, most: int, rng: Rng) -> slice:
    """A run of intervals: from the start, or with `rng` from anywhere."""
    count = min(most, len(clip.t_us) - 1)
    first = int(rng.integers(len(clip.t_us) - count)) if rng else 0
    return slice(first, first + count)


def event_frames(clip: Clip, config: EventInputConfig, intervals: slice) -> Buffer:
    """(T, C, H, W) uint8."""
    if not isinstance(clip, FramedClip):
        t_us = to_numpy(clip.t_us)[intervals.start : intervals.stop + 1]
        return binary_bins(clip.events, t_us, (clip.height, clip.width), config.bins, config.polarity)
    frames = clip.event_frames[intervals]
    if config.polarity or frames.shape[1] % config.bins:
        raise SynthError(
            f"This dataset has {frames.shape[1]} bins with no polarity. Set model.bins and model.polarity to fit."
        )
    return frames.reshape(len(frames), config.bins, -1, *frames.shape[2:]).any(2).astype(np.uint8)


def mirrored_images(example: Batch, side_px: int) -> Batch:
    """Left and right swapped, in the images, the flow and the intrinsics."""
    flipped: Batch = {
        key: example[key].flip(-1) for key in ("events", "counts", "flow", "gray", "body") if key in example
    }
    if "flow" in flipped:
        flipped["flow"][:, 0] *= -1
    if "K" in example:
        flipped["K"] = example["K"].clone()
        flipped["K"][..., 0, 2] = side_px - 1 - example["K"][..., 0, 2]
    return example | flipped


def sample_at(images: Tensor, pixels: Tensor, side_px: int) -> Tensor:
    """Bilinear. (N, C, h, w) maps that span the view, at (N, ..., 2) of the view's pixels, to (N, ..., C)."""
    grid = (2 * pixels + 1) / side_px - 1
    values = torch.nn.functional.grid_sample(
        images.float(), grid.reshape(len(grid), 1, -1, 2), padding_mode="border", align_corners=False
    )
    return values[:, :, 0].mT.reshape(*pixels.shape[:-1], -1)
