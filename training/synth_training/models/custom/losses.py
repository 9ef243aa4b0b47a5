"""The loss of a user's network: their own, or the mean distance from each field that it predicts."""

from collections.abc import Mapping

from torch import Tensor

from synth_core.clip import Clip
from synth_training.models.custom.model import PREDICTED_FIELDS, CustomModel
from synth_training.models.custom.scores import joints_in_image
from synth_training.recipe import Batch


def _mean_distance(name: str, predicted: Tensor, true: Clip) -> Tensor:
    """In metres for `joints3d`, and otherwise in pixels."""
    distances = ((predicted - true[name]).square().sum(-1) + 1e-8).sqrt()
    return distances[joints_in_image(true)].sum() / distances.numel() if name == "joints2d" else distances.mean()


def losses(model: CustomModel, batch: Batch) -> Batch:
    """The user's loss may be one tensor, or named terms."""
    outputs = model.checked_predictions(batch["shown"], batch["true"])
    if model.loss is None:
        return {
            name: _mean_distance(name, outputs[name], batch["true"]) for name in PREDICTED_FIELDS if name in outputs
        }
    loss = model.loss(outputs, batch["true"])
    return dict(loss) if isinstance(loss, Mapping) else {"loss": loss}
