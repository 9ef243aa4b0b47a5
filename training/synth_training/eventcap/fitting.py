"""EventCap's two optimisations. Each error is in metres, and those in the image are taken at the person's distance."""

from collections.abc import Callable
from typing import NamedTuple

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from synth_training.layers.body import BodyLayer, Pose
from synth_training.models.eventhpe.coherence import visible
from synth_training.recipe import Batch

_VERTEX_STEP = 8
_STEPS_PER_ROUND = 15  # Points are paired with the mesh anew in each round, as in ICP.
_FIRST_RATE_RAD, _METRES_PER_RAD = 0.03, 0.3
_NEAREST_M = 0.1

_TRAJECTORY_ROUNDS, _OUTLINE_ROUNDS = 3, 2
_FEATURE_REACH_M, _OUTLINE_REACH_M = 0.12, 0.12  # the farthest that a point may be from its vertex
_FEATURE_NOISE_M, _OUTLINE_NOISE_M = 0.05, 0.03  # Larger errors count for less and less.
_CONTOUR_COSINE = 0.45  # between a vertex's normal and its ray, at most
_FEATURE_WEIGHT, _OUTLINE_WEIGHT = 1.0, 1.0  # of each point, against 1 for each joint of an estimate
_IMAGE_WEIGHT, _STILLNESS_WEIGHT, _TURN_WEIGHT, _DRIFT_WEIGHT = 1.0, 4.0, 0.01, 4.0
_SMOOTHNESS_WEIGHT = 0.1  # of each joint's acceleration
_QUIET_REACH_M = 0.15  # A joint with no event this near it has not moved.


class _Posed(NamedTuple):
    """B bodies at F moments."""

    joints: Tensor  # (B, F, 24, 3)
    vertices: Tensor  # (B, F, V, 3)
    normals: Tensor  # (B, F, V, 3)


Energy = Callable[[_Posed], Tensor]


def _posed(body: BodyLayer, pose: Pose) -> _Posed:
    skeleton = body.skeleton(pose)
    return _Posed(skeleton.joints, *body.mesh(pose, skeleton, _VERTEX_STEP))


def _on_plane(points: Tensor) -> Tensor:
    return points[..., :2] / points[..., 2:].clamp(_NEAREST_M)


def _distance_m(pose: Pose) -> Tensor:
    """(B, 1, 1, 1): what turns a length on the image plane into metres at the person."""
    return pose.pelvis[..., 2].mean(1)[:, None, None, None]


def _nearest(points_m: Tensor, candidates_m: Tensor, reach_m: float) -> tuple[Tensor, Tensor]:
    """For each point (..., P, 2), its nearest candidate's index, and whether that is in reach. NaN pairs with none."""
    gaps_m = torch.cdist(points_m.nan_to_num(100), candidates_m.nan_to_num(-100))
    least_m, indices = gaps_m.min(-1)
    return indices[..., None], least_m < reach_m


def _robust(squares_m2: Tensor, noise_m: float) -> Tensor:
    """Cauchy's loss: the square for small errors, and ever flatter for large ones."""
    return noise_m**2 * (squares_m2 / noise_m**2).log1p()


def _minimise(body: BodyLayer, initial: Pose, energy_near: Callable[[_Posed], Energy], rounds: int) -> Pose:
    """Descend from `initial`. Adam steps each number on its own, so the clips of a batch do not affect one another."""
    turns_rad = initial.rotations.new_zeros(*initial.rotations.shape[:-1]).requires_grad_()
    shifts = torch.zeros_like(initial.pelvis).requires_grad_()
    optimiser = torch.optim.Adam([turns_rad, shifts], _FIRST_RATE_RAD)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, rounds * _STEPS_PER_ROUND)

    def pose() -> Pose:
        rotations = roma.rotvec_to_rotmat(turns_rad) @ initial.rotations
        return Pose(initial.betas, rotations, initial.pelvis + _METRES_PER_RAD * shifts)

    for _ in range(rounds):
        with torch.no_grad():
            energy = energy_near(_posed(body, pose()))
        for _ in range(_STEPS_PER_ROUND):
            optimiser.zero_grad()
            with torch.enable_grad():
                # Nothing else holds a limb's twist about its own axis.
                (energy(_posed(body, pose())) + _TURN_WEIGHT * turns_rad.square().sum()).backward()
            optimiser.step()
            schedule.step()
    with torch.no_grad():
        return pose()


def fit_to_trajectories(body: BodyLayer, interpolated: Pose, bounds: list[int], batch: Batch) -> Pose:
    """Poses that stay near the estimates at `bounds`, and whose surface moves as the features on it do."""
    distance_m, estimates = _distance_m(interpolated), body.skeleton(interpolated).joints[:, bounds]
    starts_m = distance_m * batch["feature_starts"]
    moves_m = (distance_m * batch["feature_ends"] - starts_m).nan_to_num()

    def energy_near(now: _Posed) -> Energy:
        _, has_events = _nearest(distance_m * _on_plane(now.joints), distance_m * batch["outline"], _QUIET_REACH_M)
        is_still = ~(has_events[:, :-1] | has_events[:, 1:])
        seen_m = (distance_m * _on_plane(now.vertices)).where(visible(now.vertices, now.normals)[..., None], torch.nan)
        vertices, is_paired = _nearest(starts_m, seen_m[:, :-1], _FEATURE_REACH_M)

        def energy(posed: _Posed) -> Tensor:
            mesh_moves_m = (distance_m * _on_plane(posed.vertices)).diff(dim=1).take_along_dim(vertices, 2)
            features = _robust((mesh_moves_m - moves_m).square().sum(-1), _FEATURE_NOISE_M) * is_paired
            joints = posed.joints[:, bounds]
            in_image_m = distance_m * (_on_plane(joints) - _on_plane(estimates))
            return (
                (joints - estimates).square().sum()
                + _IMAGE_WEIGHT * in_image_m.square().sum()
                + _FEATURE_WEIGHT * features.sum()
                + _STILLNESS_WEIGHT * (posed.joints.diff(dim=1).square().sum(-1) * is_still).sum()
                + _SMOOTHNESS_WEIGHT * posed.joints.diff(n=2, dim=1).square().sum()
            )

        return energy

    return _minimise(body, interpolated, energy_near, _TRAJECTORY_ROUNDS)


def refine_on_outline(body: BodyLayer, fitted: Pose, batch: Batch) -> Pose:
    """Poses near the fitted ones, whose contour lies on the nearest events."""
    distance_m, fitted_joints = _distance_m(fitted), body.skeleton(fitted).joints
    outline_m = distance_m * batch["outline"]

    def energy_near(now: _Posed) -> Energy:
        is_edge_on = (now.normals * normalize(now.vertices, dim=-1)).sum(-1).abs() < _CONTOUR_COSINE
        events, is_paired = _nearest(distance_m * _on_plane(now.vertices), outline_m, _OUTLINE_REACH_M)
        is_paired &= is_edge_on & visible(now.vertices, now.normals)
        targets_m, outwards = outline_m.take_along_dim(events, 2).nan_to_num(), normalize(now.normals[..., :2], dim=-1)

        def energy(posed: _Posed) -> Tensor:
            # An edge says nothing of where along it a vertex belongs.
            across_m = ((distance_m * _on_plane(posed.vertices) - targets_m) * outwards).sum(-1)
            outline = _robust(across_m.square(), _OUTLINE_NOISE_M) * is_paired
            changes_m = posed.joints - fitted_joints
            return (
                changes_m.square().sum()
                + _DRIFT_WEIGHT * changes_m.diff(dim=1).square().sum()
                + _OUTLINE_WEIGHT * outline.sum()
            )

        return energy

    return _minimise(body, fitted, energy_near, _OUTLINE_ROUNDS)
