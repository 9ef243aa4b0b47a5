"""DHP19's loss on Gaussian targets, or a softmax loss that learns faster."""

from synth_training.layers.heatmaps import gaussians, placement_loss
from synth_training.models.dhp19.model import HeatmapModel
from synth_training.recipe import Batch

_SIGMA_SHARE = 4 / 344  # of the image's side
_FAR_OUTSIDE_PX = -1e4


def losses(model: HeatmapModel, batch: Batch) -> Batch:
    """The loss over the joints that are known."""
    heatmaps = model.heatmaps(batch, model.training_flow(batch))
    joints2d, side_px = batch["joints2d"].flatten(0, 1), model.config.side_px
    if model.config.quick:
        return {"placement": placement_loss(heatmaps, joints2d, side_px)}
    known = joints2d.isfinite().all(-1)
    targets = gaussians(joints2d.nan_to_num(_FAR_OUTSIDE_PX), heatmaps.shape[-1], side_px, _SIGMA_SHARE * side_px)
    errors = (heatmaps - targets).square().sum((-1, -2))
    return {"heatmaps": (errors * known).sum() / known.sum().clamp(1)}
