"""A user's own sensor model, behind our emulator's interface."""

from collections.abc import Callable
from typing import Any

import numpy as np

from synth_core.backend import Buffer, to_numpy
from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, Events, make_events
from synth_emulators.limits import EventBudget


class CustomEmulator:
    """Hands the model NumPy frames of linear radiance, and checks and sorts the events that it gives."""

    def __init__(self, sensor_model: Callable[..., Any], seed: int, size: tuple[int, int]) -> None:
        self.budget = EventBudget()
        self._height, self._width = size
        self._model = sensor_model(self._width, self._height, np.random.default_rng(seed))
        self._blocks = [np.empty(0, EVENT_DTYPE)]

    def push(self, frames: Buffer, t_us: np.ndarray, tiles: Buffer | None = None) -> Events:
        """Gives no events yet: the model may stamp them in any order, so all wait for `finish`."""
        self._keep(self._model.push(to_numpy(frames).copy(), t_us.copy()))
        return self._blocks[0]

    def finish(self) -> Events:
        """All the events, sorted by time."""
        if hasattr(self._model, "finish"):
            self._keep(self._model.finish())
        events = np.concatenate(self._blocks)
        return events[np.argsort(events["t"], kind="stable")]

    def _keep(self, given: Any) -> None:
        if given is None:
            return
        try:
            x, y, t_us, polarity = np.stack([to_numpy(given[name]) for name in "xytp"]).astype(float)
        except (KeyError, ValueError, TypeError, IndexError):
            raise SynthError(
                "A sensor model must give x, y, t and p of one length, as a dict or structured array."
            ) from None
        if not ((x >= 0) & (x < self._width) & (y >= 0) & (y < self._height) & (t_us >= 0)).all():
            raise SynthError(
                f"A sensor model's events must lie within its {self._width}x{self._height} pixels, at 0 us or later."
            )
        self.budget.spend(len(t_us))
        if not self.budget.exceeded:
            self._blocks.append(make_events({"x": x, "y": y, "t": t_us.round(), "p": polarity > 0}))
