"""Validating by the clock, at the same steps on every rank."""

import time
from datetime import timedelta
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback


class TimedValidation(Callback):
    """Validates once the first rank has trained for `interval` since the last time.

    Lightning takes a time as `val_check_interval` too, but each rank then reads its own clock. Sooner or later one
    validates while another trains, and they wait for each other for ever.
    """

    def __init__(self, interval: timedelta) -> None:
        self._interval_s = interval.total_seconds()
        self._since_s = time.monotonic()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start the clock."""
        self._since_s = time.monotonic()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start the clock again."""
        self._since_s = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *ignored: Any, **more: Any) -> None:
        """Right after this, Lightning validates if the count of steps is a multiple of `val_check_batch`."""
        is_due = trainer.strategy.broadcast(time.monotonic() - self._since_s >= self._interval_s)
        trainer.val_check_batch = 1 if is_due else trainer.max_steps
