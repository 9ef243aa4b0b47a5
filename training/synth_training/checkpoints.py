"""A run's files. `model.pt` holds the best weights with their config, and loads with `weights_only=True`."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.overrides import validated
from synth_training.bundled_models import BUNDLED_NAMES, bundled_file, is_bundled
from synth_training.layers.digests import weights_digest
from synth_training.model import Model
from synth_training.models import CUSTOM, build_model, recipe_of
from synth_training.seen_motions import SeenMotions

FORMAT_VERSION = 1
MODEL_FILE = "model.pt"
RESUME_FILE = "last.ckpt"

Run = str | os.PathLike  # a run's folder, its model file, or a bundled model's name


def model_digest(model: Model) -> str:
    """A hash of all that a model's scores depend on, wherever its file lies."""
    # An older run keeps the digest that it had before these keys came, as its children's records name that.
    as_before = {key for key, value in model.recipe.former_keys.items() if getattr(model.config, key) == value}
    return weights_digest(model, model.config.model_dump_json(exclude=as_before))


def save_tensors(path: Path, saved: dict[str, Any]) -> None:
    """`torch.save`, through memory, as torch reports a full disk only as a failure of its own."""
    contents = io.BytesIO()
    torch.save(saved, contents)
    with written_atomically(path) as partial:
        partial.write_bytes(contents.getvalue())  # Python 3.12.1 crashes if a traceback holds a `getbuffer`.


def _contents(model: Model, train_settings: dict[str, Any], step: int) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "task": model.recipe.name,
        "config": {"train": train_settings, "model": model.config.model_dump(mode="json")},
        "body_model": model.trained_body,
        "seen_motions": {"ids": sorted(model.seen_motions.ids), "complete": model.seen_motions.complete},
        "step": step,
        "state_dict": {name: value.cpu() for name, value in model.state_dict().items()},
    }


def save_model(folder: Path, model: Model, train_settings: dict[str, Any], step: int) -> None:
    """Write a run's `model.pt`."""
    save_tensors(folder / MODEL_FILE, _contents(model, train_settings, step))


def save_bundled(path: Path, model: Model, seen_motion_ids: Iterable[str], step: int = 0) -> None:
    """Write a model that was trained on the body it now uses, as a `model.pt` of half the size.

    Its parameters are rounded to float16. Batch statistics are kept as they are: a variance may not fit in that.
    """
    if model.body_model is None:
        raise SynthError("The model has no body. Call use_body with the one that it was trained on.")
    saved = _contents(model, {}, step)
    saved["body_model"] = {"name": model.body_model.name, "sha256": model.body_model.digest}
    saved["seen_motions"] = {"ids": sorted(set(seen_motion_ids)), "complete": True}
    saved["state_dict"] |= {name: value.detach().cpu().half() for name, value in model.named_parameters()}
    save_tensors(path, saved)


def model_file(run: Run) -> Path:
    """The file that a run's folder, a model file or a bundled model's name stands for. It may not exist."""
    path = Path(run)
    own_file = path / MODEL_FILE if path.is_dir() else path
    if not is_bundled(run):
        return own_file
    if path.is_dir() and own_file.is_file():
        raise SynthError(
            f"{run} is both a bundled model and a run in this folder. "
            f"Write ./{run} for your run, or {bundled_file(path.name)} for the bundled one."
        )
    return bundled_file(path.name)


def read_model(path: Run, expected: str | None = None, network: nn.Module | None = None) -> Model:
    """A run's model or a bundled one, with no body yet. A user's own `network` is filled in place."""
    file = model_file(path)
    if not file.is_file() and is_bundled(path):
        raise SynthError(f"This installation lacks {file}. Install synth again.")
    if not file.is_file():
        raise SynthError(
            f"{path} is not a trained run: there is no {file}. "
            f"Make one with `synth train`, or name a bundled model: {' or '.join(BUNDLED_NAMES)}."
        )
    try:
        saved = torch.load(file, "cpu", weights_only=True)
        version, name, config, weights = saved["format_version"], saved["task"], saved["config"], saved["state_dict"]
    except Exception:  # A damaged archive can raise anything.
        raise SynthError(f"{file} is damaged, or is not a model that `synth train` wrote.") from None
    if version > FORMAT_VERSION:
        raise SynthError(
            f"{file} is in format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade synth."
        )
    expected = expected if network is None else CUSTOM
    if expected not in (None, name):
        raise SynthError(f"{path} is a run of `{name}`, and one of `{expected}` is needed here.")
    if name == CUSTOM and network is None:
        raise SynthError(
            f"{path} holds the weights of your own network, and none of its code. "
            "Load it in Python, with synth.load(run, network=YourNetwork())."
        )
    recipe = recipe_of(name)
    model = build_model(recipe, validated(recipe.Config, {**recipe.former_keys, **config["model"]}))
    if network is not None:
        model.network = network
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise SynthError(f"The weights in {file} do not fit the network. {error}") from None
    seen = saved.get("seen_motions", {"ids": (), "complete": False})
    model.seen_motions = SeenMotions(frozenset(seen["ids"]), seen["complete"])
    model.folder, model.trained_body = file.parent, saved["body_model"]
    return model.eval()
