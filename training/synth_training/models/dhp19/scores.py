"""Scoring and showing DHP19's joints, which are lifted to 3D with the true depths."""

from collections.abc import Iterator

import numpy as np

from synth_core.backend import to_numpy
from synth_core.metrics.pose import joint_errors
from synth_core.projection import normalised
from synth_training.events.pictures import skeleton_pictures
from synth_training.models.dhp19.model import HeatmapModel
from synth_training.recipe import Batch, Scores


def _clip_means(errors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.ma.masked_invalid(values).mean(1).filled(np.nan) for name, values in errors.items()}


def score(model: HeatmapModel, batch: Batch, thorough: bool) -> Scores:
    """The errors of the lifted joints that are in view, and of holding the start pose."""
    flows = {"model": model.predicted_flow(batch)}
    if "flow" in batch and thorough:
        flows["oracle"] = batch["flow"]
    true, start = to_numpy(batch["joints"]), to_numpy(batch["start"])[:, None]
    true_depths = true[..., 2:]
    predictions = {}
    for who, flow in flows.items():
        on_plane = normalised(to_numpy(model.joints2d(batch, flow)), to_numpy(batch["K"]))
        predictions[who] = np.concatenate([on_plane * true_depths, true_depths], -1)
    predictions["baseline"] = np.where(np.isnan(start), true, start)
    scored = np.where(to_numpy(batch["in_view"])[..., None], true, np.nan)
    return {who: _clip_means(joint_errors(np.nan_to_num(joints), scored)) for who, joints in predictions.items()}


def pictures(model: HeatmapModel, batch: Batch) -> Iterator[np.ndarray]:
    """The predicted and the true skeleton on each event frame."""
    predicted = model.joints2d(batch, model.predicted_flow(batch))
    images = batch["counts"].flatten(0, 1)[:, None]
    yield from skeleton_pictures(images, predicted.flatten(0, 1), batch["joints2d"].flatten(0, 1))
