"""The base of every model: a torch module that takes clips or raw inputs, and prepares them itself."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from synth_core.batches import split_batch
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_motions.body import BodyModel
from synth_motions.body_files import open_body_name
from synth_training.raw_inputs import raw_clip
from synth_training.recipe import Recipe
from synth_training.seen_motions import SeenMotions

_USUAL_INTERVAL_US = 66_667


class Model(nn.Module):
    """A network with its preprocessing. `synth.load` gives one."""

    main_input = "events"  # the field that a bare array stands for
    recipe: Recipe

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.folder: Path | None = None  # of the run that it was loaded from
        self.seen_motions = SeenMotions()
        self.trained_body: dict[str, str] = {}  # the name and sha256 of the body model that it was trained on
        self.body_model: BodyModel | None = None
        self.cache_bytes = 0  # that it may fill in training with what later epochs will need again

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next((parameter.device for parameter in self.parameters()), torch.device("cpu"))

    @property
    def step_us(self) -> int:
        """How much of a recording it takes at each step."""
        return _USUAL_INTERVAL_US

    @property
    def true_labels(self) -> str:
        """What it is given when it is scored that no real recording has, if anything."""
        return self.recipe.true_labels(self.config)

    @property
    def trained_open_body(self) -> str | None:
        """The name of the open body that it was trained on, if it was trained on one."""
        return open_body_name(self.trained_body.get("sha256"))

    def use_body(self, body: BodyModel) -> None:
        """Take labels, and give poses, on this body model. Only predicted betas tie a network to one."""
        if self.recipe.predicts_betas and self.trained_body and body.digest != self.trained_body["sha256"]:
            raise SynthError(
                f"{self.folder} predicts the betas of {self.trained_body['name']}, which mean nothing to {body.name}. "
                "Use that body model, or fine-tune on this one with --init."
            )
        self.body_model = body

    def rate_share(self, parameter_name: str) -> float:
        """The share of the learning rate at which one of its parameters learns."""
        return 1.0

    def forget_shapes(self) -> None:
        """Drop what it knows of one body model's betas, before it is fine-tuned on another."""

    def calibrate(self, clips: Iterable[Clip]) -> None:
        """Take statistics from training clips, before the first step."""

    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """The predictions for one clip, with no batch axis."""
        raise NotImplementedError

    def forward(self, inputs: Any = None, **fields: Any) -> dict[str, Tensor]:
        """Predict from a `Clip`, a batch of them, or raw inputs.

        Raw inputs are the events or masks, with the keywords `K` or `fov_deg`, and perhaps `distortion`, `size` as
        (height, width), and the times `t_us` to predict at. `start` is EventHPE's first pose, where a clip has none.
        """
        options = {"start": fields.pop("start")} if "start" in fields else {}
        if not isinstance(inputs, Clip):
            given = fields if inputs is None else fields | {self.main_input: inputs}
            inputs = raw_clip(self.step_us, **given)
        elif fields:
            raise SynthError(f"A clip holds its own {', '.join(fields)}. Give either a clip or raw inputs.")
        if inputs[self.main_input] is None:
            raise SynthError(f"`{self.recipe.name}` reads {self.main_input}, and its input has none.")
        if not inputs.is_batch:
            return self.predict_clip(inputs, **options)
        predictions = [self.predict_clip(clip, **options) for clip in split_batch(inputs)]
        return {name: torch.stack([own[name] for own in predictions]) for name in predictions[0]}
