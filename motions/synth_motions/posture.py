"""Measures of a posture, from the positions (..., 24, 3) of SMPL's joints in any unit and axes."""

import numpy as np

from synth_core.joints import ANKLES, HIPS, SHOULDERS, limb_vectors
from synth_motions.rotations import cross, unit

_SAMPLED_FRAMES = 96
# Among `limb_vectors`: the thighs and upper arms, and the shins and forearms that follow them.
UPPER_LIMBS, LOWER_LIMBS = [0, 1, 4, 5], [2, 3, 6, 7]


def sampled_frames(frames: int) -> np.ndarray:
    """Evenly spaced frame numbers, enough to tell what a motion is mostly like."""
    return np.linspace(0, frames - 1, min(frames, _SAMPLED_FRAMES)).astype(int)


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Dot products along the last axis."""
    return (first * second).sum(-1)


def body_direction(joints: np.ndarray) -> np.ndarray:
    """The direction from the ankles to the shoulders."""
    return unit(joints[..., SHOULDERS, :].mean(-2) - joints[..., ANKLES, :].mean(-2))


def torso_direction(joints: np.ndarray) -> np.ndarray:
    """The direction from the hips to the shoulders."""
    return unit(joints[..., SHOULDERS, :].mean(-2) - joints[..., HIPS, :].mean(-2))


def leftwards(joints: np.ndarray, pair: list[int]) -> np.ndarray:
    """The direction from the right joint of a pair to the left one."""
    return unit(joints[..., pair[0], :] - joints[..., pair[1], :])


def straightness(joints: np.ndarray) -> np.ndarray:
    """1 for someone who stands straight, with the shoulders square over the hips."""
    leg_bones = unit(limb_vectors(joints)[..., :4, :])
    legs_in_line = -dot(leg_bones, torso_direction(joints)[..., None, :]).mean(-1)
    shoulders_square = dot(leftwards(joints, HIPS), leftwards(joints, SHOULDERS))
    return np.minimum(legs_in_line, shoulders_square)


def hinges(joints: np.ndarray) -> np.ndarray:
    """(..., 4, 3): the axis that each knee and then each elbow is bent about, times the sine of the bend."""
    bones = unit(limb_vectors(joints))
    return cross(bones[..., UPPER_LIMBS, :], bones[..., LOWER_LIMBS, :])


def knee_flexion_sines(joints: np.ndarray) -> np.ndarray:
    """(..., 2): the sine of each knee's bend as seen from the side. It is negative if the knee bends backwards."""
    return dot(hinges(joints)[..., :2, :], leftwards(joints, HIPS)[..., None, :])
