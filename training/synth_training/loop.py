"""The Lightning module around any model: its schedule, validation, curves and best weights."""

import functools
import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader

from synth_core.errors import SynthError
from synth_training.checkpoints import save_model
from synth_training.config import TrainConfig
from synth_training.curves import Row, add_to_tensorboard, write_curves
from synth_training.data import Clips, Examples, TrainingExamples, Turns, collate, on_device
from synth_training.gpu_streams import StreamedBatches
from synth_training.model import Model
from synth_training.muon import Muon, suits_muon
from synth_training.plateaus import has_converged, plateau_rate_factor
from synth_training.recipe import Batch

_WARM_UP_SHARE = 0.03
_FIRST_RATE_SHARE, _LAST_RATE_SHARE = 0.02, 0.01  # of the peak
_DROP_AT = 5 / 8
_STEPS_PER_LOGGED_LOSS = 50
_MOST_GRADIENT_NORM = 1.0
_FORK = "fork" if sys.platform == "linux" else None  # Unlike spawning, it does not run the user's script again.


def _as_it_is(example: Any) -> Any:
    return example


def learning_rate_factor(schedule: str, progress: float) -> float:
    """The share of the peak learning rate to use, at a progress from 0 to 1."""
    warming = _FIRST_RATE_SHARE + progress / _WARM_UP_SHARE
    if schedule == "cosine":
        falling = (1 + math.cos(math.pi * min(progress, 1))) / 2
        return min(warming, _LAST_RATE_SHARE + (1 - _LAST_RATE_SHARE) * falling)
    if schedule == "drop":
        return min(warming, 0.1 if progress >= _DROP_AT else 1.0)
    return 1.0


@dataclass(frozen=True)
class Plan:
    """All that one training process needs beside its model."""

    config: TrainConfig
    train: Clips
    mixed: Clips | None
    validation: Clips
    test: Clips | None
    folder: Path
    steps: int
    loader_workers: int
    is_pretrained: bool  # If so, the starting weights are validated too, and are kept unless training beats them.


class Loop(lightning.LightningModule):
    """Trains a model by its recipe."""

    def __init__(self, model: Model, plan: Plan) -> None:
        super().__init__()
        self.task = model  # This name begins each weight's key in `last.ckpt`.
        self.curves: list[Row] = []
        self.key_metric = model.recipe.key_metrics[0]
        self._plan = plan
        self._make_example = functools.partial(model.recipe.example, model.config)
        self._first_step, self._earlier_s, self._started_s = 0, 0.0, time.monotonic()
        self._values: dict[str, list[Any]] = defaultdict(list)  # since the last validation
        self._step_losses: list[Row] = []

    @property
    def minutes(self) -> float:
        """How long the run has trained, before any resuming too."""
        return (self._earlier_s + time.monotonic() - self._started_s) / 60

    def _progress(self) -> float:
        by_steps, max_minutes = self.global_step / self._plan.steps, self._plan.config.max_minutes
        return max(by_steps, self.trainer.strategy.broadcast(self.minutes) / max_minutes) if max_minutes else by_steps

    def _loader(self, examples: Examples, numbers: Iterable[int], sources: list[Clips]) -> Iterable[Any]:
        batch, workers = self._plan.config.batch, self._plan.loader_workers
        options: dict[str, Any] = {"num_workers": workers, "multiprocessing_context": _FORK if workers else None}
        if any(clips.read_many for clips in sources):
            one_by_one = functools.partial(DataLoader, examples, None, False, collate_fn=_as_it_is, **options)
            return StreamedBatches(examples, numbers, batch, workers, one_by_one)
        options |= {"pin_memory": self.device.type == "cuda", "persistent_workers": bool(workers)}
        return DataLoader(examples, batch, sampler=numbers, collate_fn=collate, **options)

    def train_dataloader(self) -> Iterable[Any]:
        """This rank's training examples, from where a resumed run left off."""
        plan, ranks = self._plan, self.trainer.world_size
        examples = TrainingExamples(self._make_example, plan.train, plan.mixed, plan.config)
        turns = Turns(self._first_step * plan.config.batch * ranks, self.global_rank, ranks)
        return self._loader(examples, turns, [clips for clips in (plan.train, plan.mixed) if clips])

    def val_dataloader(self) -> list[Iterable[Any]]:
        """Every rank sees all of them, and so reaches the same result."""
        plan = self._plan
        sets = [clips.spread(plan.config.validation_clips) for clips in (plan.validation, plan.test) if clips]
        return [self._loader(Examples(self._make_example, clips), range(len(clips)), [clips]) for clips in sets]

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Batch:
        """Move a batch, with any clips in it, to the device."""
        return on_device(batch, device)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """The optimiser, over the weights that are not frozen."""
        config = self._plan.config
        groups = defaultdict(list)
        for name, parameter in self.task.named_parameters():
            if parameter.requires_grad:
                takes_muon = config.optimiser == "muon" and suits_muon(parameter)
                groups[self.task.rate_share(name), takes_muon].append(parameter)
        learned = [{"params": own, "rate_share": share, "muon": muon} for (share, muon), own in groups.items()]
        fused = True if self.device.type == "cpu" else None  # False would turn off `foreach` too.
        kind = Muon if config.optimiser == "muon" else torch.optim.AdamW
        optimiser = kind(learned, config.learning_rate, weight_decay=config.weight_decay, fused=fused)
        if isinstance(optimiser, Muon) and self.trainer.precision == "bf16-mixed":
            optimiser.working_dtype = torch.bfloat16
        return optimiser

    def configure_gradient_clipping(self, *ignored: Any, **more: Any) -> None:
        """Lightning's own refuses a fused optimiser, even with no gradient scaling."""
        torch.nn.utils.clip_grad_norm_(self.parameters(), _MOST_GRADIENT_NORM, foreach=True)

    def on_train_start(self) -> None:
        """Start the clock."""
        self.task.cache_bytes = self._plan.config.cache_bytes
        self._started_s = time.monotonic()

    def on_train_batch_start(self, batch: Batch, index: int) -> None:
        """Set this step's learning rate, and stop after it if the steps or the time are used up."""
        config, progress = self._plan.config, self._progress()
        if config.schedule == "plateau":
            factor = plateau_rate_factor(self.curves, config.patience, self.global_step)
        else:
            factor = learning_rate_factor(config.schedule, progress)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = config.learning_rate * factor * group.get("rate_share", 1)  # Older runs have none.
        self.trainer.should_stop |= progress >= 1 or self.global_step + 1 >= self._plan.steps

    def training_step(self, batch: Batch) -> torch.Tensor:
        """Record the recipe's loss terms, and return their sum."""
        losses = self.task.recipe.losses(self.task, batch)
        loss = torch.stack(list(losses.values())).sum()
        for name, value in ({"loss": loss} | losses).items():
            self._values[f"train_{name}"].append(value.detach())
        if (self.global_step + 1) % _STEPS_PER_LOGGED_LOSS == 0:
            self._step_losses.append({"step": self.global_step + 1, "loss": loss.item()})
        self.log("loss", loss, prog_bar=True, batch_size=1)
        return loss

    def validation_step(self, batch: Batch, index: int, dataloader_idx: int = 0) -> None:
        """Record the loss, and on validation clips the metric that picks the checkpoint."""
        recipe, side = self.task.recipe, ("validation", "test")[dataloader_idx]
        self._values[f"{side}_loss"].append(sum(recipe.losses(self.task, batch).values()))
        if side == "validation":
            scores = recipe.score(self.task, batch, False)
            self.key_metric = next(metric for metric in recipe.key_metrics if metric in scores["model"])
            self._values[f"validation_{self.key_metric}"] += list(scores["model"][self.key_metric])
            self._values[f"baseline_{self.key_metric}"] += list(scores["baseline"][self.key_metric])

    def on_validation_epoch_end(self) -> None:
        """Add a row to the curves, and save the weights if they are the best so far."""
        row = {name: float(np.nanmean([float(value) for value in values])) for name, values in self._values.items()}
        self._values.clear()
        step_losses, self._step_losses = self._step_losses, []
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise SynthError(
                f"Training diverged by step {self.global_step}. Start anew with a lower train.learning_rate."
            )
        key = f"validation_{self.key_metric}"
        is_best = not any(earlier[key] < row[key] for earlier in self.curves)
        self.log(key, row[key], prog_bar=True)
        self.curves.append({"step": self.global_step, "minutes": round(self.minutes, 3)} | row)
        self.trainer.should_stop |= self.trainer.strategy.broadcast(has_converged(self.curves, self._plan.config))
        if not self.trainer.is_global_zero:
            return
        if is_best:
            save_model(self._plan.folder, self.task, self._plan.config.model_dump(mode="json"), self.global_step)
        write_curves(self._plan.folder, self.curves)
        add_to_tensorboard(self._plan.folder, [*step_losses, self.curves[-1]])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the settings, curves, time spent and body model to the state to resume from."""
        sections = {"train": self._plan.config, "model": self.task.config}
        checkpoint["config"] = {name: section.model_dump(mode="json") for name, section in sections.items()}
        checkpoint["curves"] = self.curves
        checkpoint["seconds"] = 60 * self.minutes
        checkpoint["body_sha256"] = self.task.trained_body["sha256"]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take up a resumed run's curves, time and step."""
        self.curves = checkpoint["curves"]
        self._earlier_s = checkpoint["seconds"]
        self._first_step = checkpoint["global_step"]
