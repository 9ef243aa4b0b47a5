"""The Lightning module around any task: its schedule, validation, curves and best weights."""

import math
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader

from synth_core.errors import SynthError
from synth_training.config import TrainConfig
from synth_training.curves import add_to_tensorboard, write_curves
from synth_training.data import Clips, Examples, TrainingData, Turns, collate, raised
from synth_training.runs import save_model
from synth_training.task import Batch, Task

_WARM_UP = 0.03
_STEPS_PER_LOGGED_LOSS = 50


def learning_rate_factor(schedule: str, progress: float) -> float:
    if schedule == "cosine":
        return min(0.02 + progress / _WARM_UP, 0.01 + 0.495 * (1 + math.cos(math.pi * min(progress, 1))))
    return 0.1 if schedule == "drop" and progress >= 5 / 8 else 1.0


class Loop(lightning.LightningModule):
    def __init__(
        self,
        task: Task,
        config: TrainConfig,
        data: TrainingData,
        mixed: Clips | None,
        folder: Path,
        steps: int,
        workers: int,
    ) -> None:
        super().__init__()
        self.task = task
        self._config, self._data, self._mixed, self._folder = config, data, mixed, folder
        self._steps, self._workers = steps, workers
        self.curves: list[dict[str, float]] = []
        self._first_step, self._earlier_s, self._started_s = 0, 0.0, time.monotonic()
        self._sums: dict[str, list[Any]] = defaultdict(list)
        self._step_losses: list[dict[str, float]] = []

    @property
    def minutes(self) -> float:
        return (self._earlier_s + time.monotonic() - self._started_s) / 60

    def _progress(self) -> float:
        by_time = (
            self.trainer.strategy.broadcast(self.minutes) / self._config.max_minutes if self._config.max_minutes else 0
        )
        return max(self.global_step / self._steps, by_time)

    def _loader(self, examples: Examples, on_gpu: bool, **options: Any) -> DataLoader:
        if self._workers:  # A process that has used CUDA cannot fork children that use it too.
            options |= {"multiprocessing_context": "spawn" if on_gpu else None, "persistent_workers": True}
        pinned = self.device.type == "cuda" and not on_gpu
        return DataLoader(
            examples, self._config.batch, num_workers=self._workers, collate_fn=collate, pin_memory=pinned, **options
        )

    def train_dataloader(self) -> DataLoader:
        config, ranks = self._config, self.trainer.world_size
        examples = Examples(self.task, self._data.train, config.seed, self._mixed, config.mix_share)
        turns = Turns(self._first_step * config.batch * ranks, self.global_rank, ranks)
        return self._loader(
            examples, any(clips.on_gpu for clips in (self._data.train, self._mixed) if clips), sampler=turns
        )

    def val_dataloader(self) -> list[DataLoader]:
        """Every rank sees all of them, and so reaches the same result."""
        sets = [
            clips.spread(self._config.validation_clips) for clips in (self._data.validation, self._data.test) if clips
        ]
        return [self._loader(Examples(self.task, clips), clips.on_gpu) for clips in sets]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        learned = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(
            learned, self._config.learning_rate, weight_decay=self._config.weight_decay, fused=self.device.type == "cpu"
        )

    def configure_gradient_clipping(self, *ignored: Any, **more: Any) -> None:
        """Lightning's own refuses a fused optimiser, even with no gradient scaling."""
        torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True)

    def on_train_start(self) -> None:
        self._started_s = time.monotonic()

    def on_train_batch_start(self, batch: Batch, index: int) -> None:
        progress = self._progress()
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self._config.learning_rate * learning_rate_factor(self._config.schedule, progress)
        self.trainer.should_stop |= progress >= 1 or self.global_step + 1 >= self._steps

    def training_step(self, batch: Batch) -> torch.Tensor:
        losses = self.task.losses(raised(batch))
        loss = torch.stack(list(losses.values())).sum()
        for name, value in ({"loss": loss} | losses).items():
            self._sums[f"train_{name}"].append(value.detach())
        if (self.global_step + 1) % _STEPS_PER_LOGGED_LOSS == 0:
            self._step_losses.append({"step": self.global_step + 1, "loss": loss.item()})
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Batch, index: int, dataloader_idx: int = 0) -> None:
        side, batch = ("validation", "test")[dataloader_idx], raised(batch)
        self._sums[f"{side}_loss"].append(sum(self.task.losses(batch).values()))
        if side == "validation":
            scores = self.task.score(batch)
            for who, prefix in (("model", "validation"), ("baseline", "baseline")):
                self._sums[f"{prefix}_{self.task.key_metric}"] += list(scores[who][self.task.key_metric])

    def on_validation_epoch_end(self) -> None:
        row = {name: float(np.nanmean([float(value) for value in values])) for name, values in self._sums.items()}
        self._sums.clear()
        step_losses, self._step_losses = self._step_losses, []
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise SynthError(
                f"Training diverged by step {self.global_step}. Start anew with a lower train.learning_rate."
            )
        key = f"validation_{self.task.key_metric}"
        is_best = not any(earlier[key] < row[key] for earlier in self.curves)
        self.log(key, row[key], prog_bar=True, logger=False)
        self.curves.append({"step": self.global_step, "minutes": round(self.minutes, 3)} | row)
        if not self.trainer.is_global_zero:
            return
        if is_best:
            settings = self._config.model_dump(mode="json")
            save_model(self._folder, self.task, self._data.body, self._data.seen_motions, settings, self.global_step)
        write_curves(self._folder, self.curves)
        add_to_tensorboard(self._folder, [*step_losses, self.curves[-1]])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        config = {"train": self._config.model_dump(mode="json"), "model": self.task.config.model_dump(mode="json")}
        checkpoint |= {
            "curves": self.curves,
            "seconds": 60 * self.minutes,
            "config": config,
            "body_sha256": self._data.body.digest,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves, self._earlier_s, self._first_step = (
            checkpoint["curves"],
            checkpoint["seconds"],
            checkpoint["global_step"],
        )
