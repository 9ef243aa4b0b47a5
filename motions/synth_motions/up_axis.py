"""Which way is up in a file, told from how the person stands or lies."""

import numpy as np

from synth_core.joints import ANKLES, HIPS, JOINT
from synth_motions.posture import body_direction
from synth_motions.rotations import unit

AXES = {"x": np.array([1.0, 0, 0]), "y": np.array([0.0, 1, 0]), "z": np.array([0.0, 0, 1])}
AXES |= {f"-{name}": -axis for name, axis in AXES.items()}
TOES = [JOINT["left_foot"], JOINT["right_foot"]]

_LEAST_UPRIGHT_COSINE = 0.6  # between an axis and the body's mean direction, for the body to keep to that axis
_STRAIGHT_UP_COSINE = 0.975
_STEEPEST_FLAT_FOOT_SINE = 0.64  # From ankle to toes, a flat foot slopes by under 40 degrees. A relaxed one droops.
_LEAST_SHARE_ON_FLOOR = 0.8
# The rest are in leg lengths. The ranges are of the lowest joint's height.
_NEAR_FLOOR, _RIGHT_ON_FLOOR, _ON_FLOOR_OR_BED = (-0.3, 0.3), (-0.1, 0.3), (-0.3, 1.3)
_LOWEST_LYING_HIPS = 0.03  # Hips that are lower would be half sunk in the floor.


def nearest_axis(direction: np.ndarray) -> np.ndarray:
    """The signed coordinate axis that is closest to a direction."""
    return np.sign(direction) * (np.arange(3) == np.abs(direction).argmax())


def _is_on_floor(joints: np.ndarray, up: np.ndarray, heights: tuple[float, float] = _NEAR_FLOOR) -> bool:
    """Whether the lowest joint mostly stays between two heights above a floor through the origin."""
    lowest = (joints @ up).min(1)
    return bool(np.mean((lowest > heights[0]) & (lowest < heights[1])) > _LEAST_SHARE_ON_FLOOR)


def lies_on_floor(joints: np.ndarray, up: np.ndarray, heights: tuple[float, float] = _NEAR_FLOOR) -> bool:
    """Whether joints (N, 24, 3), in leg lengths, rest on a floor through the origin, with the hips above it."""
    hips_heights = joints[:, HIPS].mean(1) @ up
    return _is_on_floor(joints, up, heights) and bool(np.median(hips_heights) > _LOWEST_LYING_HIPS)


def _has_flat_feet(joints: np.ndarray, up: np.ndarray) -> bool:
    """Whether at least one foot is mostly as level as it would be on a floor."""
    slope_sines = -unit(joints[:, TOES] - joints[:, ANKLES]) @ up
    return bool(np.median(slope_sines.min(1)) < _STEEPEST_FLAT_FOOT_SINE)


def find_up_axis(joints: np.ndarray, usual: np.ndarray, has_floor: bool = True) -> np.ndarray:
    """The up axis of joints (N, 24, 3) in leg lengths. `usual` is what the format or the rest pose suggests.

    A body that keeps to one axis either stands along it, or lies across another. Its feet and the floor tell which.
    Without `has_floor`, the joints' heights mean nothing.
    """
    typical = body_direction(joints).mean(0)
    along = nearest_axis(typical)
    floors = [usual, AXES["y"], AXES["z"]] if has_floor else []
    if typical @ along < _LEAST_UPRIGHT_COSINE:  # They tumble, or get up and down.
        return next((up for up in floors if _is_on_floor(joints, up)), usual)

    has_flat_feet = _has_flat_feet(joints, along)
    if not has_floor:
        return along if has_flat_feet else usual
    stands_on_floor = _is_on_floor(joints, along)
    if lies_on_floor(joints, usual):
        # So may someone who stands near the origin of another axis's world. A plank has flat feet too, but slopes.
        stands_straight = has_flat_feet and typical @ along > _STRAIGHT_UP_COSINE
        has_better_floor = stands_on_floor or not lies_on_floor(joints, usual, _RIGHT_ON_FLOOR)
        return along if stands_straight and has_better_floor else usual
    if has_flat_feet or stands_on_floor:
        return along
    if lies_on_floor(joints, usual, _ON_FLOOR_OR_BED):
        return usual
    return next((up for up in floors if lies_on_floor(joints, up)), along)
