"""The interface that both emulators share."""

from typing import Any, Protocol

import numpy as np

from synth_core.backend import Backend, Buffer
from synth_core.events import Events
from synth_emulators.limits import EventBudget
from synth_emulators.native import NativeEmulator

_BLOCK_PIXELS = {"cpu": 1 << 22, "cuda": 1 << 24}
_FRAME_MULTIPLE, _MOST_FRAMES = 8, 256


class Emulator(Protocol):
    """A sensor that is shown one sequence of frames, a block at a time."""

    budget: EventBudget

    def push(self, frames: Buffer, t_us: np.ndarray, tiles: Buffer | None = None) -> Events:
        """Take the next frames (N, H, W) and their times, and give the events that are ready, sorted by time.

        `tiles` is a tile mask (see `synth_core.tiles`): a pixel may skip the frames for which its tile is not set.
        """

    def finish(self) -> Events:
        """The remaining events, after the last frame."""


def open_emulator(
    name: str, sensor: dict[str, Any], size: tuple[int, int], backend: Backend, threads: int = 1
) -> Emulator:
    """A fresh `native` or `v2e` emulator for frames of `size`, which is (height, width)."""
    if name == "v2e":
        from synth_emulators.v2e_adapter import V2eEmulator

        return V2eEmulator(sensor, backend)
    return NativeEmulator(sensor, *size, backend, threads)


def takes_code_values(name: str, sensor: dict[str, Any]) -> bool:
    """Whether frames go in as 0-255 values, as v2e has them, and not as linear radiance."""
    return name == "v2e" or sensor["response"] == "linlog"


def frames_per_block(size: tuple[int, int], device: str, growth: int = 1) -> int:
    """How many frames to push at once: enough to spread each call's fixed cost, in memory that stays flat.

    `device` is `cpu` or `cuda`.
    """
    fitting = growth * _BLOCK_PIXELS[device] // (size[0] * size[1])
    return min(_MOST_FRAMES, max(_FRAME_MULTIPLE, fitting - fitting % _FRAME_MULTIPLE))
