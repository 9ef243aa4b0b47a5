"""The silhouette network as a model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import Buffer, to_numpy
from synth_core.clip import Clip
from synth_core.joints import JOINT_NAMES, LIMB_ENDS, LIMB_STARTS, PARENTS
from synth_core.projection import Lens
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_training.model import Model
from synth_training.models.silhouette.examples import example
from synth_training.models.silhouette.labels import (
    CAMERA_NAMES,
    CAMERA_OUTPUTS,
    POSE_NAMES,
    POSE_OUTPUTS,
    PoseAndCamera,
)
from synth_training.models.silhouette.network import SilhouetteConfig, SilhouetteNet
from synth_training.models.silhouette.virtual_camera import aim_at, body_rays

# Roughly how much of a silhouette lies around each joint.
_AREA = {"pelvis": 1, "spine1": 1, "spine2": 1, "spine3": 1, "neck": 0.5, "head": 0.8}
_AREA |= {"hip": 0.9, "knee": 1.2, "ankle": 0.7, "shoulder": 0.6, "elbow": 0.6, "wrist": 0.4}
_JOINT_AREAS = np.array([_AREA.get(name.rpartition("_")[2], 0) for name in JOINT_NAMES])
_AIMING_ROUNDS = 3
_MOST_STRIDE = 12  # Ten times as many frames are held in memory.


def _usual_interval_us(t_us: Buffer) -> int:
    """The median time between frames, or zero for a single frame."""
    return int(np.median(np.diff(to_numpy(t_us)))) if len(t_us) > 1 else 0


class SilhouetteModel(Model):
    """Pose and camera from a sequence of masks."""

    main_input = "silhouette"
    mean_outputs: Tensor
    mean_camera_position: Tensor
    rest_joints: Tensor
    interval_us: Tensor

    def __init__(self, config: SilhouetteConfig, may_download: bool) -> None:
        super().__init__(config)
        self.network = SilhouetteNet(config, may_download)
        self.register_buffer("mean_outputs", torch.zeros(POSE_OUTPUTS + CAMERA_OUTPUTS))
        self.register_buffer("mean_camera_position", torch.zeros(3))
        self.register_buffer("rest_joints", torch.zeros(24, 3))
        self.register_buffer("interval_us", torch.zeros((), dtype=torch.int64), persistent=config.keeps_rate)

    @property
    def step_us(self) -> int:
        """The interval between the frames that it was trained on, if it keeps to that."""
        return int(self.interval_us) or super().step_us

    def use_body(self, body: BodyModel) -> None:
        """Take the mean body's rest joints, which its skeletons are drawn with."""
        super().use_body(body)
        joints = body.shaped(np.zeros(SHAPE_COMPONENTS)).joints
        self.rest_joints.copy_(torch.from_numpy(joints - joints[0]))

    def calibrate(self, clips: Iterable[Clip]) -> None:
        """Take the clips' interval between frames, and the mean targets, to which the network adds its outputs."""
        if self.config.keeps_rate:
            self.interval_us.fill_(_usual_interval_us(next(iter(clips)).t_us))
        if self.mean_outputs.any():  # The weights that a run starts from build on their own mean.
            return
        examples = [example(self.config, clip, None) for clip in clips]
        targets, zoom = (torch.cat([own[name] for own in examples]) for name in ("targets", "zoom"))
        positions = PoseAndCamera.from_outputs(targets, zoom).camera_position
        self.mean_outputs.copy_(targets.mean(0))
        self.mean_camera_position.copy_(torch.from_numpy(positions.mean(0)))

    def regress(self, warped_masks: Tensor) -> Tensor:
        """The values (B, T, 37) for masks (B, T, 100, 100) of the virtual camera."""
        return self.mean_outputs + self.network(warped_masks)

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

    def _aim_and_regress(
        self, masks: np.ndarray, lenses: list[Lens], centroids: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Aims at each mask's centroid at first, and then at where that estimate puts the waist."""
        waists = centroids
        for _ in range(_AIMING_ROUNDS):
            views = aim_at(masks, lenses, waists)
            outputs = self.regress(torch.from_numpy(views.masks)[None].to(self.device))
            values = PoseAndCamera.from_outputs(outputs, np.full(len(masks), views.zoom))
            joints = self.skeletons(values) @ views.R_camera_virtual.mT
            middles = np.average(joints, 1, _JOINT_AREAS)
            joints += (centroids * np.linalg.norm(middles, axis=1, keepdims=True) - middles)[:, None]
            waists = joints[:, 0]
        return values.to_numbers(), joints

    def stride_at(self, t_us: Buffer) -> int:
        """How many frames apart a sequence's are, in an input whose first frames are at these times."""
        input_us = _usual_interval_us(t_us[: self.config.frames])
        return int(np.clip(round(int(self.interval_us) / input_us), 1, _MOST_STRIDE)) if input_us else 1

    def estimate(
        self, masks: Sequence[np.ndarray], lenses: Sequence[Lens], stride: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The 23 numbers and the joints in the camera's frame. A frame with no person gets NaN.

        The frames are dealt out, like cards, into `stride` sequences.
        """
        numbers = np.full((len(masks), len(POSE_NAMES + CAMERA_NAMES)), np.nan)
        joints = np.full((len(masks), 24, 3), np.nan)
        rays = [body_rays(mask, lens) for mask, lens in zip(masks, lenses)]
        for first in range(stride):
            if seen := [frame for frame in range(first, len(masks), stride) if len(rays[frame])]:
                centroids = np.stack([rays[frame].mean(0) for frame in seen])
                own_masks, own_lenses = np.stack([masks[frame] for frame in seen]), [lenses[frame] for frame in seen]
                numbers[seen], joints[seen] = self._aim_and_regress(own_masks, own_lenses, centroids)
        return numbers, joints

    @torch.no_grad()
    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """`joints3d` (F, 24, 3) and the paper's `numbers` (F, 23), from the masks and the intrinsics alone."""
        masks, stride = list(to_numpy(clip.silhouette)), self.stride_at(clip.t_us)
        lenses = [clip.lens(frame) for frame in range(len(masks))]
        length = stride * self.config.frames
        stretches = [slice(first, first + length) for first in range(0, len(masks), length)]
        numbers, joints = zip(*(self.estimate(masks[frames], lenses[frames], stride) for frames in stretches))
        arrays = {"joints3d": np.concatenate(joints), "numbers": np.concatenate(numbers)}
        return {name: torch.from_numpy(array).to(self.mean_outputs) for name, array in arrays.items()}
