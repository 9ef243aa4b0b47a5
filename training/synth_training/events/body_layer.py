"""SMPL in torch, in a camera's frame. Joints, or a few vertices, come without the cost of the whole mesh."""

import numpy as np
import roma
import torch
from torch import Tensor, nn

from synth_core.clip import Clip
from synth_core.joints import MIRRORED, PARENTS
from synth_motions.body import BodyModel
from synth_training.task import Batch

POSE_FIELDS = {"betas", "pose", "joints3d", "T_camera_world"}
_PARENTS = PARENTS.tolist()


def pose_labels(clip: Clip, frames: slice) -> Batch:
    """`rotations` (F, 24, 3, 3), each against its parent or that frame's camera; `pelvis`; `betas`."""
    pose, T_camera_world, joints = (
        torch.as_tensor(array[frames]).float() for array in (clip.pose, clip.T_camera_world, clip.joints3d)
    )
    rotations = roma.rotvec_to_rotmat(pose)
    rotations[:, 0] = T_camera_world[:, :3, :3] @ rotations[:, 0]
    return {"rotations": rotations, "pelvis": joints[:, 0], "betas": torch.as_tensor(clip.betas).float()}


def mirrored_pose(labels: Batch) -> Batch:
    flip_x = labels["pelvis"].new_tensor([-1, 1, 1])
    return labels | {
        "rotations": flip_x[:, None] * labels["rotations"][:, MIRRORED] * flip_x,
        "pelvis": labels["pelvis"] * flip_x,
    }


def from_6d(values: Tensor) -> Tensor:
    """(..., 144) to (..., 24, 3, 3). Zeros give the identity."""
    return roma.special_gramschmidt(values.unflatten(-1, (24, 2, 3)).mT + torch.eye(3, 2, device=values.device), 1e-8)


def geodesic_rad(a: Tensor, b: Tensor) -> Tensor:
    """Unlike the arccosine of the trace, this has a finite gradient at zero."""
    turn = a.mT @ b
    sine = ((turn - turn.mT).square().sum((-1, -2)) / 8 + 1e-12).sqrt()
    return torch.atan2(sine, (turn.diagonal(0, -1, -2).sum(-1) - 1) / 2)


class BodyLayer(nn.Module):
    """Betas are (B, 10), rotations (B, T, 24, 3, 3) and the pelvis (B, T, 3). Nothing here is saved with a model."""

    rest_joints: Tensor
    joint_directions: Tensor
    template: Tensor
    shape_directions: Tensor
    pose_directions: Tensor
    weights: Tensor
    normals: Tensor

    def __init__(self, model: BodyModel) -> None:
        super().__init__()
        arrays = {
            "rest_joints": model.joint_regressor @ model.template,
            "joint_directions": np.einsum("jv,vab->jab", model.joint_regressor, model.shape_directions),
            "template": model.template,
            "shape_directions": model.shape_directions,
            "pose_directions": np.zeros(0) if model.pose_directions is None else model.pose_directions,
            "weights": model.weights,
            "normals": model.normals,
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.float32), persistent=False)

    def rest(self, betas: Tensor) -> Tensor:
        return self.rest_joints + torch.einsum("jak,bk->bja", self.joint_directions, betas)

    def joints(self, betas: Tensor, rotations: Tensor, pelvis: Tensor) -> tuple[Tensor, Tensor]:
        """Their positions (B, T, 24, 3), and each part's rotation against the camera."""
        rest, local = self.rest(betas), rotations.unbind(2)
        turned = [local[0]]
        for joint in range(1, 24):
            turned.append(turned[_PARENTS[joint]] @ local[joint])
        parts = torch.stack(turned, 2)
        bones = (parts[:, :, _PARENTS[1:]] * (rest[:, 1:] - rest[:, _PARENTS[1:]])[:, None, :, None]).sum(-1).unbind(2)
        joints = [pelvis]
        for joint in range(1, 24):
            joints.append(joints[_PARENTS[joint]] + bones[joint - 1])
        return torch.stack(joints, 2), parts

    def vertices(
        self, betas: Tensor, rotations: Tensor, joints: Tensor, parts: Tensor, every: int = 1
    ) -> tuple[Tensor, Tensor]:
        """Positions and normals (B, T, V, 3) of every so many vertices."""
        rest = (self.template[::every] + torch.einsum("vak,bk->bva", self.shape_directions[::every], betas))[:, None]
        if len(self.pose_directions):
            features = (rotations[:, :, 1:] - torch.eye(3, device=rest.device)).flatten(2)
            rest = rest + torch.einsum("vak,btk->btva", self.pose_directions[::every], features)
        shifts = joints - (parts * self.rest(betas)[:, None, :, None]).sum(-1)
        x, y, z, shift = (self.weights[::every] @ column for column in (*parts.unbind(-1), shifts))

        def turned(vectors: Tensor) -> Tensor:
            return x * vectors[..., :1] + y * vectors[..., 1:2] + z * vectors[..., 2:]

        return turned(rest) + shift, turned(self.normals[::every]).detach()
