"""The silhouette model's loss."""

from synth_training.models.silhouette.model import SilhouetteModel
from synth_training.recipe import Batch

_TORSO_WEIGHT, _CAMERA_WEIGHT = 0.2, 0.5


def losses(model: SilhouetteModel, batch: Batch) -> Batch:
    """Distances between vectors, and not their squares: a front mistaken for a back should not outweigh all else."""
    errors = model.regress(batch["masks"]) - batch["targets"]
    vector_errors, log_distance_error = errors[..., :-1].unflatten(-1, (-1, 3)), errors[..., -1]
    limbs, torso_axes, camera_axes = (vector_errors.square().sum(-1) + 1e-4).sqrt().split([8, 2, 2], -1)
    return {
        "limbs": limbs.mean(),
        "torso": _TORSO_WEIGHT * torso_axes.mean(),
        "camera": _CAMERA_WEIGHT * (camera_axes.mean() + log_distance_error.abs().mean()),
    }
