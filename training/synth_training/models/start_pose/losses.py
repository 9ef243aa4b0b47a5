"""The start-pose model's losses. Its crops are cut around the true pelvis, misplaced a little."""

import torch

from synth_core.projection import project
from synth_training.layers.body import BodyLayer, Pose, geodesic_rad
from synth_training.layers.heatmaps import placement_loss
from synth_training.layers.precision import full_precision
from synth_training.models.start_pose.model import CROP_M, StartModel
from synth_training.recipe import Batch

_WEIGHTS = {"placement": 0.2, "size": 0.5, "pose": 1.0, "joints": 3.0, "betas": 0.05, "position": 1.0}
_HEADING_WEIGHT = 0.3  # of the pelvis's angle, on top of the mean over all joints
_NEAREST_M = 0.1


@full_precision
def _pose_terms(body: BodyLayer, predicted: Pose, true: Pose) -> Batch:
    """Each term, with a value for each image."""
    at_origin = torch.zeros_like(true.pelvis)
    joints = body.skeleton(predicted._replace(pelvis=at_origin)).joints
    true_joints = body.skeleton(true._replace(pelvis=at_origin)).joints
    angles_rad = geodesic_rad(predicted.rotations, true.rotations)
    return {
        "pose": angles_rad.mean((1, 2)) + _HEADING_WEIGHT * angles_rad[:, 0, 0],
        "joints": ((joints - true_joints).square().sum(-1) + 1e-6).sqrt().mean((1, 2)),
        "betas": (predicted.betas - true.betas).square().mean(1),
        "position": ((predicted.pelvis - true.pelvis) / true.pelvis[..., 2:].clamp(_NEAREST_M)).abs().sum((1, 2)),
    }


def losses(model: StartModel, batch: Batch) -> Batch:
    """The terms of finding the person, and of reading their pose."""
    images = model.standardised(batch[model.config.input].flatten(0, 1))
    K, jitter = batch["K"].flatten(0, 1), batch["jitter"].flatten(0, 1)
    true = Pose(
        batch["betas"].repeat_interleave(batch["K"].shape[1], 0),
        batch["rotations"].flatten(0, 1)[:, None],
        batch["pelvis"].flatten(0, 1)[:, None],
    )
    centres_px = full_precision(project)(true.pelvis, K)[:, 0]
    depths_m, side_px = true.pelvis[:, 0, 2], model.config.side_px
    in_view = ((centres_px > -0.5) & (centres_px < side_px - 0.5)).all(-1) & (depths_m > _NEAREST_M)
    sides_px = K[:, 0, 0] * CROP_M / depths_m.clamp(_NEAREST_M)
    found = model.find(images, centres_px)
    predicted = model.read_crops(
        images, centres_px + jitter[:, :2] * sides_px[:, None], sides_px * jitter[:, 2].exp(), K
    )
    of_each_image = {"size": (found.log_sides_px - sides_px.log()).abs(), **_pose_terms(model.body, predicted, true)}
    # A crop around a pelvis that is out of view shows nothing to learn from.
    terms = {name: (term * in_view).sum() / in_view.sum().clamp(1) for name, term in of_each_image.items()}
    terms["placement"] = placement_loss(found.heatmap, centres_px[:, None], side_px)
    return {name: _WEIGHTS[name] * term for name, term in terms.items()}
