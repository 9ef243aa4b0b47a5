"""DHP19's loss on Gaussian targets, or a softmax loss that learns faster."""

from synth_training.layers.heatmaps import gaussians, placement_loss
from synth_training.models.dhp19.model import HeatmapModel
from synth_training.recipe import Batch

_SIGMA_SHARE = 4 / 344  # of the image's side
_LEAST_SIGMA_CELLS = 1.25  # A narrower target is mostly noise to a small heatmap.
_FAR_OUTSIDE_PX = -1e4


def losses(model: HeatmapModel, batch: Batch) -> Batch:
    """The loss over the joints that are known."""
    heatmaps = model.heatmaps(batch, model.training_flow(batch))
    joints2d, side_px = batch["joints2d"].flatten(0, 1), model.config.side_px
    if model.config.quick:
        return {"placement": placement_loss(heatmaps, joints2d, side_px)}
    known = joints2d.isfinite().all(-1)
    cells = heatmaps.shape[-1]
    sigma_px = side_px * max(_SIGMA_SHARE, _LEAST_SIGMA_CELLS / cells)
    targets = gaussians(joints2d.nan_to_num(_FAR_OUTSIDE_PX), cells, side_px, sigma_px)
    errors = (heatmaps - targets).square().sum((-1, -2))
    return {"heatmaps": (errors * known).sum() / known.sum().clamp(1)}
