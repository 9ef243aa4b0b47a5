"""EventHPE's five losses. They are means, as in its code: the paper's sums would let the vertices drown all else."""

from torch import Tensor
from torch.nn.functional import mse_loss

from synth_core.errors import SynthError
from synth_core.projection import project
from synth_training.layers.body import Pose, geodesic_rad
from synth_training.layers.precision import full_precision
from synth_training.models.eventhpe.coherence import coherence_loss
from synth_training.models.eventhpe.examples import start_pose, true_poses
from synth_training.models.eventhpe.model import EventHpe
from synth_training.models.eventhpe.network import joined
from synth_training.recipe import Batch


@full_precision
def _weighted_terms(model: EventHpe, batch: Batch, predicted: Pose, flow: Tensor | None) -> Batch:
    config, true = model.config, true_poses(batch)
    placed = predicted._replace(pelvis=predicted.pelvis.detach()) if config.detach_translation else predicted
    with_start = joined([start_pose(batch), placed])
    skeleton = model.body.skeleton(with_start)
    joints, true_joints = skeleton.joints[:, 1:], model.body.skeleton(true).joints

    if config.pose_loss == "euclidean":
        pose_error = mse_loss(predicted.rotations, true.rotations)
    else:
        angles_rad = geodesic_rad(predicted.rotations, true.rotations)
        pose_error = angles_rad.mean() if config.pose_loss == "angle" else angles_rad.square().mean()
    if config.relative_joints:
        misses_m = joints - true_joints - (placed.pelvis - true.pelvis)[:, :, None]
        joints_error = (misses_m.square().sum(-1) + 1e-4).sqrt().mean()
    else:
        joints_error = mse_loss(joints, true_joints)

    def in_image_sides(points: Tensor) -> Tensor:
        return (project(points, batch["K"][:, 1:]) / config.side_px).clamp(-1, 2)

    terms = {
        "pose": config.pose_weight * pose_error,
        "translation": config.translation_weight * mse_loss(predicted.pelvis, true.pelvis),
        "joints3d": config.joints3d_weight * joints_error,
        "joints2d": config.joints2d_weight * mse_loss(in_image_sides(joints), in_image_sides(true_joints)),
    }
    if flow is not None and config.coherence_weight:
        vertices, normals = model.body.vertices(with_start, skeleton, config.vertex_step), None
        if config.coherence_vertices == "visible":
            normals = model.body.vertex_normals(skeleton, config.vertex_step)
        incoherence = coherence_loss(vertices, normals, batch["K"], flow, config.step_intervals)
        terms["coherence"] = config.coherence_weight * incoherence
    return terms


def losses(model: EventHpe, batch: Batch) -> Batch:
    """Track the batch from its start poses, and weigh the errors."""
    if model.training and model.config.backbone == "tiny-bn" and true_poses(batch).pelvis.shape[:2] == (1, 1):
        raise SynthError("Batch normalisation needs more than one step of one clip. Raise train.batch or model.steps.")
    flow = model.training_flow(batch)
    return _weighted_terms(model, batch, model.track(batch["events"], flow, start_pose(batch), batch["K"]), flow)
