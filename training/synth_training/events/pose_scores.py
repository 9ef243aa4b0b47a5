"""Scoring SMPL poses."""

import numpy as np
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.metrics.pose import joint_errors, vertex_errors
from synth_training.events.body_layer import BodyLayer
from synth_training.task import full_precision

Pose = tuple[Tensor, Tensor, Tensor]  # betas, rotations and pelvis, as `BodyLayer` takes them


@full_precision
def pose_scores(
    body: BodyLayer, true: Pose, predictions: dict[str, Pose], vertex_step: int
) -> dict[str, dict[str, np.ndarray]]:
    """Each clip's mean over its frames."""

    def points(pose: Pose) -> tuple[np.ndarray, np.ndarray]:
        joints, parts = body.joints(*pose)
        return to_numpy(joints), to_numpy(body.vertices(*pose[:2], joints, parts, vertex_step)[0])

    true_joints, true_vertices = points(true)
    scores = {}
    for who, pose in predictions.items():
        joints, vertices = points(pose)
        errors = joint_errors(joints, true_joints) | vertex_errors(vertices, true_vertices, joints, true_joints)
        scores[who] = {name: values.mean(1) for name, values in errors.items()}
    return scores
