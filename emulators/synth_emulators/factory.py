"""The interface that both emulators share."""

from typing import Any, Protocol

import numpy as np

from synth_core.backend import Backend, Buffer
from synth_core.events import Events
from synth_emulators.limits import EventBudget
from synth_emulators.native import NativeEmulator

_BLOCK_PIXELS = {"cpu": 1 << 22, "cuda": 1 << 24}


class Emulator(Protocol):
    budget: EventBudget

    def push(self, frames: Buffer, t_us: np.ndarray) -> Events: ...

    def finish(self) -> Events: ...


def open_emulator(
    name: str, sensor: dict[str, Any], size: tuple[int, int], backend: Backend, threads: int = 1
) -> Emulator:
    """`size` is (height, width)."""
    if name == "v2e":
        from synth_emulators.v2e_adapter import V2eEmulator

        return V2eEmulator(sensor, backend)
    return NativeEmulator(sensor, *size, backend, threads)


def takes_code_values(name: str, sensor: dict[str, Any]) -> bool:
    """Whether frames go in as 0-255 values, as v2e has them, and not as linear radiance."""
    return name == "v2e" or sensor["response"] == "linlog"


def frames_per_block(size: tuple[int, int], backend: Backend, growth: int = 1) -> int:
    """Enough to spread each call's fixed cost, in memory that does not grow with the input's length."""
    return min(256, max(8, growth * _BLOCK_PIXELS[backend.name] // (size[0] * size[1]) // 8 * 8))
