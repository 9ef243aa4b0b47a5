"""The start-pose model."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import roma
import torch
from pydantic import Field
from torch import Tensor, nn

from synth_core.clip import Clip
from synth_core.projection import normalised
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_training.events.inputs import EventInputConfig, all_intervals, sample_at
from synth_training.layers.backbones import channels_last, conv_unit, make_backbone
from synth_training.layers.body import BodyLayer, Pose, from_6d, pose_labels
from synth_training.layers.heatmaps import peaks
from synth_training.layers.precision import full_precision
from synth_training.model import Model
from synth_training.models.start_pose.examples import network_inputs
from synth_training.recipe import Batch

CROP_M = 2.4  # the crop's side, at the person's distance
_FINDER_SIDE_PX = 48  # after its first convolution
_SHIFT_SCALE, _LOG_DEPTH_SCALE = 0.1, 0.2  # The crop has the position nearly right, so corrections start small.


class StartConfig(EventInputConfig):
    """The `model` section of a start-pose run."""

    input: Literal["events", "gray"] = Field(
        "events", description="the events of the interval that follows, or the gray frame"
    )
    backbone: str = Field("resnet50", description="`tiny`, or any timm model")
    pretrained: bool = Field(False, description="download that backbone's ImageNet weights")
    crop_px: int = Field(224, ge=32, le=1024, description="side of the crop around the person")
    intervals: int = Field(8, ge=1, description="frames taken from each clip of a batch")


class Detection(NamedTuple):
    """Where the finder places the person in N images."""

    heatmap: Tensor  # (N, 1, s, s), of the pelvis
    centres_px: Tensor  # (N, 2)
    log_sides_px: Tensor  # (N,), of the crop


class StartModel(Model):
    """Pose, shape and position from one frame of events or gray."""

    mean_rotations: Tensor
    mean_pelvis: Tensor

    def __init__(self, config: StartConfig, may_download: bool) -> None:
        super().__init__(config)
        self.main_input = config.input
        channels = config.event_channels if config.input == "events" else 1
        stride = max(2, config.side_px // _FINDER_SIDE_PX)
        self.finder = nn.Sequential(
            conv_unit(channels, 16, stride, kernel=stride + 2),
            conv_unit(16, 32, 2, kernel=4),
            conv_unit(32, 48, 2, kernel=4),
            conv_unit(48, 48),
            conv_unit(48, 48, dilation=2),
            nn.Conv2d(48, 2, 3, padding=1),
        )
        pretrained = config.pretrained and may_download
        self.backbone, features = make_backbone(config.backbone, channels, config.crop_px, pretrained)
        self.head = nn.Linear(features, 24 * 6 + SHAPE_COMPONENTS + 3)
        nn.init.zeros_(self.head.weight)
        self.register_buffer("mean_rotations", torch.eye(3).repeat(24, 1, 1))
        self.register_buffer("mean_pelvis", torch.zeros(3))

    def use_body(self, body: BodyModel) -> None:
        """Skin its poses with this body model."""
        super().use_body(body)
        self.body = BodyLayer(body).to(self.device)

    def calibrate(self, clips: Iterable[Clip]) -> None:
        """Take the mean pose and place of the clips' first frames."""
        if self.mean_pelvis.any():  # The weights that a run starts from build on their own mean.
            return
        labels = [pose_labels(clip, slice(1)) for clip in clips]
        self.mean_rotations.copy_(roma.special_procrustes(torch.cat([own["rotations"] for own in labels]).mean(0)))
        self.mean_pelvis.copy_(torch.cat([own["pelvis"] for own in labels]).mean(0))

    def standardised(self, images: Tensor) -> Tensor:
        """Images (N, C, S, S) as the networks take them."""
        images = channels_last(images)
        if self.config.input == "events":
            return images
        return (images - images.mean((1, 2, 3), keepdim=True)) / (images.std((1, 2, 3), keepdim=True) + 1)

    def find(self, images: Tensor, at_px: Tensor | None = None) -> Detection:
        """Find the person in standardised images. The crop's side is read at the peak, or else `at_px`."""
        side_px = self.config.side_px
        heatmap, log_side_map = self.finder(images).float().split(1, 1)
        centres_px = peaks(heatmap, side_px)[:, 0]
        log_sides = sample_at(log_side_map, centres_px if at_px is None else at_px, side_px)[:, 0]
        return Detection(heatmap, centres_px, log_sides + math.log(side_px / 2))

    def read_crops(self, images: Tensor, centres_px: Tensor, sides_px: Tensor, K: Tensor) -> Pose:
        """The pose in a square crop of each standardised image."""
        steps = (torch.arange(self.config.crop_px, device=images.device) + 0.5) / self.config.crop_px - 0.5
        grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
        pixels = centres_px[:, None, None] + sides_px[:, None, None, None] * grid
        crops = sample_at(images, pixels, self.config.side_px).movedim(-1, 1)
        outputs = self.head(self.backbone(channels_last(crops))).float()
        return self._decoded(outputs, centres_px, sides_px[:, None], K)

    @full_precision
    def _decoded(self, outputs: Tensor, centres_px: Tensor, sides_px: Tensor, K: Tensor) -> Pose:
        rotations_6d, betas, shift, log_depth = outputs.split([24 * 6, SHAPE_COMPONENTS, 2, 1], 1)
        depth_m = K[:, 0, :1] * CROP_M / sides_px * (_LOG_DEPTH_SCALE * log_depth).exp()
        pelvis_px = centres_px + _SHIFT_SCALE * shift * sides_px
        pelvis = torch.cat([normalised(pelvis_px[:, None], K)[:, 0] * depth_m, depth_m], 1)
        return Pose(betas, (from_6d(rotations_6d) @ self.mean_rotations)[:, None], pelvis[:, None])

    def estimate(self, images: Tensor, K: Tensor) -> Pose:
        """The pose in each of N images (N, C, S, S), whose intrinsics are K (N, 3, 3)."""
        images = self.standardised(images.to(self.device))
        found = self.find(images)
        return self.read_crops(images, found.centres_px, found.log_sides_px.exp(), K.to(self.device))

    def pose_in(self, image: Tensor, K: Tensor) -> Batch:
        """The betas, rotations and pelvis in one image (1, C, S, S), with no axis for people or moments."""
        pose = self.estimate(image, K)
        return {"betas": pose.betas[0], "rotations": pose.rotations[0, 0], "pelvis": pose.pelvis[0, 0]}

    def first_pose(self, clip: Clip) -> Batch:
        """Likewise, in a clip's first frame."""
        return self.pose_in(*network_inputs(self.config, clip, slice(0, 1)).values())

    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """`pose`, `transl` and `joints3d` for each frame, and their mean `betas`.

        No events follow the last frame, so from events its row is NaN.
        """
        frames = slice(None) if self.config.input == "gray" else all_intervals(clip)
        each = self.estimate(*network_inputs(self.config, clip, frames).values())
        person = Pose(each.betas.mean(0, keepdim=True), each.rotations.swapaxes(0, 1), each.pelvis.swapaxes(0, 1))
        outputs = self.body.smpl_outputs(person)
        if self.config.input == "events":
            for name in ("pose", "transl", "joints3d"):
                outputs[name] = torch.cat([outputs[name], torch.full_like(outputs[name][:1], torch.nan)])
        return outputs
