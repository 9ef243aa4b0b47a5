"""Scoring and showing EventCap's poses, after the first frame as EventHPE's are."""

from collections.abc import Iterator

import numpy as np

from synth_core.projection import project
from synth_training.eventcap.model import EventCap
from synth_training.events.pictures import skeleton_pictures
from synth_training.events.pose_scores import pose_scores
from synth_training.models.eventhpe.examples import true_poses
from synth_training.recipe import Batch, Scores

_AFTER_THE_FIRST = slice(1, None)


def score(model: EventCap, batch: Batch, thorough: bool) -> Scores:
    """The errors after each stage."""
    stages = model.fill_in(model.gray_poses(batch), batch)
    interpolated, fitted, refined = (pose.at(_AFTER_THE_FIRST) for pose in stages)
    predictions = {"model": refined, "baseline": interpolated, "unrefined": fitted}
    return pose_scores(model.body, true_poses(batch), predictions, thorough)


def pictures(model: EventCap, batch: Batch) -> Iterator[np.ndarray]:
    """The predicted and the true skeleton on the events around each pose."""
    predicted = model.fill_in(model.gray_poses(batch), batch).refined.at(_AFTER_THE_FIRST)
    skeletons = [model.body.skeleton(pose).joints for pose in (predicted, true_poses(batch))]
    joints2d = [project(joints, batch["K"][:, 1:]).flatten(0, 1) for joints in skeletons]
    yield from skeleton_pictures(batch["events"][:, 1:].flatten(0, 1), *joints2d)
