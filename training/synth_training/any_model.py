"""Whatever a user gives as a model, as a `Model`."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from synth_core.errors import SynthError
from synth_core.overrides import validated
from synth_training import eventcap
from synth_training.checkpoints import Run, model_file, read_model
from synth_training.devices import torch_device
from synth_training.model import Model
from synth_training.models import CUSTOM, build_model, recipe_of
from synth_training.models.start_pose.model import StartModel
from synth_training.seen_motions import SeenMotions

ModelLike = str | os.PathLike | Callable[..., Any]  # a run or a bundled name, a loaded model, or the user's callable


def is_eventcap(given: object) -> bool:
    """Whether this is EventCap's name, and not that of a run in the working folder."""
    return isinstance(given, str) and given == eventcap.RECIPE.name and not model_file(given).exists()


def _eventcap(start_pose: Run | StartModel | None) -> Model:
    if start_pose is None:
        raise SynthError(
            "EventCap needs a start-pose run that reads gray frames. Give it as --start-pose, or to predict as --start."
        )
    start = start_pose if isinstance(start_pose, StartModel) else read_model(start_pose, "start-pose")
    return eventcap.eventcap_on(start)


def as_model(
    given: ModelLike, labels: Sequence[str] = (), device: str = "auto", start_pose: Run | StartModel | None = None
) -> Model:
    """Read a run onto a device, or wrap a callable so that it is shown these true labels beside the start pose.

    `eventcap` is built on the run in `start_pose`.

    A model or network that the user holds stays on the device where they put it.
    """
    if isinstance(given, Model):
        return given
    if is_eventcap(given):
        return _eventcap(start_pose).to(torch_device(device))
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
