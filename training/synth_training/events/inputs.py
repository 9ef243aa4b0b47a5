"""From a clip of any size to a network's square pinhole images, with the intrinsics kept right."""

import functools
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from synth_core.backend import Buffer, to_numpy
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.projection import Lens, normalised, project
from synth_core.settings import Settings
from synth_emulators.representations import binary_bins
from synth_training.recipe import Batch, Randomness, pick_run

CAMERA_FIELDS = {"t_us", "K", "distortion"}
_JUST_UNDER_HALF = 0.499  # Rounds the same way wherever a sample falls exactly between two pixels.
Crop = tuple[int, int, int, int]  # left, top, width, height


class EventInputConfig(Settings):
    """How events become a network's input."""

    side_px: int = Field(256, ge=32, le=2048, multiple_of=16, description="of the network's square images")
    bins: Literal[1, 2, 4, 8] = Field(4, description="binary time bins in each interval between two labels")
    polarity: bool = Field(False, description="give OFF and ON events a channel each")

    @property
    def event_channels(self) -> int:
        """How many images each interval becomes."""
        return self.bins * (1 + self.polarity)


@dataclass(frozen=True, eq=False)
class FramedClip(Clip):
    """A clip of a real dataset, whose events come already binned."""

    event_frames: Buffer = field(default=None, repr=False)  # (F - 1, bins, H, W) uint8, non-zero at events
    event_counts: Buffer = field(default=None, repr=False)  # (F - 1, H, W), from 0 to 1, where the dataset has them


class View:
    """A crop, padded to a square, freed of distortion and point-sampled, as EventHPE does.

    Point samples keep each pixel's event rate. Merging pixels would fill the binary frames with noise.
    """

    def __init__(self, size: tuple[int, int], side_px: int, lens: Lens, crop: Crop | None = None) -> None:
        self.source_size, self.side_px, self.lens = size, side_px, lens
        left, top, width, height = self._crop = crop or (0, 0, size[1], size[0])
        self.scale = side_px / max(width, height)
        crop_centre = np.array([left + (width - 1) / 2, top + (height - 1) / 2])
        shift = (side_px - 1) / 2 - self.scale * crop_centre
        self._view_from_source = np.array([[self.scale, 0, shift[0]], [0, self.scale, shift[1]], [0, 0, 1]])
        self._own_K = self._view_from_source @ lens.K
        self._unchanged = size == (side_px, side_px) == (height, width) and lens.is_pinhole

    @functools.cached_property
    def _source_pixels(self) -> np.ndarray:
        return self.lens.source_pixels(self._own_K, self.side_px)

    def K(self, source_K: Buffer) -> Tensor:
        """The view's intrinsics, from the source's."""
        return torch.from_numpy(self._view_from_source @ to_numpy(source_K)).float()

    def from_source(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels (..., P, 2) of the source, in the view."""
        return project(self.lens.to_rays(pixels), self._own_K)

    def to_source(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels (..., P, 2) of the view, in the source."""
        on_plane = normalised(pixels, self._own_K)
        return self.lens.to_pixels(np.concatenate([on_plane, np.ones_like(on_plane[..., :1])], -1))

    def sample(self, images: Buffer) -> Tensor:
        """Source images (..., H, W), as the view (..., S, S) shows them."""
        images = torch.as_tensor(images)
        if self._unchanged:
            return images
        x, y = torch.from_numpy(self._source_pixels + _JUST_UNDER_HALF).floor().long().to(images.device).unbind(-1)
        left, top, width, height = self._crop
        inside = (x >= left) & (x < left + width) & (y >= top) & (y < top + height)
        places = (y * self.source_size[1] + x) * inside
        return images.flatten(-2).index_select(-1, places.flatten()).unflatten(-1, x.shape) * inside

    def gray(self, frames: Buffer) -> Tensor:
        """Gray frames (N, H, W) uint8 in the view, averaged first so that they do not alias."""
        frames = torch.as_tensor(frames)
        width = int(1 / self.scale) // 2 * 2 + 1
        if width > 1:
            averaged = torch.nn.functional.avg_pool2d(frames.float(), width, 1, width // 2, count_include_pad=False)
            frames = averaged.round().byte()
        return self.sample(frames)

    def flow(self, flow: Buffer) -> Tensor:
        """Source flow (N, H, W, 2), as (N, 2, S, S) in the view's pixels."""
        sampled = self.sample(torch.as_tensor(flow).movedim(-1, 1)).float()
        if self.lens.is_pinhole:
            return sampled * self.scale
        starts = self._source_pixels
        ends = starts + to_numpy(sampled.movedim(1, -1))
        return torch.from_numpy(self.from_source(ends) - self.from_source(starts)).movedim(-1, 1).to(sampled)


def view_of(clip: Clip, side_px: int) -> View:
    """The view of a clip's whole image. One serves all frames: under a zoom, distortion stays the same in pixels."""
    return View((clip.height, clip.width), side_px, clip.lens(0))


def pick_intervals(clip: Clip, most: int, randomness: Randomness | None) -> slice:
    """A run of at most so many intervals: from anywhere in training, and otherwise from the start."""
    return pick_run(len(clip.t_us) - 1, most, randomness)


def all_intervals(clip: Clip) -> slice:
    """Every interval between two of a clip's label frames."""
    return slice(0, len(clip.t_us) - 1)


def frames_around(intervals: slice) -> slice:
    """The label frames that begin and end these intervals."""
    return slice(intervals.start, intervals.stop + 1)


def event_frames(clip: Clip, config: EventInputConfig, intervals: slice) -> Buffer:
    """The binary time bins (T, C, H, W) of these intervals."""
    if not isinstance(clip, FramedClip):
        t_us = to_numpy(clip.t_us)[frames_around(intervals)]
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
    """Read maps (N, C, h, w) that span the view at its pixels (N, ..., 2), bilinearly. Gives (N, ..., C)."""
    grid = (2 * pixels + 1) / side_px - 1
    values = torch.nn.functional.grid_sample(
        images.float(), grid.reshape(len(grid), 1, -1, 2), padding_mode="border", align_corners=False
    )
    return values[:, :, 0].mT.reshape(*pixels.shape[:-1], -1)
