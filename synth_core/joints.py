"""SMPL's 24 joints. In the rest pose the body faces +z, with +y up and +x to its left."""

import numpy as np

JOINT_NAMES = (
    "pelvis", "left_hip", "right_hip", "spine1", "left_knee", "right_knee", "spine2", "left_ankle", "right_ankle",
    "spine3", "left_foot", "right_foot", "neck", "left_collar", "right_collar", "head", "left_shoulder",
    "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist", "left_hand", "right_hand",
)  # fmt: skip
JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}
PARENTS = np.array([-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21])
# Each joint's counterpart on the other side of the body.
MIRRORED = np.array([0, 2, 1, 3, 5, 4, 6, 8, 7, 9, 11, 10, 12, 14, 13, 15, 17, 16, 19, 18, 21, 20, 23, 22])
HIPS = [1, 2]
ANKLES = [7, 8]
SHOULDERS = [16, 17]

# Upper and lower legs and arms: the joint that rotates each, the joint at its far end, and its exact T-pose direction.
LIMB_STARTS = np.array([1, 2, 4, 5, 16, 17, 18, 19])
LIMB_ENDS = np.array([4, 5, 7, 8, 18, 19, 20, 21])
LIMB_AXES = np.array([[0.0, -1, 0]] * 4 + [[1.0, 0, 0], [-1.0, 0, 0]] * 2)


def limb_vectors(joints: np.ndarray) -> np.ndarray:
    """The eight limb bones (..., 8, 3), each from its near joint to its far one, of joints (..., 24, 3)."""
    return joints[..., LIMB_ENDS, :] - joints[..., LIMB_STARTS, :]


def leg_length(joints: np.ndarray) -> float:
    """The length from hip to knee to ankle, averaged over both legs and any leading axes."""
    thighs_and_shins = limb_vectors(joints)[..., :4, :]
    return 2 * float(np.linalg.norm(thighs_and_shins, axis=-1).mean())
