"""The furniture that a motion needs: a seat under someone who sits."""

from dataclasses import dataclass

import numpy as np

from synth_core.joints import ANKLES, HIPS, JOINT, leg_length, limb_vectors
from synth_motions.rotations import unit

# Lengths are in leg lengths.
_SEAT_BELOW_HIPS = 0.11  # the flesh between the hip joints and what they sit on
_SEAT_WIDTH, _SEAT_DEPTH = 0.52, 0.42
_LOWEST_SEAT = 0.15  # Anyone lower sits on the floor.
_LEAST_OVERHANG = 0.16  # A centre of mass this far behind the ankles is behind the heels, and cannot be balanced.
_HIGHEST_PLANTED_ANKLE = 0.25
_LOWEST_FREE_HAND = 0.2
_STEADY_HIPS = 0.04
_STEEPEST_THIGH_SINE = np.sin(np.radians(50))
_LEAST_SEATED_SHARE = 0.2  # of the moments. Someone who lands from a jump passes through a seated pose more quickly.

_KNEES = [JOINT["left_knee"], JOINT["right_knee"]]
_WRISTS = [JOINT["left_wrist"], JOINT["right_wrist"]]
# Roughly each joint's share of the body's mass.
_MASS_SHARES = {"pelvis": 0.2, "spine2": 0.17, "spine3": 0.13, "head": 0.08} | {
    f"{side}_{joint}": share
    for side in ("left", "right")
    for joint, share in {"hip": 0.05, "knee": 0.075, "ankle": 0.035, "elbow": 0.035, "wrist": 0.015}.items()
}


@dataclass(frozen=True)
class Seat:
    """An upright box that stands on the floor."""

    centre_m: tuple[float, float, float]
    size_m: tuple[float, float, float]
    """Its full width, height and depth."""
    heading_rad: float
    """Its rotation about +y. At 0 the sitter faces +z."""


def centre_of_mass(joints: np.ndarray) -> np.ndarray:
    """Roughly the centre of mass (N, 3) of a body with these joints (N, 24, 3)."""
    return np.array(list(_MASS_SHARES.values())) @ joints[:, [JOINT[name] for name in _MASS_SHARES]]


def _forwards(joints: np.ndarray) -> np.ndarray:
    """The level direction (N, 3) that the hips face."""
    leftwards = joints[:, HIPS[0]] - joints[:, HIPS[1]]
    return unit(np.cross(leftwards, [0, 1, 0]))


def _is_seated(joints: np.ndarray) -> np.ndarray:
    """(N,): whether the pose, in leg lengths, is a sitting one that would topple backwards without a seat."""
    ankles_ahead = ((joints[:, ANKLES] - centre_of_mass(joints)[:, None]) * _forwards(joints)[:, None]).sum(-1)
    thigh_slopes = np.abs(unit(limb_vectors(joints)[:, :2])[..., 1])
    return (
        (ankles_ahead.min(1) > _LEAST_OVERHANG)
        & (thigh_slopes.max(1) < _STEEPEST_THIGH_SINE)
        & (joints[:, HIPS, 1].mean(1) > _LOWEST_SEAT + _SEAT_BELOW_HIPS)
        & (joints[:, ANKLES, 1].min(1) < _HIGHEST_PLANTED_ANKLE)
        & (joints[:, _WRISTS, 1].min(1) > _LOWEST_FREE_HAND)
        & (joints[:, JOINT["neck"], 1] > joints[:, _KNEES, 1].max(1))
    )


def seat_under(joints: np.ndarray) -> Seat | None:
    """The seat that someone needs, given their world joints (N, 24, 3) through a clip, or None if they do not sit.

    Someone who squats, kneels or sits on the floor needs none.
    """
    leg_m = leg_length(joints)
    seated = joints[_is_seated(joints / leg_m)]
    if not len(seated):
        return None
    hips_m = seated[:, HIPS].mean(1)
    is_settled = np.linalg.norm(hips_m - hips_m[hips_m[:, 1].argmin()], axis=1) < _STEADY_HIPS * leg_m
    if is_settled.sum() < _LEAST_SEATED_SHARE * len(joints):
        return None
    x_m, hips_height_m, z_m = hips_m[is_settled].mean(0).tolist()
    height_m = hips_height_m - _SEAT_BELOW_HIPS * leg_m
    forwards = _forwards(seated[is_settled]).mean(0)
    size_m = (_SEAT_WIDTH * leg_m, height_m, _SEAT_DEPTH * leg_m)
    return Seat((x_m, height_m / 2, z_m), size_m, float(np.arctan2(forwards[0], forwards[2])))
