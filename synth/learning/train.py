"""`synth train`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lightning

from synth.config import make_config
from synth.learning.sources import data_from_disk, data_from_stream
from synth_core.errors import SynthError
from synth_core.folders import RUN
from synth_core.overrides import flattened, merged
from synth_training.data import TrainingData
from synth_training.events.flow_task import FlowNetUser, WithFlowNet
from synth_training.runs import RESUME_FILE, Run, load_run, make_run_config, task_class
from synth_training.seen_motions import SeenMotions
from synth_training.task import Task
from synth_training.trainer import claimed_run, fit, torch_device

log = logging.getLogger("synth")

_FLOWNET_TIME_SHARE = 0.5
_PASSED_TO_FLOWNET = (
    "seed",
    "steps",
    "augment",
    "validation_share",
    "fraction",
    "mix_share",
    "precision",
    "device",
    "devices",
    "workers",
)
STREAM = "stream"


@dataclass(frozen=True)
class Request:
    name: str
    out: Path
    data: str  # a folder, or STREAM
    mix: str | None  # likewise
    size: str | None
    init: Path | None
    flownet: Path | None
    body_model: Path | None
    settings: dict[str, Any]  # `train` and `model`, and the keys of `generate` for a stream


def _open_data(request: Request, task: Task, source: str, share: float) -> TrainingData:
    if source != STREAM:
        return data_from_disk(task, Path(source), share, request.body_model)
    own = {key: value for key, value in request.settings.items() if key not in ("train", "model")}
    train = {key: value for key, value in request.settings.get("train", {}).items() if key in ("seed", "device")}
    start = {"preset": "silhouette"} if task.name == "silhouette" else {}
    return data_from_stream(
        task, make_config(start, train, {"body_model": request.body_model} if request.body_model else {}, own), share
    )


def _load_weights(task: Task, source: Run, part: str = "") -> None:
    own, theirs = (model.get_submodule(part) for model in (task, source.task))
    try:
        own.load_state_dict(theirs.state_dict())
    except RuntimeError:
        settings, wanted = dict(source.task.config), dict(task.config)
        keys = ", ".join(f"model.{key}" for key in wanted if settings.get(key, wanted[key]) != wanted[key])
        raise SynthError(
            f"The weights in {source.folder} do not fit a network with another {keys}. Leave those out."
        ) from None


def _train_flownet(request: Request, config: Any, size: str, has_true_flow: bool) -> Run:
    log.info("Training a FlowNet first, as none was given with --flownet.")
    model = {key: getattr(config.model, key) for key in WithFlowNet.model_fields}
    model["supervision"] = "supervised" if has_true_flow else "unsupervised"
    own = {key: getattr(config.train, key) for key in _PASSED_TO_FLOWNET}
    own |= {key: value for key, value in request.settings.get("train", {}).items() if key == "epochs"}
    own["max_minutes"] = config.train.max_minutes
    settings = request.settings | {"model": model, "train": own}
    train(replace(request, name="flownet", out=request.out / "flownet", size=size, settings=settings))
    return load_run(request.out / "flownet")


def train(request: Request) -> None:
    kind = task_class(request.name)
    own = {key: value for key, value in request.settings.items() if key in ("train", "model")}
    if STREAM not in (request.data, request.mix):
        own = request.settings  # So that a key of `generate`, which would do nothing, is refused.
    size = request.size or (
        "paper" if torch_device(make_run_config(kind, own).train.device).type == "cuda" else "small"
    )
    if size not in kind.sizes:
        raise SynthError(f"--size is small or paper, and not {size!r}.")
    digests = {}
    init, digests["init_sha256"] = _earlier_run(request.init, request.name, request.out, "init_sha256")
    flow, digests["flownet_sha256"] = _earlier_run(request.flownet, "flownet", request.out, "flownet_sha256")
    inherited = merged({"model": dict(init.task.config)} if init else {})
    if flow:
        inherited = merged(
            inherited, {"model": {key: getattr(flow.task.config, key) for key in WithFlowNet.model_fields}}
        )
        if not issubclass(kind, FlowNetUser):
            raise SynthError(f"`{request.name}` uses no FlowNet. Leave out --flownet.")
        inherited = merged(inherited, {"model.flow": "predicted"} if not init else {})
    config = make_run_config(kind, kind.sizes[size], inherited, own)
    lightning.seed_everything(config.train.seed, verbose=False)
    task = kind(config.model, fresh=init is None)
    if init:
        _load_weights(task, init)
    data, mixed = (
        _open_data(request, task, source, config.train.validation_share) if source else None
        for source in (request.data, request.mix)
    )
    assert data is not None
    if mixed and "betas" in task.needs(True) and mixed.body.digest != data.body.digest:
        raise SynthError(
            f"--data has the body model {data.body.name} and --mix has {mixed.body.name}. Make both with one."
        )
    if init and init.body_model["sha256"] != data.body.digest:
        log.info(
            "The weights were learned on %s. From here on, labels go through %s.",
            init.body_model["name"],
            data.body.name,
        )
    sources = {"data": data.identity, "mix": mixed and mixed.identity, "body_model": data.body.digest}
    record = {"task": request.name} | config.model_dump(mode="json") | sources | digests
    with claimed_run(request.out, config.train, record):
        if isinstance(task, FlowNetUser) and task.flownet and (flow or not init):
            if flow is None:
                minutes = config.train.max_minutes
                first, config = (
                    make_run_config(kind, config.model_dump(), {"train.max_minutes": minutes and minutes * share})
                    for share in (_FLOWNET_TIME_SHARE, 1 - _FLOWNET_TIME_SHARE)
                )
                has_true_flow = all("flow" in part.fields for part in (data, mixed) if part)
                flow = _train_flownet(request, first, size, has_true_flow)
            _check_same_input(task, flow)
            _load_weights(task, flow, "flownet")
            lightning.seed_everything(config.train.seed, verbose=False)
        so_far = load_run(request.out) if (request.out / RESUME_FILE).exists() else None
        seen = SeenMotions.union(part.seen_motions for part in (data, mixed, init, flow, so_far) if part)
        fit(task, config.train, replace(data, seen_motions=seen), mixed.train if mixed else None, request.out)


def _earlier_run(path: Path | None, name: str, out: Path, key: str) -> tuple[Run | None, str | None]:
    """The run that --init or --flownet names, and its digest, which `run.json` keeps under `key`.

    Once a run has a checkpoint, it holds all that it took from the earlier one. So it resumes even if that is gone.
    """
    if path is None:
        return None, None
    if not path.exists() and (out / RESUME_FILE).exists() and (digest := RUN.read_record(out).get(key)):
        return load_run(out), digest
    run = load_run(path, name)
    return run, run.digest()


def _check_same_input(task: Task, flow: Run) -> None:
    own, theirs = (flattened(dict(model.config)) for model in (task, flow.task))
    if keys := [f"model.{key}" for key in WithFlowNet.model_fields if own[key] != theirs[key]]:
        raise SynthError(
            f"The FlowNet in {flow.folder} was trained with another {', '.join(keys)}. Leave those out, or --flownet."
        )
