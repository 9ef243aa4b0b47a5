"""The two skeletons, and how their joints and limbs change in a mirror.

Surfaces have `dhp19`'s 13 joints. Silhouettes have UTD-MHAD's 12, and the 8 limbs between them, whose directions are
unit vectors in the camera's frame.
"""

import numpy as np

_SIDES = ("left", "right")
DHP19_JOINTS = ["head"] + [
    f"{side}_{joint}" for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle") for side in _SIDES
]
UTD_JOINTS = [
    f"{side}_{joint}"
    for chain in (("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle"))
    for side in _SIDES
    for joint in chain
]
JOINTS_OF_PART = {"events": DHP19_JOINTS, "silhouettes": UTD_JOINTS}
LIMB_STARTS = np.array([0, 1, 3, 4, 6, 7, 9, 10])
LIMB_ENDS = LIMB_STARTS + 1
OTHER_SIDE_LIMBS = [2, 3, 0, 1, 6, 7, 4, 5]
_LEFT_TORSO, _RIGHT_TORSO = [0, 6], [3, 9]


def other_side(names: list[str]) -> list[int]:
    """The index of each joint's counterpart on the other side of the body."""
    swapped = [name.replace("left", "right") if "left" in name else name.replace("right", "left") for name in names]
    return [names.index(name) for name in swapped]


def limb_directions(joints3d: np.ndarray) -> np.ndarray:
    """(..., 8, 3) unit vectors, from (..., 12, 3) joints."""
    limbs = joints3d[..., LIMB_ENDS, :] - joints3d[..., LIMB_STARTS, :]
    return limbs / np.linalg.norm(limbs, axis=-1, keepdims=True)


def other_reading(directions: np.ndarray) -> np.ndarray:
    """The limbs of a person with the same outline who faces the other way."""
    return directions[..., OTHER_SIDE_LIMBS, :] * [1, 1, -1]


def faces_camera(joints2d: np.ndarray) -> bool:
    """Whether the left side of (12, 2) joints is on the image's right."""
    return bool(joints2d[_LEFT_TORSO, 0].sum() >= joints2d[_RIGHT_TORSO, 0].sum())
