"""A stick figure of usual proportions, which tells where a motion's limbs and floor are before it has a body.

Lengths are in leg lengths.
"""

import numpy as np
from scipy.special import softmax

from synth_core.joints import JOINT, PARENTS
from synth_motions.rotations import quat_to_matrix

HALF_HIP_WIDTH = 0.12
LEG_BONE_LENGTH = 0.5
HEEL_AND_TOE = ([0, -0.09, -0.06], [0, -0.09, 0.2])  # from the ankle
_HIPS_TO_CROWN = [0, 0.92, 0]
HALF_SHOULDER_WIDTH = 0.21
SHOULDER_HEIGHT = 0.57
ARM_BONE_LENGTH = 0.3

_CONTACT_SOFTNESS = 0.02  # Points within about this height of the lowest share the weight.
WRIST_POINTS = [6, 12]  # among `stick_points`

# Where each joint is from its parent in the T-pose, for the middle and the left side. The pelvis is between the hips.
_BONES = {
    "spine1": (0, 0.2, 0), "spine2": (0, 0.15, 0), "spine3": (0, 0.1, 0), "neck": (0, 0.2, 0), "head": (0, 0.14, 0),
    "hip": (HALF_HIP_WIDTH, 0, 0), "knee": (0, -LEG_BONE_LENGTH, 0), "ankle": (0, -LEG_BONE_LENGTH, 0),
    "foot": HEEL_AND_TOE[1], "collar": (0.08, 0.12, 0), "shoulder": (0.13, 0, 0), "elbow": (ARM_BONE_LENGTH, 0, 0),
    "wrist": (ARM_BONE_LENGTH, 0, 0), "hand": (0.1, 0, 0), "pelvis": (0, 0, 0),
}  # fmt: skip
_OFFSETS = np.array([np.multiply(_BONES[name.split("_")[-1]], [-1 if "right" in name else 1, 1, 1]) for name in JOINT])


def stick_joints(quats: np.ndarray) -> np.ndarray:
    """SMPL's joints (N, 24, 3) from the midpoint of the hips, with the toes as its feet."""
    joints = (quat_to_matrix(quats)[:, PARENTS] @ _OFFSETS[..., None])[..., 0]
    for joint in range(1, len(PARENTS)):
        joints[:, joint] += joints[:, PARENTS[joint]]
    return joints


def stick_points(quats: np.ndarray) -> np.ndarray:
    """The crown, and each knee, heel, toe, shoulder, elbow and wrist (N, 13, 3), from the midpoint of the hips."""
    rotations = quat_to_matrix(quats)

    def bone(joint: str, at_rest: list[float]) -> np.ndarray:
        return rotations[:, JOINT[joint]] @ np.array(at_rest)

    points = [bone("spine3", _HIPS_TO_CROWN)]
    for side, x_sign in (("left", 1), ("right", -1)):
        leg_bone, arm_bone = [0, -LEG_BONE_LENGTH, 0], [x_sign * ARM_BONE_LENGTH, 0, 0]
        knee = bone("pelvis", [x_sign * HALF_HIP_WIDTH, 0, 0]) + bone(f"{side}_hip", leg_bone)
        ankle = knee + bone(f"{side}_knee", leg_bone)
        heel, toe = (ankle + bone(f"{side}_ankle", point) for point in HEEL_AND_TOE)
        shoulder = bone("spine2", [x_sign * HALF_SHOULDER_WIDTH, SHOULDER_HEIGHT, 0])
        elbow = shoulder + bone(f"{side}_shoulder", arm_bone)
        wrist = elbow + bone(f"{side}_elbow", arm_bone)
        points += [knee, heel, toe, shoulder, elbow, wrist]
    return np.stack(points, axis=1)


def middle_joint(end: np.ndarray, bone_length: float, sideways: np.ndarray) -> np.ndarray:
    """The knee or elbow (..., 3) of a limb of two equal bones from the origin to `end`.

    It sticks out along `sideways`, a unit vector at right angles to `end`. A limb that cannot reach is straight.
    """
    squared_offset = bone_length**2 - (end**2).sum(-1, keepdims=True) / 4
    return end / 2 + sideways * np.sqrt(squared_offset.clip(0))


def _support(points: np.ndarray) -> np.ndarray:
    """(N, P, 1): the share of the figure's weight on each of its points."""
    return softmax(-points[..., 1] / _CONTACT_SOFTNESS, axis=1)[..., None]


def contact_point(quats: np.ndarray) -> np.ndarray:
    """Where the figure would rest on the floor (N, 3), from the midpoint of the hips. It moves smoothly."""
    points = stick_points(quats)
    return (_support(points) * points).sum(1)


def path_on_foot(quats: np.ndarray) -> np.ndarray:
    """The path of the hips (N, 3) along which the figure stays on the floor, and what it rests on does not slide."""
    points = stick_points(quats)
    support = _support(points)
    slides = ((support[:-1] + support[1:]) / 2 * np.diff(points, axis=0)).sum(1)
    path = np.vstack([np.zeros(3), -slides.cumsum(0)])
    path[:, 1] = -(support * points).sum(1)[:, 1]
    return path
