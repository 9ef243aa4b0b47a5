"""A run's folder. `model.pt` holds the best weights with their config, and loads with `weights_only=True`."""

import hashlib
import importlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic
import torch

from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.overrides import merged, validated
from synth_core.settings import Settings
from synth_motions.body import BodyModel
from synth_training.config import TrainConfig
from synth_training.seen_motions import SeenMotions
from synth_training.task import Task

FORMAT_VERSION = 1
MODEL_FILE, RESUME_FILE, CURVES_FILE = "model.pt", "last.ckpt", "curves.csv"
TASKS = {
    "silhouette": "synth_training.silhouette.task.SilhouetteTask",
    "flownet": "synth_training.events.flow_task.FlowTask",
    "eventhpe": "synth_training.events.shape_task.ShapeTask",
    "dhp19": "synth_training.events.heatmap_task.HeatmapTask",
    "start-pose": "synth_training.events.start_task.StartTask",
}


def task_class(name: str) -> type[Task]:
    if name not in TASKS:
        raise SynthError(f"There is no model {name!r}. Choose from {', '.join(TASKS)}.")
    module, _, kind = TASKS[name].rpartition(".")
    return getattr(importlib.import_module(module), kind)


def config_class(kind: type[Task]) -> type[Settings]:
    return pydantic.create_model("RunConfig", __base__=Settings, train=(TrainConfig, ...), model=(kind.Config, ...))


def make_run_config(kind: type[Task], *layers: Mapping[str, Any]) -> Any:
    """An object with the sections `train` and `model`."""
    return validated(config_class(kind), merged({"train": {}, "model": {}}, *layers))


@dataclass(frozen=True)
class Run:
    folder: Path
    task: Task
    body_model: dict[str, str]  # name and sha256
    seen_motions: SeenMotions

    def digest(self) -> str:
        """A hash of all that its scores depend on, wherever the file lies."""
        weights = (value.cpu().numpy().tobytes() for value in self.task.state_dict().values())
        return hashlib.sha256(self.task.config.model_dump_json().encode() + b"".join(weights)).hexdigest()

    def use_body(self, body: BodyModel) -> None:
        """Only betas tie a network to a body model. Rotations and pose changes mean the same to all of them."""
        if self.task.predicts_betas and body.digest != self.body_model["sha256"]:
            raise SynthError(
                f"{self.folder} predicts the betas of {self.body_model['name']}, which mean nothing to {body.name}. "
                "Use that body model, or fine-tune on this one with --init."
            )
        self.task.use_body(body)


def save_tensors(path: Path, saved: dict[str, Any]) -> None:
    """`torch.save`, through memory, as torch reports a full disk only as a failure of its own."""
    contents = io.BytesIO()
    torch.save(saved, contents)
    with written_atomically(path) as partial:
        partial.write_bytes(contents.getbuffer())


def save_model(folder: Path, task: Task, body: BodyModel, seen: SeenMotions, train: dict[str, Any], step: int) -> None:
    saved = {
        "format_version": FORMAT_VERSION,
        "task": task.name,
        "config": {"train": train, "model": task.config.model_dump(mode="json")},
        "body_model": {"name": body.name, "sha256": body.digest},
        "seen_motions": {"ids": sorted(seen.ids), "complete": seen.complete},
        "step": step,
        "state_dict": {name: value.cpu() for name, value in task.state_dict().items()},
    }
    save_tensors(folder / MODEL_FILE, saved)


def load_run(path: Path, expected: str | None = None) -> Run:
    """`path` is a run's folder, or its model file."""
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.is_file():
        raise SynthError(f"{path} is not a trained run: there is no {file}. Make one with `synth train`.")
    try:
        saved = torch.load(file, "cpu", weights_only=True)
        version, name, config, weights = saved["format_version"], saved["task"], saved["config"], saved["state_dict"]
    except Exception:  # A damaged archive can raise anything.
        raise SynthError(f"{file} is damaged, or is not a model that `synth train` wrote.") from None
    if version > FORMAT_VERSION:
        raise SynthError(
            f"{file} is in format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade synth."
        )
    if expected not in (None, name):
        raise SynthError(f"{path} is a run of `{name}`, and one of `{expected}` is needed here.")
    kind = task_class(name)
    task = kind(validated(kind.Config, config["model"]), fresh=False)
    task.load_state_dict(weights)
    seen = saved.get("seen_motions", {"ids": (), "complete": False})
    return Run(file.parent, task.eval(), saved["body_model"], SeenMotions(frozenset(seen["ids"]), seen["complete"]))
