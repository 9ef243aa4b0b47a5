"""Scoring and showing FlowNet's flow."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.drawing.pictures import draw_flow
from synth_core.metrics.flow import flow_errors
from synth_training.events.pictures import event_picture, panel
from synth_training.layers.precision import full_precision
from synth_training.models.flownet.losses import warp_back
from synth_training.models.flownet.model import FlowModel
from synth_training.recipe import Batch, Scores

_FULL_COLOUR_SHARE = 1 / 16  # of the image's side: the flow that is drawn fully saturated


@full_precision
def _errors(batch: Batch, flow: Tensor) -> dict[str, np.ndarray]:
    """In the clip's own pixels. Where there is no true flow, in the gray levels that warping leaves."""
    if "flow" not in batch:
        before, after = batch["gray"][:, :-1], batch["gray"][:, 1:]
        warped = warp_back(after.flatten(0, 1)[:, None], flow.flatten(0, 1)).reshape(before.shape)
        return {"warp_error_levels": to_numpy((warped - before).abs().mean((1, 2, 3)))}
    errors = flow_errors(flow.movedim(2, -1), batch["flow"].movedim(2, -1), batch["events"].amax(2), batch.get("body"))
    return {name: values / to_numpy(batch["scale"]) for name, values in errors.items()}


def score(model: FlowModel, batch: Batch, thorough: bool) -> Scores:
    """The errors of the predicted flow, and of zero flow."""
    predicted = model.flownet.predict(batch["events"])
    return {"model": _errors(batch, predicted), "baseline": _errors(batch, torch.zeros_like(predicted))}


def pictures(model: FlowModel, batch: Batch) -> Iterator[np.ndarray]:
    """The events, the predicted flow and the true one, side by side."""
    flows = {"predicted": model.flownet.predict(batch["events"]), "true": batch.get("flow")}
    images = {name: to_numpy(flow.flatten(0, 1).movedim(1, -1)) for name, flow in flows.items() if flow is not None}
    longest_px = _FULL_COLOUR_SHARE * model.config.side_px
    for frame, events in enumerate(batch["events"].flatten(0, 1)):
        panels = [panel(name, draw_flow(flow[frame], longest_px)) for name, flow in images.items()]
        yield np.hstack([panel("events", event_picture(events)), *panels])
