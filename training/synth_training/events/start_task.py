"""The start pose from a single frame: one network finds the person, and another reads pose and shape from a crop."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal

import numpy as np
import roma
import torch
from pydantic import Field
from torch import Tensor, nn

from synth_core.clip import Clip
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_training.backbones import channels_last, conv_unit, make_backbone
from synth_training.events.body_layer import POSE_FIELDS, BodyLayer, from_6d, geodesic_rad, mirrored_pose, pose_labels
from synth_training.events.heatmaps import peaks, placement_loss
from synth_training.events.inputs import (
    CAMERA_FIELDS,
    EventInputConfig,
    event_frames,
    mirrored_images,
    pick_intervals,
    sample_at,
    view_of,
)
from synth_training.events.pictures import skeleton_pictures
from synth_training.events.pose_scores import Pose, pose_scores
from synth_training.geometry import project
from synth_training.task import Batch, Rng, Scores, Task, full_precision

_CROP_M = 2.4
_CROP_JITTER = 0.05


class StartConfig(EventInputConfig):
    input: Literal["events", "gray"] = Field(
        "events", description="the events of the interval that follows, or the gray frame"
    )
    backbone: str = Field("resnet50", description="`tiny`, or any timm model")
    pretrained: bool = Field(False, description="download that backbone's ImageNet weights")
    crop_px: int = Field(224, ge=32, le=1024, description="side of the crop around the person")
    intervals: int = Field(8, ge=1, description="frames taken from each clip of a batch")


class StartTask(Task):
    name, Config, key_metric, baseline = "start-pose", StartConfig, "pel_mpjpe_mm", "the training mean"
    predicts_betas = True
    sizes: ClassVar[dict[str, dict[str, Any]]] = {
        "small": {
            "model": {"side_px": 96, "backbone": "tiny", "crop_px": 96},
            "train": {"epochs": 8, "batch": 8, "learning_rate": 2e-3, "weight_decay": 0.05, "validation_clips": 48},
        },
        "paper": {"train": {"epochs": 40, "batch": 8, "learning_rate": 5e-4, "weight_decay": 0.05}},
    }
    mean_rotations: Tensor
    mean_pelvis: Tensor

    def __init__(self, config: StartConfig, fresh: bool) -> None:
        super().__init__(config, fresh)
        channels, stride = config.event_channels if config.input == "events" else 1, max(2, config.side_px // 48)
        stages = conv_unit(channels, 16, stride, stride + 2), conv_unit(16, 32, 2, 4), conv_unit(32, 48, 2, 4)
        self.finder = nn.Sequential(
            *stages, conv_unit(48, 48), conv_unit(48, 48, dilation=2), nn.Conv2d(48, 2, 3, padding=1)
        )
        self.backbone, features = make_backbone(config.backbone, channels, config.crop_px, config.pretrained and fresh)
        self.head = nn.Linear(features, 24 * 6 + SHAPE_COMPONENTS + 3)
        nn.init.zeros_(self.head.weight)
        self.register_buffer("mean_rotations", torch.eye(3).repeat(24, 1, 1))
        self.register_buffer("mean_pelvis", torch.zeros(3))

    def needs(self, training: bool) -> set[str]:
        return CAMERA_FIELDS | POSE_FIELDS | {self.config.input}

    def use_body(self, body: BodyModel) -> None:
        self.body = BodyLayer(body).to(self.mean_pelvis.device)

    def calibrate(self, clips: Iterable[Clip]) -> None:
        if not self.mean_pelvis.any():
            labels = [pose_labels(clip, slice(1)) for clip in clips]
            self.mean_rotations.copy_(roma.special_procrustes(torch.cat([own["rotations"] for own in labels]).mean(0)))
            self.mean_pelvis.copy_(torch.cat([own["pelvis"] for own in labels]).mean(0))

    def _inputs(self, clip: Clip, frames: slice) -> Batch:
        view, is_gray = view_of(clip, self.config.side_px), self.config.input == "gray"
        images = (
            view.gray(clip.gray[frames])[:, None] if is_gray else view.sample(event_frames(clip, self.config, frames))
        )
        return {self.config.input: images, "K": view.K(clip.K[frames])}

    def example(self, clip: Clip, rng: Rng) -> Batch:
        frames = pick_intervals(clip, self.config.intervals if rng else 1, rng)
        example = pose_labels(clip, frames) | self._inputs(clip, frames)
        if self.mirrors(rng):
            example = mirrored_pose(mirrored_images(example, self.config.side_px))
        shape = len(example["K"]), 3
        return example | {
            "jitter": torch.tensor(rng.normal(0, _CROP_JITTER, shape) * [1, 1, 3] if rng else np.zeros(shape)).float()
        }

    def _scaled(self, images: Tensor) -> Tensor:
        images = channels_last(images.flatten(0, 1))
        return (
            images
            if self.config.input == "events"
            else (images - images.mean((1, 2, 3), True)) / (images.std((1, 2, 3), keepdim=True) + 1)
        )

    def _found(self, images: Tensor, at: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The heatmap of the pelvis, its peak, and the logarithm of the crop's side there, or `at` the given pixels."""
        heatmap, log_sides = self.finder(images).float().split(1, 1)
        centres = peaks(heatmap, self.config.side_px)[:, 0]
        log_side = sample_at(log_sides, centres if at is None else at, self.config.side_px)[:, 0]
        return heatmap, centres, log_side + np.log(self.config.side_px / 2)

    def _read(self, images: Tensor, centres: Tensor, sides_px: Tensor, K: Tensor) -> Pose:
        steps = (torch.arange(self.config.crop_px, device=images.device) + 0.5) / self.config.crop_px - 0.5
        grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
        crops = sample_at(images, centres[:, None, None] + sides_px[:, None, None, None] * grid, self.config.side_px)
        return self._decoded(
            self.head(self.backbone(channels_last(crops.movedim(-1, 1)))).float(), centres, sides_px, K
        )

    @full_precision
    def _decoded(self, outputs: Tensor, centres: Tensor, sides_px: Tensor, K: Tensor) -> Pose:
        turns, betas, shift, nearness = outputs.split([24 * 6, SHAPE_COMPONENTS, 2, 1], 1)
        depth_m = K[:, 0, :1] * _CROP_M / sides_px[:, None] * (0.2 * nearness).exp()
        on_plane = (centres + 0.1 * shift * sides_px[:, None] - K[:, :2, 2]) / K.diagonal(0, 1, 2)[:, :2]
        return (
            betas,
            (from_6d(turns) @ self.mean_rotations)[:, None],
            torch.cat([on_plane * depth_m, depth_m], 1)[:, None],
        )

    def estimate(self, images: Tensor, K: Tensor) -> Pose:
        """From (B, 1, C, S, S) and (B, 1, 3, 3)."""
        images = self._scaled(images)
        _, centres, log_sides = self._found(images)
        return self._read(images, centres, log_sides.exp(), K[:, 0])

    def first_pose(self, images: Tensor, K: Tensor) -> Batch:
        """The betas, rotations and pelvis in one image (1, C, S, S)."""
        betas, rotations, pelvis = self.estimate(*(value[None].to(self.mean_pelvis.device) for value in (images, K)))
        return {"betas": betas[0], "rotations": rotations[0, 0], "pelvis": pelvis[0, 0]}

    def start_of(self, clip: Clip) -> Batch:
        return self.first_pose(*self._inputs(clip, slice(0, 1)).values())

    def losses(self, batch: Batch) -> Batch:
        images, K, jitter = (
            self._scaled(batch[self.config.input]),
            batch["K"].flatten(0, 1),
            batch["jitter"].flatten(0, 1),
        )
        betas = batch["betas"].repeat_interleave(batch["K"].shape[1], 0)
        true = betas, batch["rotations"].flatten(0, 1)[:, None], batch["pelvis"].flatten(0, 1)[:, None]
        centres, sides_px = full_precision(project)(true[2], K)[:, 0], K[:, 0, 0] * _CROP_M / true[2][:, 0, 2]
        heatmap, _, log_sides = self._found(images, centres)
        predicted = self._read(images, centres + jitter[:, :2] * sides_px[:, None], sides_px * jitter[:, 2].exp(), K)
        found = {"placement": 0.2 * placement_loss(heatmap, centres[:, None], self.config.side_px)}
        return found | {"size": 0.5 * (log_sides - sides_px.log()).abs().mean()} | self._pose_losses(predicted, true)

    @full_precision
    def _pose_losses(self, predicted: Pose, true: Pose) -> Batch:
        joints, true_joints = (self.body.joints(*pose[:2], torch.zeros_like(pose[2]))[0] for pose in (predicted, true))
        angles_rad = geodesic_rad(predicted[1], true[1])
        return {
            "pose": angles_rad.mean() + 0.3 * angles_rad[..., 0].mean(),
            "joints": 3 * ((joints - true_joints).square().sum(-1) + 1e-6).sqrt().mean(),
            "betas": 0.05 * (predicted[0] - true[0]).square().mean(),
            "position": ((predicted[2] - true[2]) / true[2][..., 2:]).abs().sum(-1).mean(),
        }

    def score(self, batch: Batch) -> Scores:
        true = batch["betas"], batch["rotations"], batch["pelvis"]
        mean = torch.zeros_like(true[0]), self.mean_rotations.expand_as(true[1]), self.mean_pelvis.expand_as(true[2])
        return pose_scores(
            self.body, true, {"model": self.estimate(batch[self.config.input], batch["K"]), "baseline": mean}, 1
        )

    def pictures(self, batch: Batch) -> Iterator[np.ndarray]:
        images = batch[self.config.input]
        poses = self.estimate(images, batch["K"]), (batch["betas"], batch["rotations"], batch["pelvis"])
        joints2d = [project(self.body.joints(*pose)[0], batch["K"])[:, 0] for pose in poses]
        yield from skeleton_pictures(
            (images[:, 0] / 255).square() if self.config.input == "gray" else images[:, 0], *joints2d
        )
