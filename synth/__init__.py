"""Training data for 3D human pose estimation with event cameras.

Everything is imported on first use, so that `import synth` and `synth --help` are instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from synth_core.errors import SynthError

if TYPE_CHECKING:
    from synth.api import generate, open, stream, sweep
    from synth.config import Config
    from synth_core.clip import Clip
    from synth_core.formats.events import read_events, write_events
    from synth_emulators.emulation import emulate, emulate_blocks
    from synth_emulators.representations import binary_bins, count_frames, time_surfaces, voxel_grids

__all__ = [
    "Clip",
    "Config",
    "SynthError",
    "binary_bins",
    "count_frames",
    "emulate",
    "emulate_blocks",
    "generate",
    "open",
    "read_events",
    "stream",
    "sweep",
    "time_surfaces",
    "voxel_grids",
    "write_events",
]

_MODULES = {
    "synth.api": ("generate", "open", "stream", "sweep"),
    "synth.config": ("Config",),
    "synth_core.clip": ("Clip",),
    "emulators.emulation": ("emulate", "emulate_blocks"),
    "emulators.formats": ("read_events", "write_events"),
    "emulators.representations": ("binary_bins", "count_frames", "time_surfaces", "voxel_grids"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'synth' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
