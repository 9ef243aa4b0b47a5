"""Fitting a model with Lightning, or going on from where its folder stopped."""

import contextlib
import functools
import logging
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import lightning
import loky
import numpy as np
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment

from synth_core.errors import SynthError
from synth_core.progress import is_watched
from synth_training.allocator import reusing_freed_memory
from synth_training.checkpoints import RESUME_FILE, save_tensors
from synth_training.clip_cache import cached
from synth_training.config import TrainConfig
from synth_training.data import Clips, TrainingData
from synth_training.devices import torch_device
from synth_training.loop import Loop, Plan
from synth_training.model import Model
from synth_training.plateaus import has_converged
from synth_training.ranks import launched_rank, run_on_ranks
from synth_training.timed_validation import TimedValidation

log = logging.getLogger("synth")

OpenData = Callable[[], tuple[TrainingData, Clips | None]]  # the main source, and the clips to mix in

_VALIDATIONS = 8
_MOST_STEPS_UNSAVED = 1000
_VALIDATION_MINUTES = (0.25, 10)  # the least and the most between two, where time sets the length
_CALIBRATION_CLIPS = 500
_MOST_LOADER_WORKERS = 16


class _CheckpointFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save_tensors(Path(path), checkpoint)


def rank_count(config: TrainConfig) -> int:
    """How many processes train on this machine: one for each device."""
    device = torch_device(config.device)
    return config.devices or (torch.cuda.device_count() if device.type == "cuda" and device.index is None else 1)


def _precision(config: TrainConfig, device: torch.device) -> Any:
    if config.precision != "auto":
        return config.precision
    if device.type == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if torch.cpu.get_capabilities().get("avx512_bf16") else "32"


def _make_plan(config: TrainConfig, data: TrainingData, mixed: Clips | None, folder: Path, is_pretrained: bool) -> Plan:
    train, ranks = data.train, rank_count(config)
    if train.numbers is not None and config.fraction < 1:
        shuffled = np.random.default_rng(config.seed).permutation(train.numbers)
        train = replace(train, numbers=sorted(shuffled[: math.ceil(config.fraction * len(train))].tolist()))
    steps = config.steps or math.ceil(config.epochs * len(train) / (config.batch * ranks))
    workers = config.workers
    if workers is None:  # On a CPU the network needs every core. Loading is the smaller part of a step there.
        spare_cores = max(0, loky.cpu_count() // ranks - 1)
        workers = min(_MOST_LOADER_WORKERS, spare_cores) if torch_device(config.device).type == "cuda" else 0
    if not workers:  # Loading processes work beside the step, and would each keep a copy.
        train = cached(train, config.cache_bytes)
    return Plan(config, train, mixed, data.validation, data.test, folder, steps, workers, is_pretrained)


def _why_finished(plan: Plan) -> str | None:
    """What to tell the user, if the run in the folder has ended."""
    path = plan.folder / RESUME_FILE
    if not path.exists():
        return None
    try:
        saved = torch.load(path, "cpu", weights_only=True)
    except Exception:  # A damaged archive can raise anything.
        raise SynthError(
            f"{path} is damaged. Go on from the best weights with --init {plan.folder} and another --out."
        ) from None
    if has_converged(saved["curves"], plan.config):
        return "Its validation has stopped improving."
    if saved["global_step"] >= plan.steps or saved["seconds"] >= 60 * (plan.config.max_minutes or math.inf):
        return "Raise train.steps, train.epochs or --max-minutes to go on."
    return None


def _validation_interval(plan: Plan) -> int | timedelta:
    config = plan.config
    if config.validate_every:
        return min(config.validate_every, plan.steps)
    if config.max_minutes and not config.steps:
        return timedelta(minutes=float(np.clip(config.max_minutes / _VALIDATIONS, *_VALIDATION_MINUTES)))
    return min(math.ceil(plan.steps / _VALIDATIONS), _MOST_STEPS_UNSAVED)


def _make_trainer(plan: Plan, shows_progress: bool) -> lightning.Trainer:
    device, ranks = torch_device(plan.config.device), rank_count(plan.config)
    resume_name = Path(RESUME_FILE).stem
    callbacks: list[Callback] = [
        ModelCheckpoint(plan.folder, resume_name, enable_version_counter=False, save_on_train_epoch_end=False)
    ]
    interval = _validation_interval(plan)
    if isinstance(interval, timedelta):
        callbacks.append(TimedValidation(interval))
    plugins: list[Any] = [_CheckpointFiles()]
    if ranks == 1 or launched_rank() is None:
        plugins.append(LightningEnvironment())  # Or it would take a batch job's variables for a launcher's.
    return lightning.Trainer(
        accelerator=device.type,
        devices=ranks if device.index is None else [device.index],
        strategy="ddp" if ranks > 1 else "auto",
        precision=_precision(plan.config, device),
        max_steps=plan.steps,
        val_check_interval=interval if isinstance(interval, int) else plan.steps,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=-1 if plan.is_pretrained else 0,  # -1 is a whole validation.
        use_distributed_sampler=False,
        enable_model_summary=False,
        enable_progress_bar=shows_progress,
        callbacks=[*callbacks, TQDMProgressBar()] if shows_progress else callbacks,
        logger=False,
        plugins=plugins,
        default_root_dir=plan.folder,
        benchmark=device.type == "cuda",
    )


def _fit(model: Model, plan: Plan, shows_progress: bool) -> str:
    """Train in this process, and sum up how it went."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    torch.manual_seed(plan.config.seed)
    loop, resume_path = Loop(model.train(), plan), plan.folder / RESUME_FILE
    memory = reusing_freed_memory() if torch_device(plan.config.device).type == "cpu" else contextlib.nullcontext()
    with memory, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # Advice on options that are ours and not the user's.
        trainer = _make_trainer(plan, shows_progress)
        try:
            trainer.fit(loop, ckpt_path=resume_path if resume_path.exists() else None, weights_only=True)
        except SystemExit as stop:  # Lightning's answer to Ctrl-C, which would end a notebook's kernel.
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
    key = f"validation_{loop.key_metric}"
    best = min(loop.curves, key=lambda row: row[key])
    return (
        f"Trained {model.recipe.name} for {trainer.global_step} steps in {loop.minutes:.1f} min. "
        f"Best {key}: {best[key]:.2f} at step {best['step']}, "
        f"against {best[f'baseline_{loop.key_metric}']:.2f} for {model.recipe.baseline}."
    ) + ("" if best["step"] else " Training did not improve on the starting weights, so those are kept.")


def _fit_as_rank(model: Model, make_plan: Callable[..., Plan], open_data: OpenData, shows_progress: bool) -> str:
    # Opened anew, so that a stream renders on this rank's own GPU.
    return _fit(model, make_plan(*open_data()), shows_progress)


def fit(
    model: Model,
    config: TrainConfig,
    data: TrainingData,
    mixed: Clips | None,
    reopen: OpenData,
    folder: Path,
    is_pretrained: bool,
) -> None:
    """Train into a run's folder, on all the config's devices. `reopen` gives other processes the same data."""
    make_plan = functools.partial(_make_plan, config, folder=folder, is_pretrained=is_pretrained)
    plan, ranks = make_plan(data, mixed), rank_count(config)
    if reason := _why_finished(plan):
        log.info("%s is already trained. %s", folder, reason)
        return
    model.calibrate(plan.train.spread(_CALIBRATION_CLIPS))
    if ranks == 1 or launched_rank() is not None:
        summary = _fit(model, plan, is_watched())
    else:
        summary = run_on_ranks(functools.partial(_fit_as_rank, model.cpu(), make_plan, reopen, is_watched()), ranks)
    log.info("%s The model is in %s.", summary, folder)
