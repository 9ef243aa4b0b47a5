"""Keeping one body on the floor, and its planted feet still, by small and smooth corrections.

The whole body is shifted, and each leg is swung about its hip by under 2 degrees. The floor is at a height of 0.
"""

import functools
import itertools

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from synth_core.joints import ANKLES, HIPS, JOINT
from synth_motions.body import Body, BodyModel, Poses, pose_body
from synth_motions.easing import ease
from synth_motions.floor import downward_acceleration
from synth_motions.motion import FLOOR_AXES
from synth_motions.rotations import euler_to_matrix
from synth_motions.supports import centre_of_mass

_GRAVITY_M_S2 = 9.81
_KNEES = [JOINT["left_knee"], JOINT["right_knee"]]
_FOOT_PARTS = [[JOINT[f"{side}_ankle"], JOINT[f"{side}_foot"]] for side in ("left", "right")]
_DIRECTIONS = np.array([each for each in itertools.product((-1, 0, 1), repeat=3) if any(each)])
_SOLE_DIRECTIONS = np.array([[x, -1, z] for x in (-0.5, 0, 0.5) for z in (-1.5, -0.4, -0.1, 0.1, 0.4, 1.5)])

# Each pair is where something is surely so, and where it surely is not.
_SUPPORTED_FALL_G = (0.4, 0.7)
_SUPPORTED_HEIGHT_M = (0.1, 0.16)
_SUPPORTED_CLIMB_M_S = (0.25, 0.6)  # of the lowest point. This marks take-off and landing more sharply than the fall.
_PLANTED_HEIGHT_M = (0.03, 0.06)  # above the body's lowest point
_PLANTED_SPEED_M_S = (0.4, 0.8)

_SOLE_SOFTNESS_M = 0.004  # Points within about this height of a foot's lowest share its weight.
_SPEED_SMOOTHING_S = 0.02
_SHIFT_SMOOTHING_S = 0.05
_LIFT_SMOOTHING_S = 0.022
_SWING_SMOOTHING_S = 0.006
_SWING_MEMORY_S = 0.7  # A planted foot's leg gives its correction up over about this long.
_FREE_FOOT_WEIGHT = 0.02
_FLIGHT_WEIGHT = 0.002  # With no support at all, the lift is 0.
_FLIGHT_STEADINESS_S = 0.08
_SUNK_WEIGHT = 4.0
_MOST_SWING_RAD = np.radians(1.9)
_LOWEST_LEVER_M = 0.3  # Hips that are lower over the ankle than this cannot move it along the floor by a swing.


@functools.lru_cache(maxsize=2)
def _probes(model: BodyModel) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that can be lowest: those of the two soles (2, S), and the outermost of every part (P,)."""

    def outermost(parts: list[int], directions: np.ndarray) -> np.ndarray:
        vertices = np.flatnonzero(np.isin(model.parts, parts))
        return vertices[(model.template[vertices] @ directions.T).argmax(0)]

    soles = np.stack([outermost(parts, _SOLE_DIRECTIONS) for parts in _FOOT_PARTS])
    others = [outermost([part], _DIRECTIONS) for part in np.unique(model.parts)]
    return soles, np.unique(np.concatenate([soles.ravel(), *others]))


@functools.lru_cache(maxsize=1)
def _skinning_matrices(body: Body) -> list[np.ndarray]:
    """For each set of probes, (24 * 4, V): their weighted places from each joint, in homogeneous coordinates."""
    matrices = []
    for vertices in map(np.ravel, _probes(body.model)):
        places = np.ones((len(JOINT), 4, len(vertices)), np.float32)
        places[:, :3] = body.vertices[vertices].T - body.joints.astype(np.float32)[..., None]
        matrices.append((places * body.model.weights[vertices].T[:, None]).reshape(-1, len(vertices)))
    return matrices


def _skinned(poses: Poses, skinning_matrix: np.ndarray, axis: int) -> np.ndarray:
    """One world coordinate (N, V) of some vertices. As one matrix product, it is far quicker than `skin_points`."""
    rows = np.concatenate([poses.rotations[:, :, axis], poses.joints[:, :, axis, None]], -1, dtype=np.float32)
    return rows.reshape(len(rows), -1) @ skinning_matrix


def _lowest_m(body: Body, poses: Poses) -> np.ndarray:
    _, outermost = _skinning_matrices(body)
    return _skinned(poses, outermost, axis=1).min(1).astype(float)


def _sureness(values: np.ndarray, yes_and_no: tuple[float, float]) -> np.ndarray:
    yes, no = yes_and_no
    return ease((no - values) / (no - yes))


def _smoothest(weights: np.ndarray, step_weights: np.ndarray, stiffness: float, pull: np.ndarray) -> np.ndarray:
    """The track x (N, ...) that minimises a weighted sum of x², of its steps² and of its curvature², less 2 x·pull."""
    bands = np.zeros((3, len(weights)))  # the diagonal of the normal equations, and the two below it
    bands[0] = weights + np.convolve(step_weights, [1, 1])
    bands[1, :-1] = -step_weights
    bend_weights = np.full(len(weights) - 2, stiffness)
    bands[0] += np.convolve(bend_weights, [1, 4, 1])
    bands[1, :-1] -= np.convolve(bend_weights, [2, 2])
    bands[2, :-2] = bend_weights
    return solveh_banded(bands, pull, lower=True, check_finite=False)


def _slips(body: Body, poses: Poses, fps: float, lowest_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each step between frames, how far each foot's lowest spot moves (N - 1, 2, 2), and whether it is planted."""
    soles, _ = _skinning_matrices(body)
    points = np.stack([_skinned(poses, soles, axis) for axis in range(3)], 1).reshape(-1, 3, 2, len(_SOLE_DIRECTIONS))
    heights_m = points[1:, 1] - lowest_m[1:, None, None]
    load = softmax(-heights_m / _SOLE_SOFTNESS_M, axis=-1)
    slips_m = np.einsum("nafp,nfp->nfa", np.diff(points[:, FLOOR_AXES], axis=0), load)
    speeds_m_s = np.linalg.norm(gaussian_filter1d(slips_m, _SPEED_SMOOTHING_S * fps, axis=0), axis=-1) * fps
    return slips_m, _sureness(heights_m.min(-1), _PLANTED_HEIGHT_M) * _sureness(speeds_m_s, _PLANTED_SPEED_M_S)


def _foot_offsets_m(slips_m: np.ndarray, planted: np.ndarray, fps: float) -> np.ndarray:
    """Small offsets (N, 2) along the floor, which undo one foot's slips (N - 1, 2) while it is planted."""
    pull = np.diff(planted[:, None] * slips_m, axis=0, prepend=0, append=0)
    weights = np.full(len(pull), (_SWING_MEMORY_S * fps) ** -2)
    return _smoothest(weights, planted + _FREE_FOOT_WEIGHT * (1 - planted), (_SWING_SMOOTHING_S * fps) ** 2, pull)


def _with_still_feet(body: Body, poses: Poses, fps: float, lowest_m: np.ndarray, supported: np.ndarray) -> Poses:
    """The body takes up the slip that both feet share, and each leg the rest of its own."""
    slips_m, planted = _slips(body, poses, fps, lowest_m)
    planted *= supported[1:, None]
    shared_m = (planted[..., None] * slips_m).sum(1) / planted.sum(1, keepdims=True).clip(min=1)
    shared_m = gaussian_filter1d(shared_m, _SHIFT_SMOOTHING_S * fps, axis=0)
    shift_m = -np.cumsum(np.vstack([[0, 0], shared_m]), axis=0)
    pelvis = poses.joints[:, 0].copy()
    pelvis[:, FLOOR_AXES] += shift_m - shift_m.mean(0)

    offsets_m = np.stack([_foot_offsets_m(slips_m[:, foot] - shared_m, planted[:, foot], fps) for foot in (0, 1)], 1)
    levers_m = (poses.joints[:, HIPS, 1] - poses.joints[:, ANKLES, 1]).clip(min=_LOWEST_LEVER_M)
    swings_rad = offsets_m / levers_m[..., None]
    excess = np.linalg.norm(swings_rad, axis=-1, keepdims=True) / _MOST_SWING_RAD
    swings_rad /= (1 + excess**4) ** 0.25  # a limit with no kink
    swings = euler_to_matrix("ZX", swings_rad[..., 0], -swings_rad[..., 1])
    rotations = poses.rotations.copy()
    for bones in (HIPS, _KNEES):
        rotations[:, bones] = swings @ rotations[:, bones]
    return pose_body(body, rotations, pelvis)


def _lift_m(lowest_m: np.ndarray, supported: np.ndarray, fps: float) -> np.ndarray:
    """(N,): a smooth change of height that puts the lowest point on the floor, wherever the body is supported."""
    stiffness = (_LIFT_SMOOTHING_S * fps) ** 4
    # In flight it keeps to a straight line, so that it takes nothing from the arc.
    step_weights = (1 - supported[1:]) ** 2 * (_FLIGHT_STEADINESS_S * fps) ** 2
    lift_m = _smoothest(supported + _FLIGHT_WEIGHT, step_weights, stiffness, -supported * lowest_m)
    # Once more, with more weight where it is still under the floor, as even someone in flight must not be.
    weights = supported + _SUNK_WEIGHT * ease(-(lowest_m + lift_m) / _SOLE_SOFTNESS_M / 2)
    return _smoothest(weights + _FLIGHT_WEIGHT, step_weights, stiffness, -weights * lowest_m)


def on_the_floor(body: Body, poses: Poses, fps: float, pins_feet: bool) -> Poses:
    """Consecutive poses, which are roughly on the floor, put right on it. Flights keep their height."""
    if len(poses.joints) < 3:
        return poses
    lowest_m = _lowest_m(body, poses)
    fall_g = downward_acceleration(centre_of_mass(poses.joints)[:, 1], fps) / _GRAVITY_M_S2
    supported = _sureness(fall_g, _SUPPORTED_FALL_G) * _sureness(lowest_m, _SUPPORTED_HEIGHT_M)
    climb_m_s = np.gradient(gaussian_filter1d(lowest_m, _SPEED_SMOOTHING_S * fps, mode="nearest")) * fps
    supported *= _sureness(np.abs(climb_m_s), _SUPPORTED_CLIMB_M_S)
    if pins_feet:
        poses = _with_still_feet(body, poses, fps, lowest_m, supported)
        lowest_m = _lowest_m(body, poses)
    return Poses(poses.rotations, poses.joints + _lift_m(lowest_m, supported, fps)[:, None, None] * [0, 1, 0])
