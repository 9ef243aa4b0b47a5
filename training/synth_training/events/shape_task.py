"""Training and scoring EventHPE. A run holds its FlowNet, and is scored on that FlowNet's flow."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import roma
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from synth_core.clip import Clip
from synth_motions.body import BodyModel
from synth_training.events.body_layer import POSE_FIELDS, BodyLayer, geodesic_rad, mirrored_pose, pose_labels
from synth_training.events.coherence import coherence_loss
from synth_training.events.flow_task import SMALL_INPUT, FlowNetUser
from synth_training.events.inputs import CAMERA_FIELDS, event_frames, mirrored_images, pick_intervals, view_of
from synth_training.events.pictures import skeleton_pictures
from synth_training.events.pose_scores import Pose, pose_scores
from synth_training.events.shapenet import ShapeConfig, ShapeNet
from synth_training.geometry import project
from synth_training.task import Batch, Rng, Scores, full_precision

# Under a moving camera, the paper's weights spend a short run on the translation.
_SMALL_LOSSES = {
    "relative_joints": True,
    "joints3d_weight": 30,
    "translation_weight": 2,
    "pose_weight": 10,
    "vertex_step": 24,
}


class ShapeTask(FlowNetUser):
    name, Config, key_metric, baseline = "eventhpe", ShapeConfig, "pel_mpjpe_mm", "holding the start pose"
    true_labels = "the true start pose"
    sizes: ClassVar[dict[str, dict[str, Any]]] = {
        "small": {
            "model": SMALL_INPUT | _SMALL_LOSSES | {"backbone": "tiny", "hidden": 256, "guided": True},
            "train": {"epochs": 4, "batch": 8, "learning_rate": 2e-3, "weight_decay": 0.05, "validation_clips": 64},
        },
        "paper": {"train": {"epochs": 8, "batch": 16, "learning_rate": 1e-3, "schedule": "drop"}},
    }
    interval_us: Tensor

    def __init__(self, config: ShapeConfig, fresh: bool) -> None:
        super().__init__(config, fresh)
        self.network = ShapeNet(config, fresh)
        self.estimate_start: Callable[[Clip], Batch] | None = None
        self.register_buffer("interval_us", torch.zeros((), dtype=torch.int64))

    def needs(self, training: bool) -> set[str]:
        return CAMERA_FIELDS | POSE_FIELDS | {"events"} | self.flow_needs(training)

    def use_body(self, body: BodyModel) -> None:
        self.body = BodyLayer(body).to(self.interval_us.device)

    def calibrate(self, clips: Iterable[Clip]) -> None:
        self.interval_us.fill_(int(next(iter(clips)).t_us[1]))

    def example(self, clip: Clip, rng: Rng) -> Batch:
        intervals, view = pick_intervals(clip, self.config.steps, rng), view_of(clip, self.config.side_px)
        frames = slice(intervals.start, intervals.stop + 1)
        example = pose_labels(clip, frames) | {"events": view.sample(event_frames(clip, self.config, intervals))}
        example["K"] = view.K(clip.K[frames])
        if clip.flow is not None and self.flownet:
            example["flow"] = view.flow(clip.flow[intervals])
        if self.mirrors(rng):
            example = mirrored_pose(mirrored_images(example, view.side_px))
        rotations, pelvis = example["rotations"][0], example["pelvis"][0]
        if rng and self.config.start_noise_deg:
            noise = rotations.new_tensor(rng.normal(0, self.config.start_noise_deg / math.sqrt(3), (25, 3)))
            rotations, pelvis = roma.rotvec_to_rotmat(noise[1:].deg2rad()) @ rotations, pelvis + noise[0] / 100
        if self.estimate_start:
            example |= {f"estimated_{name}": value for name, value in self.estimate_start(clip).items()}
        return example | {"start_rotations": rotations, "start_pelvis": pelvis}

    def track(self, events: Tensor, flow: Tensor | None, start: Batch, K: Tensor) -> Pose:
        rotations, pelvis = self.network(events, flow, start, K, self.body)
        return start["betas"], rotations, pelvis

    @staticmethod
    def _start(batch: Batch, prefix: str = "start") -> Batch:
        return {name: batch.get(f"{prefix}_{name}", batch[name]) for name in ("betas", "rotations", "pelvis")}

    def losses(self, batch: Batch) -> Batch:
        flow = self.training_flow(batch)
        return self._losses(batch, self.track(batch["events"], flow, self._start(batch), batch["K"]), flow)

    @full_precision
    def _losses(self, batch: Batch, predicted: Pose, flow: Tensor | None) -> Batch:
        """The paper's weights, on means as in its code: its sums would let the 6,890 vertices drown all else."""
        config, K = self.config, batch["K"]
        betas, rotations, pelvis = predicted
        true_rotations, true_pelvis = batch["rotations"][:, 1:], batch["pelvis"][:, 1:]
        all_rotations = torch.cat([batch["start_rotations"][:, None], rotations], 1)
        joints, parts = self.body.joints(betas, all_rotations, torch.cat([batch["start_pelvis"][:, None], pelvis], 1))
        true_joints = self.body.joints(betas, true_rotations, true_pelvis)[0]
        if config.pose_loss == "geodesic":
            pose_error = geodesic_rad(rotations, true_rotations).square()
        else:
            pose_error = (rotations - true_rotations).square()
        shares = [(project(points, K[:, 1:]) / config.side_px).clamp(-1, 2) for points in (joints[:, 1:], true_joints)]
        losses = {
            "pose": config.pose_weight * pose_error.mean(),
            "translation": config.translation_weight * mse_loss(pelvis, true_pelvis),
            "joints3d": config.joints3d_weight * mse_loss(joints[:, 1:], true_joints),
            "joints2d": config.joints2d_weight * mse_loss(*shares),
        }
        if config.relative_joints:
            misses_m = joints[:, 1:] - true_joints - (pelvis - true_pelvis)[:, :, None]
            losses["joints3d"] = config.joints3d_weight * (misses_m.square().sum(-1) + 1e-4).sqrt().mean()
        if flow is not None and config.coherence_weight:
            mesh = self.body.vertices(betas, all_rotations, joints, parts, config.vertex_step)
            losses["coherence"] = config.coherence_weight * coherence_loss(*mesh, K, flow)
        return losses

    def score(self, batch: Batch) -> Scores:
        events, start, K, flow = batch["events"], self._start(batch), batch["K"], self.predicted_flow(batch["events"])
        true = batch["betas"], batch["rotations"][:, 1:], batch["pelvis"][:, 1:]
        held = (
            start["betas"],
            start["rotations"][:, None].expand_as(true[1]),
            start["pelvis"][:, None].expand_as(true[2]),
        )
        predictions = {"model": self.track(events, flow, start, K), "baseline": held}
        if "flow" in batch and self.thorough:
            predictions["oracle"] = self.track(events, batch["flow"], start, K)
        if "estimated_pelvis" in batch:
            predictions["estimated_start"] = self.track(events, flow, self._start(batch, "estimated"), K)
        return pose_scores(self.body, true, predictions, 1 if self.thorough else 100)

    def pictures(self, batch: Batch) -> Iterator[np.ndarray]:
        predicted = self.track(batch["events"], self.predicted_flow(batch["events"]), self._start(batch), batch["K"])
        true = batch["betas"], batch["rotations"][:, 1:], batch["pelvis"][:, 1:]
        joints2d = [project(self.body.joints(*pose)[0], batch["K"][:, 1:]).flatten(0, 1) for pose in (predicted, true)]
        yield from skeleton_pictures(batch["events"].flatten(0, 1), *joints2d)
