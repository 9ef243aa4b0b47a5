"""Whatever a user gives as a model, as a `Model`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from synth_core.errors import SynthError
from synth_core.overrides import validated
from synth_training.checkpoints import read_model
from synth_training.devices import torch_device
from synth_training.model import Model
from synth_training.models import CUSTOM, build_model, recipe_of
from synth_training.seen_motions import SeenMotions

ModelLike = str | os.PathLike | Callable[..., Any]  # a run or a bundled name, a loaded model, or the user's callable


def as_model(given: ModelLike, labels: Sequence[str] = (), device: str = "auto") -> Model:
    """Read a run onto a device, or wrap a callable so that it is shown these true labels beside the start pose.

    A model or network that the user holds stays on the device where they put it.
    """
    if isinstance(given, Model):
        return given
    if isinstance(given, str | os.PathLike):
        return read_model(given).to(torch_device(device))
    if not callable(given):
        raise SynthError(f"A model is a run's folder, a bundled name or a callable, and {given!r} is none of them.")
    recipe = recipe_of(CUSTOM)
    model = build_model(recipe, validated(recipe.Config, {"labels": [labels] if isinstance(labels, str) else labels}))
    model.network = given  # type: ignore[assignment]
    model.training = getattr(given, "training", False)  # Scoring puts it back in this mode.
    model.seen_motions = SeenMotions(complete=False)
    return model
