"""Scoring and showing the start pose, in each clip's first frame."""

from collections.abc import Iterator

import numpy as np
import torch

from synth_core.projection import project
from synth_training.events.pictures import skeleton_pictures
from synth_training.events.pose_scores import pose_scores
from synth_training.layers.body import Pose
from synth_training.models.start_pose.model import StartModel
from synth_training.recipe import Batch, Scores


def _predicted_and_true(model: StartModel, batch: Batch) -> tuple[Pose, Pose]:
    predicted = model.estimate(batch[model.config.input][:, 0], batch["K"][:, 0])
    return predicted, Pose(batch["betas"], batch["rotations"], batch["pelvis"])


def score(model: StartModel, batch: Batch, thorough: bool) -> Scores:
    """The errors of the estimate, and of the mean training pose."""
    predicted, true = _predicted_and_true(model, batch)
    mean_rotations = model.mean_rotations.expand_as(true.rotations)
    mean = Pose(torch.zeros_like(true.betas), mean_rotations, model.mean_pelvis.expand_as(true.pelvis))
    return pose_scores(model.body, true, {"model": predicted, "baseline": mean}, thorough)


def pictures(model: StartModel, batch: Batch) -> Iterator[np.ndarray]:
    """The predicted and the true skeleton on the input."""
    skeletons = [model.body.skeleton(pose).joints for pose in _predicted_and_true(model, batch)]
    images = batch[model.config.input][:, 0]
    if model.config.input == "gray":
        images = (images / 255).square()  # Event pictures take the root.
    yield from skeleton_pictures(images, *(project(joints, batch["K"])[:, 0] for joints in skeletons))
