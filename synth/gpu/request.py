"""What is to be made, and whether a GPU can make it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from synth.config import Config
from synth.plugins import Plugins
from synth_renderers.scene import Scene

log = logging.getLogger("synth")


@dataclass(frozen=True)
class Request:
    """One camera's clips of scenes that differ in their sensor and mask damage alone."""

    config: Config
    scenes: Sequence[Scene]
    plugins: Plugins = Plugins()
    view: int = 0
    notes: Any = None  # These come back with the clips.


class RequestSource(Protocol):
    """Samples scenes. Each process that plans clips opens its own."""

    def request(self, key: Any) -> Request:
        """The same key must always give the same scenes."""


def why_gpu_cannot_make(config: Config, plugins: Plugins) -> str | None:
    """The part of these clips that has no GPU kernels, if any has not."""
    has_events = config.clip.makes("events")
    if has_events or config.clip.makes("gray"):
        if plugins.renderer:
            return "your own renderer"
        if config.render.renderer != "native":
            return f"the {config.render.renderer} renderer"
    if has_events and plugins.sensor_model:
        return "your own sensor model"
    return f"the {config.emulator} emulator" if has_events and config.emulator != "native" else None


def device_for(config: Config, plugins: Plugins, device: str) -> str:
    """The device that makes these clips: `device`, or with a warning the CPU, if a GPU has no kernels for them."""
    if device != "cpu" and (part := why_gpu_cannot_make(config, plugins)):
        log.warning("Making clips on the CPU: a GPU's batches cannot take %s.", part)
        return "cpu"
    return device
