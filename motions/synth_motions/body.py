"""Body models in SMPL's layout, and their poses."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np

from synth_motions.rotations import cross, matrix_to_rotvec, quat_to_matrix, unit
from synth_motions.skinning import against_parents, chain_rotations, place_joints

SHAPE_COMPONENTS = 10
POSE_FEATURES = 207  # Pose blend shapes are linear in the 3x3 rotations of the 23 joints after the pelvis.


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Unit normals (V, 3) float32, each the mean of its faces' by area."""
    a, b, c = (vertices.take(corners, axis=0) for corners in faces.T)
    area_normals = cross(b - a, c - a)
    vertex_of_corner = faces.ravel().astype(np.intp)
    sums = [np.bincount(vertex_of_corner, component.repeat(3), len(vertices)) for component in area_normals.T]
    return unit(np.column_stack(sums)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class BodyModel:
    """A skinned mesh with a shape space, in SMPL's layout and rest pose."""

    name: str
    template: np.ndarray  # (V, 3) float32, metres
    shape_directions: np.ndarray  # (V, 3, 10)
    pose_directions: np.ndarray | None  # (V, 3, 207), or None where they are all zero
    joint_regressor: np.ndarray  # (24, V)
    weights: np.ndarray  # (V, 24)
    faces: np.ndarray  # (T, 3) int32, counter-clockwise from outside

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 of the model's numbers, which is the same whether it came from a .pkl or an .npz."""
        arrays = self.template, self.shape_directions, self.pose_directions, self.joint_regressor, self.weights
        return hashlib.sha256(b"".join(a.tobytes() for a in (*arrays, self.faces) if a is not None)).hexdigest()

    @functools.cached_property
    def parts(self) -> np.ndarray:
        """(V,): the joint that moves each vertex most."""
        return self.weights.argmax(1)

    @functools.cached_property
    def normals(self) -> np.ndarray:
        """Unit vertex normals (V, 3) of the mean shape, close enough for shading and for telling front from back."""
        return vertex_normals(self.template, self.faces)

    def shaped(self, betas: np.ndarray) -> "Body":
        """The person with these shape coefficients (10,), at rest."""
        betas = betas.astype(np.float32)
        offsets = self.shape_directions.reshape(-1, SHAPE_COMPONENTS) @ betas
        vertices = self.template + offsets.reshape(-1, 3)
        return Body(self, betas, vertices, (self.joint_regressor @ vertices).astype(float))


@dataclass(frozen=True, eq=False)
class Body:
    """One person, at rest."""

    model: BodyModel
    betas: np.ndarray  # (10,)
    vertices: np.ndarray  # (V, 3)
    joints: np.ndarray  # (24, 3)


@dataclass(frozen=True)
class Poses:
    """A body at N moments, in the world."""

    rotations: np.ndarray  # (N, 24, 3, 3): rotates each part from the rest pose into the world
    joints: np.ndarray  # (N, 24, 3)

    def __getitem__(self, moments: slice | np.ndarray) -> "Poses":
        return Poses(self.rotations[moments], self.joints[moments])

    def local_rotations(self) -> np.ndarray:
        """The rotation (N, 23, 3, 3) of each joint after the pelvis, relative to its parent."""
        return against_parents(self.rotations)


def pose_body(body: Body, rotations: np.ndarray, pelvis: np.ndarray) -> Poses:
    """The body with its parts rotated by `rotations` (N, 24, 3, 3), and its pelvis at `pelvis` (N, 3)."""
    return Poses(rotations, place_joints(body.joints, rotations, pelvis))


def poses_to_smpl(body: Body, poses: Poses) -> tuple[np.ndarray, np.ndarray]:
    """Axis-angle `pose` (N, 24, 3) and `transl` (N, 3), as `smplx.SMPL` takes them."""
    local = np.concatenate([poses.rotations[:, :1], poses.local_rotations()], axis=1)
    return matrix_to_rotvec(local).astype(np.float32), (poses.joints[:, 0] - body.joints[0]).astype(np.float32)


def smpl_to_rotations(pose: np.ndarray) -> np.ndarray:
    """Axis-angle (N, 24, 3) to each part's rotation in the world."""
    angle = np.linalg.norm(pose.astype(float), axis=-1, keepdims=True)
    vector_part = pose * np.sinc(angle / (2 * np.pi)) / 2  # axis * sin(angle / 2), and safe at an angle of 0
    quats = np.concatenate([vector_part, np.cos(angle / 2)], -1)
    return chain_rotations(quat_to_matrix(quats))


def smpl_to_poses(body: Body, pose: np.ndarray, transl: np.ndarray) -> Poses:
    """The body posed by SMPL's axis-angle `pose` (N, 24, 3) and `transl` (N, 3). It undoes `poses_to_smpl`."""
    return pose_body(body, smpl_to_rotations(pose), transl + body.joints[0])
