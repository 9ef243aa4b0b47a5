"""The loss of a user's network: their own, or the mean distance from each field that it predicts."""

from collections.abc import Mapping

import torch
from torch import Tensor

from synth_core.clip import Clip
from synth_training.models.custom.keypoints import SKELETON_OF_OUTPUT, true_keypoints
from synth_training.models.custom.model import SCORED_OUTPUTS, CustomModel
from synth_training.recipe import Batch


def _distances(predicted: Tensor, true: Tensor) -> Tensor:
    return ((predicted - true).square().sum(-1) + 1e-8).sqrt()


def _mean_distance(model: CustomModel, name: str, predicted: Tensor, true: Clip) -> Tensor:
    """In metres for `joints3d`, and otherwise in pixels. A keypoint that is out of view adds nothing."""
    if name not in SKELETON_OF_OUTPUT:
        return _distances(predicted, true[name]).mean()
    pixels, in_view = (
        torch.as_tensor(own, device=predicted.device) for own in true_keypoints(true, name, model.body_model)
    )
    return _distances(predicted[in_view], pixels[in_view]).sum() / in_view.numel()


def losses(model: CustomModel, batch: Batch) -> Batch:
    """The user's loss may be one tensor, or named terms."""
    outputs = model.checked_predictions(batch["shown"], batch["true"])
    if model.loss is None:
        return {
            name: _mean_distance(model, name, outputs[name], batch["true"])
            for name in SCORED_OUTPUTS
            if name in outputs
        }
    loss = model.loss(outputs, batch["true"])
    return dict(loss) if isinstance(loss, Mapping) else {"loss": loss}
