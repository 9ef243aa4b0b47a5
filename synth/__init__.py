"""Training data for 3D human pose estimation with event cameras. docs/api.md describes each name.

Everything is imported on first use, so that `import synth` and `synth --help` are instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from synth.release import __version__
from synth_core.errors import SynthError

if TYPE_CHECKING:
    from synth.api.datasets import generate, open, stream
    from synth.api.models import evaluate, load, predict, sweep, train
    from synth.api.samples import windows
    from synth.api.scenes import render, sample_scene
    from synth.clip_geometry import disparity
    from synth.config import Config
    from synth.plugins import Plugins
    from synth.skeletons import Keypoints, keypoints
    from synth_core.clip import Clip
    from synth_core.formats.events import convert, read_events, write_events
    from synth_core.joints import JOINT_NAMES, PARENTS
    from synth_core.metrics.flow import flow_errors
    from synth_core.metrics.pose import joint_errors, vertex_errors
    from synth_core.projection import Lens
    from synth_emulators.conversion import emulate_file
    from synth_emulators.emulation import emulate, emulate_blocks
    from synth_emulators.eros import ErosSurface, eros_surfaces
    from synth_emulators.filters import (
        BackgroundActivityFilter,
        HotPixelFilter,
        drop_background_activity,
        drop_hot_pixels,
    )
    from synth_emulators.representations import binary_bins, count_frames, time_surfaces, voxel_grids
    from synth_renderers.boxes import Box
    from synth_renderers.cameras import Camera
    from synth_renderers.looks import Backdrop, Glow, Lighting, Pattern
    from synth_renderers.meshes import Triangles
    from synth_renderers.outfit import Cut, Outfit
    from synth_renderers.scene import Mesh, Person, Scene
    from synth_renderers.scene_files import load_scene, save_scene
    from synth_renderers.trajectory import Trajectory, look_at

_NAMES_BY_MODULE = {
    "synth.api.datasets": ["generate", "open", "stream"],
    "synth.api.models": ["evaluate", "load", "predict", "sweep", "train"],
    "synth.api.scenes": ["render", "sample_scene"],
    "synth.clip_geometry": ["disparity"],
    "synth.skeletons": ["Keypoints", "keypoints"],
    "synth_core.projection": ["Lens"],
    "synth_renderers.boxes": ["Box"],
    "synth_renderers.cameras": ["Camera"],
    "synth_renderers.looks": ["Backdrop", "Glow", "Lighting", "Pattern"],
    "synth_renderers.outfit": ["Cut", "Outfit"],
    "synth_renderers.meshes": ["Triangles"],
    "synth_renderers.scene": ["Mesh", "Person", "Scene"],
    "synth_renderers.scene_files": ["load_scene", "save_scene"],
    "synth_renderers.trajectory": ["Trajectory", "look_at"],
    "synth.api.samples": ["windows"],
    "synth.config": ["Config"],
    "synth.plugins": ["Plugins"],
    "synth_core.clip": ["Clip"],
    "synth_core.formats.events": ["convert", "read_events", "write_events"],
    "synth_core.joints": ["JOINT_NAMES", "PARENTS"],
    "synth_core.metrics.flow": ["flow_errors"],
    "synth_core.metrics.pose": ["joint_errors", "vertex_errors"],
    "synth_emulators.conversion": ["emulate_file"],
    "synth_emulators.emulation": ["emulate", "emulate_blocks"],
    "synth_emulators.eros": ["ErosSurface", "eros_surfaces"],
    "synth_emulators.filters": [
        "BackgroundActivityFilter",
        "HotPixelFilter",
        "drop_background_activity",
        "drop_hot_pixels",
    ],
    "synth_emulators.representations": ["binary_bins", "count_frames", "time_surfaces", "voxel_grids"],
}
_MODULE_OF_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = ["SynthError", "__version__", *_MODULE_OF_NAME]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module 'synth' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
