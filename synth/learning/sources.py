"""Clips for a task: from one of our datasets, from a real one, or from a stream."""

import functools
import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

from synth.config import Config, Output, make_config
from synth.dataset.manifest import FREE_KEYS
from synth.dataset.torch_data import ClipDataset, fresh_clip
from synth.generation import open_sampler
from synth.sampling.scenes import SceneSampler
from synth_core.backend import resolve_device
from synth_core.clip import PATH_OF_FIELD
from synth_core.errors import SynthError
from synth_core.overrides import flattened
from synth_motions.library import MotionLibrary
from synth_training.data import Clips, Split, TrainingData, hold_out, validation_motions
from synth_training.real import dhp19, mmhpsd
from synth_training.seen_motions import SeenMotions
from synth_training.task import Task

OUTPUTS = set(get_args(Output))


def _identity(config: dict[str, Any], *more: object) -> str:
    kept = sorted((key, value) for key, value in flattened(config).items() if key not in FREE_KEYS)
    return hashlib.sha256(json.dumps([kept, more]).encode()).hexdigest()[:16]


def _fields_of(config: dict[str, Any]) -> set[str]:
    clip = config["clip"]
    return (set(PATH_OF_FIELD) - OUTPUTS) | {name for name in OUTPUTS if name in clip["outputs"] or clip.get(name)}


def generate_command(task: Task) -> str:
    return (
        f"`synth generate {'--preset silhouette ' * (task.name == 'silhouette')}--motions cmu --n 9000 --out NEW_DIR`"
    )


def open_split(folder: Path, split: str, fields: Collection[str], body_model: Path | None) -> Split:
    if mmhpsd.is_mmhpsd(folder):
        return mmhpsd.open_split(folder, split, fields, body_model)
    if not (folder / "dataset.json").exists() and dhp19.is_dhp19(folder):
        return dhp19.open_split(folder, split, fields, body_model)
    dataset = ClipDataset(folder, split, fields, False, body_model)
    manifest = dataset.manifest
    identity = _identity(manifest["config"], manifest["motions_sha256"], len(dataset))
    trained_on = SeenMotions(frozenset(manifest["motions"]["train"]))
    return Split(
        dataset.__getitem__,
        len(dataset),
        dataset.motions,
        _fields_of(manifest["config"]),
        dataset.body_model(),
        identity,
        any(motion in trained_on for motion in manifest["motions"]["test"]),
    )


def split_for(
    task: Task, folder: Path, split: str, training: bool, body_model: Path | None, more: Collection[str] = ()
) -> Split:
    opened = open_split(folder, split, task.needs(training) | task.wants() | {*more}, body_model)
    if lacking := sorted((task.needs(training) | {*more}) - {*opened.fields}):
        raise SynthError(
            f"{folder} has no {', '.join(lacking)}, which `{task.name}` needs. Make data with {generate_command(task)}."
        )
    if not opened.count:
        raise SynthError(f"{folder} has no {split} clips. Make data with {generate_command(task)}.")
    return opened


def data_from_disk(task: Task, folder: Path, share: float, body_model: Path | None) -> TrainingData:
    train = split_for(task, folder, "train", True, body_model)
    test = open_split(folder, "test", task.needs(True), body_model).clips if task.name == "silhouette" else None
    motions = train.motions()
    seen = SeenMotions(frozenset(motions))
    return TrainingData(
        train.identity, train.fields, train.body, seen, *hold_out(train.read, motions, share), test or None
    )


def data_from_stream(task: Task, config: Config, share: float) -> TrainingData:
    device = resolve_device(config.device)
    device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if device == "cuda" else device
    outputs = sorted((task.needs(True) | task.wants()) & OUTPUTS)
    sampler = open_sampler(config := make_config(config, {"clip.outputs": outputs, "device": device}))
    sources = sampler.library.sides["train"]
    held = validation_motions([source.id for source in sources], share)
    sides = [[source for source in sources if (source.id in held) == side] for side in (False, True)]
    if not all(any(map(sampler.library.usable, side)) for side in sides):
        sides = [sources, sources]
    libraries = (MotionLibrary(config.motion, config.clip.duration_s, {"train": side}) for side in sides)
    train, validation = (
        Clips(functools.partial(fresh_clip, SceneSampler(config, library), name), None, device != "cpu")
        for library, name in zip(libraries, ("stream", "validation"))
    )
    identity = _identity(config.model_dump(mode="json"), [source.id for source in sources])
    seen = SeenMotions(frozenset(source.id for source in sources))
    return TrainingData(identity, PATH_OF_FIELD, sampler.model, seen, train, validation)
