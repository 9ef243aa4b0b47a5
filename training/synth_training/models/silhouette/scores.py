"""Scoring and showing the silhouette model's poses."""

from collections.abc import Iterator

import numpy as np

from synth_core.backend import to_numpy
from synth_core.drawing.pictures import draw_bones, enlarged, gray_to_rgb
from synth_core.joints import JOINT_NAMES
from synth_core.projection import project
from synth_training.models.silhouette.labels import PoseAndCamera, errors
from synth_training.models.silhouette.model import SilhouetteModel
from synth_training.models.silhouette.virtual_camera import virtual_K
from synth_training.recipe import Batch, Scores

# The model says nothing of hands and feet.
SHOWN_JOINTS = [joint for joint, name in enumerate(JOINT_NAMES) if joint and not name.endswith(("hand", "foot"))]
_PICTURE_SCALE = 3


def score(model: SilhouetteModel, batch: Batch, thorough: bool) -> Scores:
    """The errors of the model, and of the training mean."""
    targets, zoom = batch["targets"], batch["zoom"]
    true = PoseAndCamera.from_outputs(targets, zoom)
    outputs = {"model": model.regress(batch["masks"]), "baseline": model.mean_outputs.expand_as(targets)}
    scores = {who: errors(true, PoseAndCamera.from_outputs(values, zoom)) for who, values in outputs.items()}
    mean_position = to_numpy(model.mean_camera_position)
    scores["baseline"]["camera_m"] = np.linalg.norm(true.camera_position - mean_position, axis=1)
    return {
        who: {name: values.reshape(zoom.shape).mean(1) for name, values in metrics.items()}
        for who, metrics in scores.items()
    }


def pictures(model: SilhouetteModel, batch: Batch) -> Iterator[np.ndarray]:
    """The predicted skeleton on each mask."""
    skeletons = model.skeletons(PoseAndCamera.from_outputs(model.regress(batch["masks"]), batch["zoom"]))
    masks, zooms = to_numpy(batch["masks"].flatten(0, 1)), batch["zoom"].flatten().tolist()
    for mask, joints, zoom in zip(masks, skeletons, zooms):
        image, pixels = enlarged(gray_to_rgb(mask // 2), project(joints, virtual_K(zoom)), _PICTURE_SCALE)
        yield draw_bones(image, pixels, SHOWN_JOINTS)
