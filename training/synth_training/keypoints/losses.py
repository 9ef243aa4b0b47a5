"""The losses of the finder and of the lift."""

import torch
from torch import Tensor
from torch.nn import functional

from synth_core.joints import MIRRORED
from synth_motions.skinning import place_joints
from synth_training.keypoints.finder import CELLS, TARGET_SIGMA, Sighting, cell_centres
from synth_training.keypoints.lift import SeenJoints, size_of
from synth_training.keypoints.points import JOINTS, OTHER_SIDE
from synth_training.layers.body import BodyLayer
from synth_training.layers.precision import full_precision
from synth_training.recipe import Batch

_DISTANCE_WEIGHT, _DEPTH_WEIGHT, _PRESENCE_WEIGHT, _SWAP_WEIGHT = 6.0, 10.0, 0.5, 1.0
_JOINT_WEIGHT, _ROTATION_WEIGHT, _SHAPE_WEIGHT = 10.0, 1.0, 0.05
_LAST_CELL = 1 - 1 / CELLS


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    weights = weights.expand_as(values)
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _in_reading(values: Tensor, is_swapped: Tensor, other_side: object) -> Tensor:
    """Values (B, P, ...), with left and right swapped in some rows."""
    return torch.where(is_swapped.view(-1, *[1] * (values.ndim - 1)), values[:, other_side], values)  # type: ignore[index]


def is_other_reading(points: Tensor, true_points: Tensor) -> Tensor:
    """(B,): whether the points lie nearer to the truth with its left and right swapped."""
    same, swapped = ((points - truth).norm(dim=2).nansum(1) for truth in (true_points, true_points[:, OTHER_SIDE]))
    return swapped < same


@full_precision
def finder_losses(sighting: Sighting, batch: Batch) -> Batch:
    """Either reading will do. A point outside the window belongs on its border, so that the tracker widens it."""
    true_points = batch["points"].clamp(-_LAST_CELL, _LAST_CELL)
    is_swapped = is_other_reading(sighting.points.detach(), true_points)
    true_points = _in_reading(true_points, is_swapped, OTHER_SIDE)
    has_pose = batch["has_pose"][:, None]
    weights, true_points = has_pose * true_points[..., 0].isfinite(), true_points.nan_to_num()
    true_depths_m = batch["joints"][..., 2] - batch["joints"][:, :1, 2]
    true_depths_m = _in_reading(true_depths_m, is_swapped, MIRRORED) * (1 - 2 * is_swapped[:, None])
    depth_weights, true_depths_m = has_pose * true_depths_m.isfinite(), true_depths_m.nan_to_num()

    sigmas_away = (cell_centres(true_points.device) - true_points[..., None]) / TARGET_SIGMA
    along_x, along_y = (-0.5 * sigmas_away**2).clamp(min=-30).softmax(3).unbind(2)
    cross_entropy = -((sighting.log_heatmaps @ along_x[..., None])[..., 0] * along_y).sum(2)
    true_presence = batch["presence"]
    presence = functional.binary_cross_entropy_with_logits(
        sighting.presence_logits, true_presence.nan_to_num(), reduction="none"
    )
    swap = functional.binary_cross_entropy_with_logits(sighting.swap_logits, is_swapped.float(), reduction="none")
    return {
        "heatmaps": _weighted_mean(cross_entropy, weights),
        "points": _DISTANCE_WEIGHT * _weighted_mean((sighting.points - true_points).norm(dim=2), weights),
        "depths": _DEPTH_WEIGHT * _weighted_mean((sighting.depths_m - true_depths_m).abs(), depth_weights),
        "presence": _PRESENCE_WEIGHT * _weighted_mean(presence, true_presence.isfinite()),
        "swap": _SWAP_WEIGHT * _weighted_mean(swap, batch["has_pose"]),
    }


def _filled(points: Tensor) -> Tensor:
    """Points (B, J, 2), with each unknown one in the middle of the others."""
    return points.where(points.isfinite(), points.nanmean(1, keepdim=True))


@torch.no_grad()
def seen_joints(sighting: Sighting, batch: Batch) -> SeenJoints:
    """What the lift would get from these sightings, in their true reading: the true view, with the finder's errors."""
    is_swapped = is_other_reading(sighting.points, batch["points"])
    points, spreads = (_in_reading(values[:, :JOINTS], is_swapped, MIRRORED) for values in sighting[1:3])
    depths_m = _in_reading(sighting.depths_m, is_swapped, MIRRORED) * (1 - 2 * is_swapped[:, None])
    true_points = _filled(batch["points"][:, :JOINTS])
    true_on_plane = _filled(batch["joints"][..., :2] / batch["joints"][..., 2:])
    plane_per_window = size_of(true_on_plane) / size_of(true_points)
    on_plane = true_on_plane + (points - true_points) * plane_per_window[..., None]
    return SeenJoints(on_plane.nan_to_num(), (spreads * plane_per_window).nan_to_num(), depths_m)


@full_precision
def lift_losses(body: BodyLayer, rotations: Tensor, betas: Tensor, batch: Batch) -> Batch:
    """The errors of the joints about the pelvis, of the parts' rotations and of the shape."""
    has_pose = batch["has_pose"][:, None]
    true_joints, true_rotations, true_betas = (batch[name].nan_to_num() for name in ("joints", "rotations", "betas"))
    joints = place_joints(body.shaped_joints(betas)[:, 0], rotations, true_joints[:, 0])
    has_joint, has_rotation = (has_pose * batch[name].flatten(2)[..., 0].isfinite() for name in ("joints", "rotations"))
    chords = (rotations - true_rotations).flatten(2).norm(dim=2)
    return {
        "joints": _JOINT_WEIGHT * _weighted_mean((joints - true_joints)[:, 1:].norm(dim=2), has_joint[:, 1:]),
        "rotations": _ROTATION_WEIGHT * _weighted_mean(chords, has_rotation),
        "shape": _SHAPE_WEIGHT * _weighted_mean((betas - true_betas).square(), has_pose * batch["betas"].isfinite()),
    }
