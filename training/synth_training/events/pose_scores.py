"""Scoring SMPL poses."""

import numpy as np

from synth_core.backend import to_numpy
from synth_core.metrics.pose import joint_errors, vertex_errors
from synth_training.layers.body import BodyLayer, Pose
from synth_training.layers.precision import full_precision
from synth_training.recipe import Scores


@full_precision
def pose_scores(body: BodyLayer, true: Pose, predictions: dict[str, Pose], with_mesh: bool) -> Scores:
    """The errors of each named prediction, as each clip's mean over its frames."""

    def joints_and_vertices(pose: Pose) -> tuple[np.ndarray, np.ndarray | None]:
        skeleton = body.skeleton(pose)
        return to_numpy(skeleton.joints), to_numpy(body.vertices(pose, skeleton)) if with_mesh else None

    true_joints, true_vertices = joints_and_vertices(true)
    scores = {}
    for who, pose in predictions.items():
        joints, vertices = joints_and_vertices(pose)
        errors = joint_errors(joints, true_joints)
        if with_mesh:
            errors |= vertex_errors(vertices, true_vertices, joints, true_joints)
        scores[who] = {name: values.mean(1) for name, values in errors.items()}
    return scores
