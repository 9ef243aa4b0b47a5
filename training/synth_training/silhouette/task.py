"""Training and scoring the silhouette network."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.drawing.pictures import draw_bones, enlarged, gray_to_rgb
from synth_core.joints import JOINT, LIMB_ENDS, LIMB_STARTS, PARENTS, limb_vectors
from synth_motions.body import SHAPE_COMPONENTS, BodyModel, smpl_to_rotations
from synth_motions.rotations import unit
from synth_training.geometry import project
from synth_training.silhouette.labels import CAMERA_OUTPUTS, POSE_OUTPUTS, PoseAndCamera, errors
from synth_training.silhouette.network import SilhouetteConfig, SilhouetteNet
from synth_training.silhouette.virtual_camera import aim_at, virtual_K
from synth_training.task import Batch, Rng, Scores, Task

_ROLL_JITTER_RAD, _SCALE_JITTER = math.radians(6), 0.08
_PICTURE_SCALE = 3
SHOWN_JOINTS = [joint for joint in range(1, 24) if joint not in (10, 11, 22, 23)]


class SilhouetteTask(Task):
    name, Config, key_metric, baseline = "silhouette", SilhouetteConfig, "limb_deg", "the training mean"
    true_labels = "a crop aimed at the true pelvis"
    sizes: ClassVar[dict[str, dict[str, Any]]] = {
        "small": {
            "model": {"width": 16, "hidden": 256},
            "train": {"epochs": 12, "learning_rate": 3e-3, "weight_decay": 0.05},
        },
        "paper": {"train": {"epochs": 100, "batch": 64, "learning_rate": 2e-3, "weight_decay": 0.05}},
    }
    mean_outputs: Tensor
    mean_camera_position: Tensor
    rest_joints: Tensor

    def __init__(self, config: SilhouetteConfig, fresh: bool) -> None:
        super().__init__(config, fresh)
        self.network = SilhouetteNet(config, fresh)
        self.register_buffer("mean_outputs", torch.zeros(POSE_OUTPUTS + CAMERA_OUTPUTS))
        self.register_buffer("mean_camera_position", torch.zeros(3))
        self.register_buffer("rest_joints", torch.zeros(24, 3))

    def needs(self, training: bool) -> set[str]:
        return {"silhouette", "pose", "joints3d", "K", "T_camera_world", "distortion"}

    def use_body(self, body: BodyModel) -> None:
        joints = body.shaped(np.zeros(SHAPE_COMPONENTS)).joints
        self.rest_joints.copy_(torch.from_numpy(joints - joints[0]))

    def calibrate(self, clips: Iterable[Clip]) -> None:
        if self.mean_outputs.any():  # The weights that a run starts from build on their own mean.
            return
        examples = [self.example(clip, None) for clip in clips]
        positions = [self.decoded(example["targets"], example["zoom"]).camera_position for example in examples]
        self.mean_outputs.copy_(torch.cat([example["targets"] for example in examples]).mean(0))
        self.mean_camera_position.copy_(torch.from_numpy(np.concatenate(positions).mean(0)))

    def example(self, clip: Clip, rng: Rng) -> Batch:
        first = rng.integers(max(1, len(clip.pose) - self.config.frames + 1)) if rng else 0
        masks, pose, joints, K, T_camera_world, distortion = (
            to_numpy(array[first : first + self.config.frames])
            for array in (clip.silhouette, clip.pose, clip.joints3d, clip.K, clip.T_camera_world, clip.distortion)
        )
        roll_rad, growth = rng.uniform(-1, 1, 2) * (_ROLL_JITTER_RAD, _SCALE_JITTER) if rng and self.augment else (0, 0)
        views = aim_at(masks, K, distortion, joints[:, 0], roll_rad, 1 + growth)
        R_world_part = smpl_to_rotations(pose)
        R_camera_pelvis = T_camera_world[:, :3, :3] @ R_world_part[:, 0]
        labels = PoseAndCamera(
            limbs=unit(limb_vectors(joints) @ R_camera_pelvis),
            R_pelvis_torso=R_world_part[:, 0].swapaxes(1, 2) @ R_world_part[:, JOINT["spine3"]],
            R_pelvis_camera=R_camera_pelvis.swapaxes(1, 2) @ views.R_camera_virtual,
            distance_m=np.linalg.norm(joints[:, 0], axis=1),
        )
        masks, zoom = views.masks, np.full(len(masks), views.zoom)
        if self.mirrors(rng):
            masks, labels = masks[..., ::-1].copy(), labels.mirrored()
        return {
            "masks": torch.from_numpy(masks),
            "targets": torch.tensor(labels.to_outputs(zoom)).float(),
            "zoom": torch.tensor(zoom).float(),
        }

    def forward(self, masks: Tensor) -> Tensor:
        return self.mean_outputs + self.network(masks)

    def losses(self, batch: Batch) -> Batch:
        """Distances and not their squares: a front mistaken for a back should not outweigh all else."""
        error = self(batch["masks"]) - batch["targets"]
        lengths = (error[..., :-1].unflatten(-1, (-1, 3)).square().sum(-1) + 1e-4).sqrt()
        return {
            "limbs": lengths[..., :8].mean(),
            "torso": 0.2 * lengths[..., 8:10].mean(),
            "camera": 0.5 * (lengths[..., 10:].mean() + error[..., -1].abs().mean()),
        }

    @staticmethod
    def decoded(outputs: Tensor, zoom: Tensor) -> PoseAndCamera:
        return PoseAndCamera.from_outputs(
            to_numpy(outputs.reshape(zoom.numel(), -1)).astype(float), to_numpy(zoom).ravel()
        )

    def score(self, batch: Batch) -> Scores:
        targets, zoom = batch["targets"], batch["zoom"]
        true = self.decoded(targets, zoom)
        scores = {"model": errors(true, self.decoded(self(batch["masks"]), zoom))}
        scores["baseline"] = errors(true, self.decoded(self.mean_outputs.expand_as(targets), zoom))
        scores["baseline"]["camera_m"] = np.linalg.norm(
            true.camera_position - to_numpy(self.mean_camera_position), axis=1
        )
        return {
            who: {name: e.reshape(zoom.shape).mean(1) for name, e in metrics.items()} for who, metrics in scores.items()
        }

    def skeletons(self, values: PoseAndCamera) -> np.ndarray:
        """(N, 24, 3): the mean body's joints in this pose, in the virtual camera's frame."""
        rest = to_numpy(self.rest_joints)
        joints = np.zeros((len(values.limbs), 24, 3))
        for joint, parent in enumerate(PARENTS[1:], 1):
            bone = rest[joint] - rest[parent]
            if joint in LIMB_ENDS:
                bone = values.limbs[:, LIMB_ENDS.tolist().index(joint)] * np.linalg.norm(bone)
            elif parent not in (0, *LIMB_STARTS, *LIMB_ENDS):
                bone = values.R_pelvis_torso @ bone
            joints[:, joint] = joints[:, parent] + bone
        return (joints - values.camera_position[:, None]) @ values.R_pelvis_camera

    def pictures(self, batch: Batch) -> Iterator[np.ndarray]:
        skeletons = self.skeletons(self.decoded(self(batch["masks"]), batch["zoom"]))
        for mask, joints, zoom in zip(
            to_numpy(batch["masks"].flatten(0, 1)), skeletons, batch["zoom"].flatten().tolist()
        ):
            image, pixels = enlarged(gray_to_rgb(mask // 2), project(joints, virtual_K(zoom)), _PICTURE_SCALE)
            yield draw_bones(image, pixels, SHOWN_JOINTS)
