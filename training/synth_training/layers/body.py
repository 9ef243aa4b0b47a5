"""SMPL in torch, in a camera's frame. Joints, or a few vertices, come without the cost of the whole mesh."""

from typing import NamedTuple

import numpy as np
import roma
import torch
from torch import Tensor, nn

from synth_core.clip import Clip
from synth_core.joints import MIRRORED
from synth_motions.body import BodyModel
from synth_motions.skinning import chain_rotations, place_joints, skin_directions, skin_points
from synth_training.recipe import Batch

POSE_FIELDS = {"betas", "pose", "joints3d", "T_camera_world"}


class Pose(NamedTuple):
    """B people at T moments each."""

    betas: Tensor  # (B, 10)
    rotations: Tensor  # (B, T, 24, 3, 3), each against its parent, and the pelvis's against the camera
    pelvis: Tensor  # (B, T, 3)

    def at(self, moments: slice | list[int]) -> "Pose":
        """The same people at some of the moments."""
        return Pose(self.betas, self.rotations[:, moments], self.pelvis[:, moments])


class Skeleton(NamedTuple):
    """Where a pose puts the joints."""

    joints: Tensor  # (B, T, 24, 3)
    R_camera_part: Tensor  # (B, T, 24, 3, 3)


def pose_labels(clip: Clip, frames: slice) -> Batch:
    """The fields of a `Pose` for these frames of a clip, each in its own frame's camera, with no batch axis."""
    rotations = roma.rotvec_to_rotmat(torch.as_tensor(clip.pose[frames]).float())
    R_camera_world = torch.as_tensor(clip.T_camera_world[frames]).float()[:, :3, :3]
    rotations[:, 0] = R_camera_world @ rotations[:, 0]
    pelvis = torch.as_tensor(clip.joints3d[frames]).float()[:, 0]
    return {"betas": torch.as_tensor(clip.betas).float(), "rotations": rotations, "pelvis": pelvis}


def mirrored_pose(labels: Batch) -> Batch:
    """The labels with left and right swapped."""
    flip_x = labels["pelvis"].new_tensor([-1, 1, 1])
    rotations = flip_x[:, None] * labels["rotations"][:, MIRRORED] * flip_x
    return labels | {"rotations": rotations, "pelvis": labels["pelvis"] * flip_x}


def from_6d(values: Tensor) -> Tensor:
    """24 rotations (..., 24, 3, 3), from two columns of each (..., 144). Zeros give the identity."""
    columns = values.unflatten(-1, (24, 2, 3)).mT + torch.eye(3, 2, device=values.device)
    return roma.special_gramschmidt(columns, 1e-8)


def geodesic_rad(a: Tensor, b: Tensor) -> Tensor:
    """The angle between rotations. Unlike the arccosine of the trace, this has a finite gradient at zero."""
    difference = a.mT @ b
    sine = ((difference - difference.mT).square().sum((-1, -2)) / 8 + 1e-12).sqrt()
    cosine = (difference.diagonal(0, -1, -2).sum(-1) - 1) / 2
    return torch.atan2(sine, cosine)


class BodyLayer(nn.Module):
    """A differentiable body model. Nothing here is saved with a network."""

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

    def shaped_joints(self, betas: Tensor) -> Tensor:
        """The joints (B, 1, 24, 3) at rest."""
        return (self.rest_joints + torch.einsum("jak,bk->bja", self.joint_directions, betas))[:, None]

    def skeleton(self, pose: Pose) -> Skeleton:
        """Forward kinematics."""
        R_camera_part = chain_rotations(pose.rotations)
        return Skeleton(place_joints(self.shaped_joints(pose.betas), R_camera_part, pose.pelvis), R_camera_part)

    def vertices(self, pose: Pose, skeleton: Skeleton, every: int = 1) -> Tensor:
        """Positions (B, T, V, 3) of every so many vertices."""
        shape_offsets = torch.einsum("vak,bk->bva", self.shape_directions[::every], pose.betas)
        rest = (self.template[::every] + shape_offsets)[:, None]
        if len(self.pose_directions):
            features = (pose.rotations[:, :, 1:] - torch.eye(3, device=rest.device)).flatten(2)
            rest = rest + torch.einsum("vak,btk->btva", self.pose_directions[::every], features)
        rest_joints = self.shaped_joints(pose.betas)
        return skin_points(rest, self.weights[::every], rest_joints, skeleton.R_camera_part, skeleton.joints)

    def vertex_normals(self, skeleton: Skeleton, every: int = 1) -> Tensor:
        """Their normals (B, T, V, 3), which take no gradient."""
        return skin_directions(self.normals[::every], self.weights[::every], skeleton.R_camera_part.detach())

    def mesh(self, pose: Pose, skeleton: Skeleton, every: int = 1) -> tuple[Tensor, Tensor]:
        """Both of those."""
        return self.vertices(pose, skeleton, every), self.vertex_normals(skeleton, every)

    def smpl_outputs(self, pose: Pose) -> dict[str, Tensor]:
        """One person's `betas`, `pose` and `transl` as smplx takes them, and `joints3d`, all in the camera's frame."""
        return {
            "betas": pose.betas[0],
            "pose": roma.rotmat_to_rotvec(pose.rotations[0]),
            "transl": (pose.pelvis - self.shaped_joints(pose.betas)[:, :, 0])[0],
            "joints3d": self.skeleton(pose).joints[0],
        }
