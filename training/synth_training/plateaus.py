"""The `plateau` schedule. It follows from a run's curves alone, so it resumes with them."""

import math

from synth_training.config import TrainConfig
from synth_training.curves import Row

_LEAST_GAIN = 0.01  # as a share of the new value
_WARM_UP_STEPS = 20
_RATE_SHARE_AFTER_PLATEAU = 0.2
_LAST_PLATEAU = 2


def count_plateaus(curves: list[Row], patience: int) -> int:
    """How often `patience` validations in a row have improved neither the validation loss nor the key metric."""
    bests: dict[str, float] = {}
    plateaus = waited = 0
    for row in curves:
        values = {name: value for name, value in row.items() if name.startswith("validation_")}
        gains = {
            name: value
            for name, value in values.items()
            if value + _LEAST_GAIN * abs(value) < bests.get(name, math.inf)
        }
        bests |= gains
        waited = 0 if gains else waited + 1
        if waited == patience:
            plateaus, waited = plateaus + 1, 0
    return plateaus


def plateau_rate_factor(curves: list[Row], patience: int, step: int) -> float:
    """The share of the peak learning rate to use at this step."""
    return _RATE_SHARE_AFTER_PLATEAU if count_plateaus(curves, patience) else min((step + 1) / _WARM_UP_STEPS, 1)


def has_converged(curves: list[Row], config: TrainConfig) -> bool:
    """Whether the schedule ends the run here."""
    return config.schedule == "plateau" and count_plateaus(curves, config.patience) >= _LAST_PLATEAU
