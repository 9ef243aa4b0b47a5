"""A stick figure of usual proportions, which tells where a motion's limbs and floor are before it has a body.

Lengths are in leg lengths.
"""

import numpy as np
from scipy.special import softmax

from synth_core.joints import JOINT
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


def contact_point(quats: np.ndarray) -> np.ndarray:
    """Where the figure would rest on the floor (N, 3), from the midpoint of the hips. It moves smoothly."""
    points = stick_points(quats)
    support = softmax(-points[..., 1] / _CONTACT_SOFTNESS, axis=1)
    return (support[..., None] * points).sum(1)
