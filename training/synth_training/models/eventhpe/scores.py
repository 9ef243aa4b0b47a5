"""Scoring and showing EventHPE's poses, on its own FlowNet's flow."""

from collections.abc import Iterator

import numpy as np

from synth_core.projection import project
from synth_training.events.pictures import skeleton_pictures
from synth_training.events.pose_scores import pose_scores
from synth_training.layers.body import Pose
from synth_training.models.eventhpe.examples import start_pose, true_poses
from synth_training.models.eventhpe.model import EventHpe
from synth_training.models.eventhpe.steps import step_events
from synth_training.recipe import Batch, Scores


def score(model: EventHpe, batch: Batch, thorough: bool) -> Scores:
    """The errors of tracking and of holding the start pose; where it can, also from true flow or an estimated start."""
    events, K, flow = batch["events"], batch["K"], model.predicted_flow(batch)
    start, true = start_pose(batch), true_poses(batch)
    held = Pose(start.betas, start.rotations.expand_as(true.rotations), start.pelvis.expand_as(true.pelvis))
    predictions = {"model": model.track(events, flow, start, K), "baseline": held}
    if "flow" in batch and thorough:
        predictions["oracle"] = model.track(events, batch["flow"], start, K)
    if "estimated_pelvis" in batch:
        predictions["estimated_start"] = model.track(events, flow, start_pose(batch, "estimated"), K)
    return pose_scores(model.body, true, predictions, thorough)


def pictures(model: EventHpe, batch: Batch) -> Iterator[np.ndarray]:
    """The predicted and the true skeleton on each step's events."""
    predicted = model.track(batch["events"], model.predicted_flow(batch), start_pose(batch), batch["K"])
    skeletons = [model.body.skeleton(pose).joints for pose in (predicted, true_poses(batch))]
    joints2d = [project(joints, batch["K"][:, 1:]).flatten(0, 1) for joints in skeletons]
    events = step_events(batch["events"], model.config.step_intervals)
    yield from skeleton_pictures(events.flatten(0, 1), *joints2d)
