"""A user's network or callable, as a model."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from synth_core.batches import collate_clips
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.settings import Settings
from synth_motions.landmarks import SKELETONS
from synth_training.model import Model
from synth_training.models.custom.hidden_labels import check_labels
from synth_training.raw_inputs import raw_clip

PREDICTED_FIELDS = ("joints3d", "joints2d", "flow")
SCORED_OUTPUTS = (*PREDICTED_FIELDS, *SKELETONS)


class CustomConfig(Settings):
    """The `model` section of a run of the user's own network."""

    reads: tuple[Literal["events", "gray", "silhouette", "flow"], ...] = Field(
        ("events", "gray", "silhouette", "flow"), description="the large fields to load; fewer is faster"
    )
    labels: tuple[str, ...] = Field((), description="true labels to show it, beside the start pose; marks its scores")

    @field_validator("labels")
    @classmethod
    def _known(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        check_labels(labels)
        return labels


class CustomModel(Model):
    """Calls the user's `network` on a batch of clips, and checks what comes back."""

    def __init__(self, config: CustomConfig, may_download: bool) -> None:
        super().__init__(config)
        self.network: Any = None
        self.loss: Callable[[Mapping[str, Tensor], Clip], Any] | None = None

    def forward(self, inputs: Any = None, **fields: Any) -> dict[str, Tensor]:
        """The network's own outputs for a batch, or with no batch axis for one clip or raw inputs."""
        if not isinstance(inputs, Clip):
            inputs = raw_clip(self.step_us, **({"events": inputs} | fields))
        if inputs.is_batch:
            return self.network(inputs.to(self.device))
        return {name: value[0] for name, value in self.network(collate_clips([inputs]).to(self.device)).items()}

    def checked_predictions(self, shown: Clip, true: Clip) -> dict[str, Any]:
        """The outputs for a batch, of which those named like a field must be finite and of that field's shape.

        One that is named like a skeleton holds its keypoints in pixels, with NaN for those that were not found.
        """
        # A plain callable may be an optimiser, which needs gradients even while it is scored.
        with torch.set_grad_enabled(torch.is_grad_enabled() or not isinstance(self.network, nn.Module)):
            outputs = self.network(shown)
        if not isinstance(outputs, Mapping) or not outputs.keys() & SCORED_OUTPUTS:
            raise SynthError(
                f"A model must return a dict with any of {', '.join(PREDICTED_FIELDS)}, shaped like the batch's, "
                f"or with 2D keypoints under their skeleton's name: {', '.join(SKELETONS)}."
            )
        outputs = dict(outputs)
        for name in outputs.keys() & PREDICTED_FIELDS:
            if true[name] is None:
                raise SynthError(f"The model predicts {name}, so clip.outputs and model.reads must include it.")
            predicted = outputs[name] = torch.as_tensor(outputs[name]).to(true[name].device, torch.float32)
            if predicted.shape != true[name].shape:
                raise SynthError(
                    f"The model must give {name} of shape {tuple(true[name].shape)}, and gave {tuple(predicted.shape)}."
                )
            if not predicted.isfinite().all():
                raise SynthError(
                    f"The model gave {name} that is not finite. Note that a batch's labels are NaN after the first "
                    "frame's pose, unless they are asked for with --labels, or in Python with labels."
                )
        for name in outputs.keys() & SKELETONS.keys():
            predicted = outputs[name] = torch.as_tensor(outputs[name]).to(true.t_us.device, torch.float32)
            shape = (*true.t_us.shape, len(SKELETONS[name].names), 2)
            if predicted.shape != shape or predicted.isinf().any():
                raise SynthError(
                    f"The model must give {name} as pixels or NaN, of shape {shape}, and gave {tuple(predicted.shape)}."
                )
        return outputs
