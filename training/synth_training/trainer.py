"""Training any task into a run's folder, or going on from where that folder stopped."""

import contextlib
import logging
import math
import sys
import warnings
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import lightning
import loky
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities import rank_zero_only

from synth_core.errors import SynthError
from synth_core.folders import RUN, Record, claimed
from synth_core.overrides import flattened
from synth_training.config import FREE_KEYS, TrainConfig
from synth_training.data import Clips, TrainingData
from synth_training.loop import Loop
from synth_training.runs import MODEL_FILE, RESUME_FILE, save_tensors
from synth_training.task import Task

log = logging.getLogger("synth")

_VALIDATIONS = 8
_MOST_STEPS_UNSAVED = 1000
_CALIBRATION_CLIPS = 500


def torch_device(device: str) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = device.partition(":")
    if device != "cpu" and not (
        kind == "cuda" and (number or "0").isdecimal() and int(number or 0) < torch.cuda.device_count()
    ):
        raise SynthError(f"Device {device!r} is not available to torch. Use auto or cpu, or cuda where there is a GPU.")
    return torch.device(device)


def _precision(config: TrainConfig, device: torch.device) -> Any:
    if config.precision != "auto":
        return config.precision
    if device.type == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if torch.cpu.get_capabilities().get("avx512_bf16") else "32"


class _CheckpointFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save_tensors(Path(path), checkpoint)


def _process_count(config: TrainConfig, device: torch.device) -> int:
    return config.devices or (torch.cuda.device_count() if device.type == "cuda" and device.index is None else 1)


def claimed_run(folder: Path, config: TrainConfig, record: Record) -> contextlib.AbstractContextManager:
    """Lock a folder that is new, or holds the same run."""

    def resume(old_record: Record) -> Record:
        old, new = flattened(old_record), flattened(record)
        keys = [
            key for key in new if key.removeprefix("train.") not in FREE_KEYS and old.get(key, new[key]) != new[key]
        ]
        if keys and any(folder.rglob(MODEL_FILE)):
            differences = ", ".join(f"{key} = {old[key]!r} (now {new[key]!r})" for key in keys[:4])
            raise SynthError(
                f"{folder} holds a run with {differences}. Use the same settings to resume it, or another --out."
            )
        return record

    if _process_count(config, torch_device(config.device)) > 1 and rank_zero_only.rank > 0:  # type: ignore[attr-defined]
        return contextlib.nullcontext()  # The first process holds the lock for all.
    return claimed(folder, RUN, record, resume)


def _is_finished(folder: Path, config: TrainConfig, steps: int) -> bool:
    if not (folder / RESUME_FILE).exists():
        return False
    try:
        saved = torch.load(folder / RESUME_FILE, "cpu", weights_only=True)
    except Exception:  # A damaged archive can raise anything.
        raise SynthError(
            f"{folder / RESUME_FILE} is damaged. Go on from the best weights with --init {folder} and another --out."
        ) from None
    return saved["global_step"] >= steps or saved["seconds"] >= 60 * (config.max_minutes or math.inf)


def fit(task: Task, config: TrainConfig, data: TrainingData, mixed: Clips | None, folder: Path) -> None:
    device = torch_device(config.device)
    ranks = _process_count(config, device)
    if data.train.numbers is not None and config.fraction < 1:
        kept = np.random.default_rng(config.seed).permutation(data.train.numbers)[
            : math.ceil(config.fraction * len(data.train))
        ]
        data = replace(data, train=replace(data.train, numbers=sorted(kept.tolist())))
    steps = config.steps or math.ceil(config.epochs * len(data.train) / (config.batch * ranks))
    if _is_finished(folder, config, steps):
        log.info("%s is already trained. Raise train.steps, train.epochs or --max-minutes to go on.", folder)
        return
    task.augment = config.augment
    task.use_body(data.body)
    task.calibrate(data.train.spread(_CALIBRATION_CLIPS))
    # On a CPU the network needs every core. Loading is the smaller part of a step there.
    workers = (
        config.workers
        if config.workers is not None
        else (device.type == "cuda") * min(16, loky.cpu_count() // ranks - 1)
    )
    every: Any = min(math.ceil(steps / _VALIDATIONS), _MOST_STEPS_UNSAVED)
    if config.max_minutes and not config.steps:
        every = timedelta(minutes=min(max(config.max_minutes / _VALIDATIONS, 0.25), 10))
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    shows_progress = sys.stderr.isatty()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")  # Advice on options that are ours and not the user's.
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=ranks if device.index is None else [device.index],
            strategy="ddp" if ranks > 1 else "auto",
            precision=_precision(config, device),
            max_steps=steps,
            val_check_interval=every,
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            enable_model_summary=False,
            enable_progress_bar=shows_progress,
            callbacks=[
                ModelCheckpoint(
                    folder, Path(RESUME_FILE).stem, enable_version_counter=False, save_on_train_epoch_end=False
                )
            ]
            + [TQDMProgressBar()] * shows_progress,
            logger=False,
            plugins=[_CheckpointFiles()],
            default_root_dir=folder,
            benchmark=device.type == "cuda",
        )
        loop = Loop(task.train(), config, data, mixed, folder, steps, workers)
        trainer.fit(
            loop, ckpt_path=folder / RESUME_FILE if (folder / RESUME_FILE).exists() else None, weights_only=True
        )
    key = f"validation_{task.key_metric}"
    best = min(loop.curves, key=lambda row: row[key])
    log.info(
        "Trained %s for %d steps in %.1f min. Best %s: %.2f at step %d, against %.2f for %s. The model is in %s.",
        task.name,
        trainer.global_step,
        loop.minutes,
        key,
        best[key],
        best["step"],
        best[f"baseline_{task.key_metric}"],
        task.baseline,
        folder,
    )
