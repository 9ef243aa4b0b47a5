"""The real v2e, where the user has it, behind our emulator's interface."""

import atexit
import contextlib
import logging
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from synth_core.backend import Backend, Buffer, to_numpy
from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, Events, make_events
from synth_emulators.limits import EventBudget

# v2e's arguments, and the keys of our sensor that give them.
_ARGUMENTS = {
    "pos_thres": "threshold_on",
    "neg_thres": "threshold_off",
    "sigma_thres": "threshold_sigma",
    "cutoff_hz": "cutoff_hz",
    "leak_rate_hz": "leak_hz",
    "shot_noise_rate_hz": "shot_hz",
    "noise_rate_cov_decades": "noise_spread_decades",
}
NOT_MODELLED = ("latency_us", "jitter_us", "tick_us", "hot_fraction", "dead_fraction", "warm_start")


def import_v2e() -> Any:
    """v2e's `EventEmulator` class. Raises with the way to install it, if it is absent."""
    try:
        from v2ecore.emulator import EventEmulator
    except ImportError as error:
        raise SynthError(
            f"--emulator v2e needs v2e, which is not on PyPI ({error}). Install it from "
            "https://github.com/SensorsINI/v2e into this environment, or use --sensor v2e for its model in ours."
        ) from None
    return EventEmulator


def check_v2e(settings: dict[str, Any]) -> None:
    """Fail early without v2e, and say which of a sensor config's effects it will leave out."""
    import_v2e()
    if settings["label_noise"]:
        raise SynthError("sensor.label_noise needs the native emulator. Leave out --emulator v2e.")
    if ignored := [f"sensor.{key}" for key in NOT_MODELLED if np.any(settings[key])]:
        logging.getLogger("synth").warning("v2e does not model %s, and leaves them out.", ", ".join(ignored))


def open_v2e(sensor: dict[str, Any], device: str) -> Any:
    """v2e's own emulator, set up as this sensor."""
    arguments = {argument: float(sensor[key]) for argument, key in _ARGUMENTS.items()}
    # Seed 0 tells v2e to leave the process's random state alone.
    emulator = import_v2e()(**arguments, refractory_period_s=sensor["refractory_us"] / 1e6, seed=0, device=device)
    # That handler would keep every instance's images alive. It only closes output files, and we ask for none.
    atexit.unregister(emulator.cleanup)
    return emulator


class V2eEmulator:
    """An `Emulator` that hands each frame, as 0-255 values, to v2e."""

    def __init__(self, sensor: dict[str, Any], backend: Backend) -> None:
        self.budget = EventBudget()
        self._backend = backend
        self._seed = sensor["seed"]
        self._frames_seen = 0
        self._start_us = 0
        self._device = str(getattr(backend, "device", "cpu"))
        self._emulator = open_v2e(sensor, self._device)

    @contextlib.contextmanager
    def _seeded(self) -> Iterator[None]:
        """v2e draws from torch's global generator. Seed it for each frame, and give it back as it was."""
        import torch

        gpus = [] if self._device == "cpu" else [self._device]
        with torch.random.fork_rng(gpus):
            seed = random.Random(self._seed + self._frames_seen).getrandbits(63)
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield

    def push(self, frames: Buffer, t_us: np.ndarray, tiles: Buffer | None = None) -> Events:
        """The events of these frames, sorted by time."""
        frames = to_numpy(frames)
        if not (frames.min() >= 0 and np.isfinite(frames.max())):
            raise SynthError("A frame has a NaN, infinite or negative value. Values must be finite, and zero or more.")
        rows = [np.empty((0, 4))]
        for frame, frame_us in zip(frames, t_us):
            if self._frames_seen == 0:
                self._start_us = int(frame_us)  # v2e takes its first interval to start at zero.
            with self._seeded():
                found = self._emulator.generate_events(frame, (int(frame_us) - self._start_us) / 1e6)
            self._frames_seen += 1
            if found is not None:
                self.budget.spend(len(found))
                if not self.budget.exceeded:
                    rows.append(found)
        t_s, x, y, sign = np.concatenate(rows).T
        order = np.argsort(t_s, kind="stable")
        t = np.round(t_s * 1e6).astype(np.int64) + self._start_us
        return self._events({"x": x[order], "y": y[order], "t": t[order], "p": sign[order] > 0})

    def finish(self) -> Events:
        """No events: v2e holds none back."""
        return self._events({name: np.empty(0, EVENT_DTYPE[name]) for name in "xytp"})

    def _events(self, columns: dict[str, np.ndarray]) -> Events:
        return make_events({name: self._backend.put(column) for name, column in columns.items()})
