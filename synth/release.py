"""Telling releases apart that may make different clips."""

import functools
from pathlib import Path

from synth_core.cache import source_digest

_GENERATOR_SOURCES = (
    *("motions/*.py", "renderers/**/*.py", "synth/sampling/*.py", "synth/pipeline.py", "synth/mask_damage.py"),
    *("emulators/kernels/*.py", "emulators/native.py", "emulators/config.py", "emulators/v2e_adapter.py"),
    *("synth_core/draws.py", "synth_core/fast_math.py", "synth_core/lanes.py", "synth_core/color.py"),
)


@functools.cache
def generator_digest() -> str:
    root = Path(__file__).parent.parent
    return source_digest(path for pattern in _GENERATOR_SOURCES for path in root.glob(pattern))
