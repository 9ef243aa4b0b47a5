"""Forward kinematics and linear blend skinning, for NumPy arrays and torch tensors alike.

`rotations` (..., 24, 3, 3) rotate each part from the rest pose into the frame that the result is in.
"""

from typing import Any

import numpy as np

from synth_core.backend import Buffer, is_tensor
from synth_core.joints import PARENTS

_PARENTS = PARENTS.tolist()


def _stack(items: list[Buffer], axis: int) -> Buffer:
    library: Any = np
    if is_tensor(items[0]):
        import torch as library
    return library.stack(items, axis)


def _along_joints(array: Buffer, axis: int) -> list[Buffer]:
    """Unlike indexing, `unbind` gives torch one gradient to add up for all joints."""
    return list(array.unbind(axis) if is_tensor(array) else np.moveaxis(array, axis, 0))


def chain_rotations(local_rotations: Buffer) -> Buffer:
    """Each part's rotation, from its rotation against its parent."""
    rotations = _along_joints(local_rotations, -3)
    for joint in range(1, len(_PARENTS)):
        rotations[joint] = rotations[_PARENTS[joint]] @ rotations[joint]
    return _stack(rotations, -3)


def against_parents(rotations: Buffer) -> Buffer:
    """The rotations (..., 23, 3, 3) of the parts after the pelvis, each against its parent."""
    return rotations[..., _PARENTS[1:], :, :].swapaxes(-1, -2) @ rotations[..., 1:, :, :]


def place_joints(rest_joints: Buffer, rotations: Buffer, pelvis: Buffer) -> Buffer:
    """The joints (..., 24, 3) of a posed skeleton whose pelvis is at `pelvis` (..., 3)."""
    rest_bones = rest_joints[..., 1:, :] - rest_joints[..., _PARENTS[1:], :]
    bones = (rotations[..., _PARENTS[1:], :, :] @ rest_bones[..., None])[..., 0]
    joints = [pelvis]
    for parent, bone in zip(_PARENTS[1:], _along_joints(bones, -2)):
        joints.append(joints[parent] + bone)
    return _stack(joints, -2)


def skin_directions(directions: Buffer, weights: Buffer, rotations: Buffer) -> Buffer:
    """Directions (..., V, 3) of the rest pose, rotated by the blend of parts in `weights` (V, 24)."""
    x_axes, y_axes, z_axes = (weights @ rotations[..., axis] for axis in range(3))
    return x_axes * directions[..., :1] + y_axes * directions[..., 1:2] + z_axes * directions[..., 2:]


def skin_points(points: Buffer, weights: Buffer, rest_joints: Buffer, rotations: Buffer, joints: Buffer) -> Buffer:
    """Points (..., V, 3) of the rest pose, carried along by the blend of parts in `weights` (V, 24)."""
    translations = joints - (rotations @ rest_joints[..., None])[..., 0]
    return skin_directions(points, weights, rotations) + weights @ translations
