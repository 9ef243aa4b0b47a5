"""`synth train`: from what the user asks for to a model, its data and a claimed folder."""

import contextlib
import copy
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from synth_core.errors import SynthError
from synth_core.folders import RUN, Record, claimed
from synth_core.overrides import flattened
from synth_training.checkpoints import MODEL_FILE, RESUME_FILE, Run, model_digest, model_file, read_model
from synth_training.config import FREE_KEYS, TrainConfig
from synth_training.data import Clips, Sources, TrainingData
from synth_training.devices import torch_device
from synth_training.model import Model
from synth_training.models import CUSTOM, build_model, make_run_config, recipe_of
from synth_training.models.flownet.model import WithFlowNet
from synth_training.ranks import launched_rank
from synth_training.recipe import Recipe
from synth_training.seen_motions import SeenMotions
from synth_training.splits import training_data
from synth_training.trainer import fit, rank_count

log = logging.getLogger("synth")

STREAM = "stream"
_DEFAULTS_VERSION = 1  # Raise this when a default of `train` or of any model changes.
_RUN_SECTIONS = ("train", "model")
_PER_CALL = set(FREE_KEYS) - {"epochs"}  # The others are taken from an older run, as their defaults may have changed.
_FLOWNET_TIME_SHARE = 0.5
# A FlowNet that is trained first takes the run's `train` keys, but for these, which its own size sets.
_NOT_PASSED_TO_FLOWNET = {"epochs", "batch", "optimiser", "learning_rate", "schedule", "weight_decay"}
_NOT_PASSED_TO_FLOWNET |= {"validation_clips"}


@dataclass(frozen=True)
class Request:
    """One run, as the user asks for it."""

    name: str
    out: Path
    sources: Sources
    data: Path | str  # a folder, or STREAM
    mix: Path | str | None = None  # likewise
    size: str | None = None
    init: Run | None = None
    flownet: Path | None = None
    body_model: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # `train` and `model`, and a stream's keys of `generate`
    network: nn.Module | None = None  # the user's own, with its loss
    loss: Callable[..., Any] | None = None


@dataclass(frozen=True)
class _Parent:
    """A run that this one takes weights from."""

    model: Model
    digest: str


def _read_parent(request: Request, path: Run | None, name: str, record_key: str) -> _Parent | None:
    """Once a run has a checkpoint, it holds all that it took from its parent. So it resumes even if that is gone."""
    if path is None:
        return None
    network = copy.deepcopy(request.network)
    is_resumed = (request.out / RESUME_FILE).exists()
    if not model_file(path).exists() and is_resumed and (digest := RUN.read_record(request.out).get(record_key)):
        return _Parent(read_model(request.out, network=network), digest)
    model = read_model(path, name, network)
    return _Parent(model, model_digest(model))


def _run_settings(request: Request) -> dict[str, Any]:
    if STREAM in (request.data, request.mix):
        return {key: value for key, value in request.settings.items() if key in _RUN_SECTIONS}
    return request.settings  # So that a key of `generate`, which would do nothing, is refused.


def _pick_size(request: Request, recipe: Recipe) -> str:
    device = torch_device(make_run_config(recipe, _run_settings(request)).train.device)
    size = request.size or ("paper" if device.type == "cuda" else "small")
    if size not in recipe.sizes:
        raise SynthError(f"--size is {' or '.join(recipe.sizes)}, and not {size!r}.")
    return size


def _flownet_keys(config: Any) -> dict[str, Any]:
    """The keys on which a FlowNet and the model that holds it must agree."""
    return {key: getattr(config, key) for key in WithFlowNet.model_fields}


def _inherited_keys(init: _Parent | None, flownet: _Parent | None) -> dict[str, Any]:
    keys = dict(init.model.config) if init else {}
    if flownet:
        keys = {"flow": "predicted"} | keys | _flownet_keys(flownet.model.config)
    return {"model": keys}


def _older_record(folder: Path, recipe: Recipe) -> Record | None:
    """The record of the run in the folder, if that began under other defaults than today's."""
    if not RUN.holds_one(folder) or not any(folder.rglob(MODEL_FILE)):
        return None
    record = RUN.read_record(folder)
    return record if record.get("task") == recipe.name and record.get("defaults", 0) != _DEFAULTS_VERSION else None


def _settings_of(record: Record, recipe: Recipe) -> dict[str, Any]:
    """An older run's settings, which take the place of the defaults so that its own command still resumes it."""
    train_keys = {key: old for key, old in record["train"].items() if key not in _PER_CALL}
    return {"model": {**recipe.former_keys, **record["model"]}, "train": {"optimiser": "adamw"} | train_keys}


def _start_model(request: Request, recipe: Recipe, config: Any, init: _Parent | None) -> Model:
    torch.manual_seed(config.train.seed)
    model = build_model(recipe, config.model, may_download=init is None)
    if request.network is not None:
        model.network, model.loss = request.network, request.loss  # type: ignore[assignment]
    if init:
        try:
            model.load_state_dict(init.model.state_dict())
        except RuntimeError:
            changed = [f"model.{key}" for key, value in config.model if getattr(init.model.config, key) != value]
            raise SynthError(
                f"The weights in {init.model.folder} do not fit a network with another {', '.join(changed)}. "
                "Leave those out."
            ) from None
    return model


def _open_source(request: Request, model: Model, source: Path | str, validation_share: float) -> TrainingData:
    if isinstance(source, Path):
        return training_data(model, request.sources, source, validation_share, request.body_model)
    train_keys = request.settings.get("train", {})
    layers = [
        {"preset": model.recipe.preset},
        {key: train_keys[key] for key in ("seed", "device") if key in train_keys},
        {"body_model": request.body_model} if request.body_model else {},
        {key: value for key, value in request.settings.items() if key not in _RUN_SECTIONS},
    ]
    fields = model.recipe.fields(model.config)
    names = fields.needed | fields.needed_to_train | fields.optional
    return request.sources.stream(layers, names, validation_share, fields.takes_empty_clips, fields.only_bins_events)


def _open_sources(request: Request, model: Model, validation_share: float) -> list[TrainingData]:
    """The main source, and then the one to mix in, if any."""
    opened = [
        _open_source(request, model, source, validation_share) for source in (request.data, request.mix) if source
    ]
    bodies = [data.body for data in opened]
    if "betas" in model.recipe.fields(model.config).needed and bodies[0].digest != bodies[-1].digest:
        raise SynthError(
            f"--data has the body model {bodies[0].name} and --mix has {bodies[-1].name}. Make both with one."
        )
    return opened


def _main_and_mixed(opened: list[TrainingData]) -> tuple[TrainingData, Clips | None]:
    return opened[0], opened[1].train if len(opened) > 1 else None


def _check_same_run(folder: Path, new_record: Record, old_record: Record) -> Record:
    old, new = flattened(old_record), flattened(new_record)
    fixed = [key for key in new if key in old and key.removeprefix("train.") not in FREE_KEYS]
    changes = [f"{key} = {old[key]!r} (now {new[key]!r})" for key in fixed if old[key] != new[key]]
    if changes and any(folder.rglob(MODEL_FILE)):
        raise SynthError(
            f"{folder} holds a run with {', '.join(changes[:4])}. Use the same settings to resume it, or another --out."
        )
    return new_record


def _claimed_folder(folder: Path, config: TrainConfig, record: Record) -> contextlib.AbstractContextManager:
    if rank_count(config) > 1 and launched_rank():
        return contextlib.nullcontext()  # The first process holds the lock for all.
    return claimed(folder, RUN, record, functools.partial(_check_same_run, folder, record))


def _with_time_share(config: TrainConfig, share: float) -> TrainConfig:
    return config.model_copy(update={"max_minutes": config.max_minutes and share * config.max_minutes})


def _train_flownet(request: Request, config: Any, size: str, has_true_flow: bool) -> Model:
    log.info("Training a FlowNet first, as none was given with --flownet.")
    model_keys = _flownet_keys(config.model) | {"supervision": "supervised" if has_true_flow else "unsupervised"}
    train_keys = _with_time_share(config.train, _FLOWNET_TIME_SHARE).model_dump(exclude=_NOT_PASSED_TO_FLOWNET)
    if epochs := request.settings.get("train", {}).get("epochs"):
        train_keys["epochs"] = epochs
    settings = request.settings | {"model": model_keys, "train": train_keys}
    folder = request.out / "flownet"
    train(replace(request, name="flownet", out=folder, size=size, settings=settings))
    return read_model(folder)


def _take_flownet(model: Model, source: Model) -> None:
    wanted, found = _flownet_keys(model.config), _flownet_keys(source.config)
    if changed := [f"model.{key}" for key in wanted if wanted[key] != found[key]]:
        raise SynthError(
            f"The FlowNet in {source.folder} was trained with another {', '.join(changed)}. "
            "Leave those out, or --flownet."
        )
    model.get_submodule("flownet").load_state_dict(source.get_submodule("flownet").state_dict())
    model.seen_motions = SeenMotions.union([model.seen_motions, source.seen_motions])


def train(request: Request) -> None:
    """Train a model into a new folder, or resume the run that is there."""
    if request.name == "eventcap":
        raise SynthError("EventCap has no training of its own. Train `start-pose` with --set model.input=gray.")
    recipe = recipe_of(request.name)
    if request.name == CUSTOM and request.network is None:
        raise SynthError("Your own network is trained from Python, with synth.train(network, ...).")
    if request.flownet and not recipe.takes_flownet:
        raise SynthError(f"`{request.name}` uses no FlowNet. Leave out --flownet.")
    size = _pick_size(request, recipe)
    init = _read_parent(request, request.init, request.name, "init_sha256")
    flownet = _read_parent(request, request.flownet, "flownet", "flownet_sha256")
    defaults = [recipe.sizes[size], _inherited_keys(init, flownet), recipe.fine_tuning if init else {}]
    if older := _older_record(request.out, recipe):
        defaults.append(_settings_of(older, recipe))
    config = make_run_config(recipe, *defaults, _run_settings(request))
    model = _start_model(request, recipe, config, init)

    opened = _open_sources(request, model, config.train.validation_share)
    data, mixed = _main_and_mixed(opened)
    if init and init.model.trained_body["sha256"] != data.body.digest:
        old_name = init.model.trained_body["name"]
        log.info("The weights were learned on %s. From here on, labels go through %s.", old_name, data.body.name)
        model.forget_shapes()
    model.trained_body = {"name": data.body.name, "sha256": data.body.digest}
    model.use_body(data.body)

    record = {
        "task": request.name,
        "defaults": older.get("defaults", 0) if older else _DEFAULTS_VERSION,
        **config.model_dump(mode="json"),
        "data": data.identity,
        "mix": opened[1].identity if mixed else None,
        "body_model": data.body.digest,
        "init_sha256": init and init.digest,
        "flownet_sha256": flownet and flownet.digest,
        "network": None if request.network is None else type(request.network).__qualname__,
    }
    with _claimed_folder(request.out, config.train, record):
        seen = [source.seen_motions for source in opened] + ([init.model.seen_motions] if init else [])
        if (request.out / RESUME_FILE).exists():
            seen.append(read_model(request.out, network=copy.deepcopy(request.network)).seen_motions)
        model.seen_motions = SeenMotions.union(seen)

        train_config = config.train
        holds_flownet = recipe.takes_flownet and config.model.flow != "none"
        if holds_flownet and flownet:
            _take_flownet(model, flownet.model)
        elif holds_flownet and not init:
            has_true_flow = all("flow" in source.fields for source in opened)
            _take_flownet(model, _train_flownet(request, config, size, has_true_flow))
            train_config = _with_time_share(train_config, 1 - _FLOWNET_TIME_SHARE)

        def reopen() -> tuple[TrainingData, Clips | None]:
            return _main_and_mixed(_open_sources(request, model, train_config.validation_share))

        fit(model, train_config, data, mixed, reopen, request.out, is_pretrained=init is not None)
