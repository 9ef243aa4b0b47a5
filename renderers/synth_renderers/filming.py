"""Opening any renderer, behind one interface, and filming with it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from synth_core.backend import Buffer, to_numpy
from synth_core.errors import SynthError
from synth_core.projection import Lens
from synth_renderers.bisection import blocks_of
from synth_renderers.cameras import Camera
from synth_renderers.frame_rates import Moments
from synth_renderers.lens_tables import lens_table
from synth_renderers.native import NativeRenderer
from synth_renderers.scene import Scene

_LARGEST_PINHOLE_PX = 4096


class Renderer(Protocol):
    """Films one scene with one camera."""

    def render(self, t_s: np.ndarray) -> Buffer:
        """Linear radiance (N, H, W) float32 at these moments."""

    def close(self) -> None:
        """Free what it holds."""


def _checked_radiance(given: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        frames = to_numpy(given).astype(np.float32)
    except (TypeError, ValueError):
        raise SynthError(f"A renderer must give an array shaped {shape}, and gave a {type(given).__name__}.") from None
    if frames.shape != shape:
        raise SynthError(f"A renderer must give an array shaped {shape}, and gave {frames.shape}.")
    if not (frames.min() >= 0 and frames.max() < np.inf):
        raise SynthError(
            f"A renderer must give finite radiance of zero or more, and gave {frames.min():g} to {frames.max():g}."
        )
    return frames


class _PinholeRenderer:
    """A renderer that knows only pinholes, and gives NumPy frames. Through a lens, a wider image is resampled."""

    def __init__(self, open_pinhole: Callable[[Scene, Camera], Any], scene: Scene, camera: Camera) -> None:
        self._map = None
        if not camera.lens.is_pinhole:
            table = lens_table(camera.lens, camera.width, camera.height)
            left, right, top, bottom = table.bounds_px
            corner = np.floor([left, top]) - 1
            width, height = (np.ceil([right, bottom]) - corner + 2).astype(int).tolist()
            if max(width, height) > _LARGEST_PINHOLE_PX:
                raise SynthError("This lens is too wide for a renderer that knows only pinholes. Use the native one.")
            self._map = np.where(table.lit[..., None], table.pinhole_pixels - corner, -2).astype(np.float32)
            K = camera.lens.K.copy()
            K[:2, 2] -= corner
            camera = replace(camera, width=width, height=height, lens=Lens(K))
        self._size = camera.height, camera.width
        self._renderer = open_pinhole(scene, camera)
        if not hasattr(self._renderer, "render"):
            raise SynthError(f"A renderer must have a method render(t_s), which {type(self._renderer).__name__} lacks.")

    def render(self, t_s: np.ndarray) -> Buffer:
        frames = _checked_radiance(self._renderer.render(t_s), (len(t_s), *self._size))
        if self._map is not None:
            frames = np.stack([cv2.remap(frame, self._map, None, cv2.INTER_LINEAR) for frame in frames])
        return np.ascontiguousarray(frames)

    def close(self) -> None:
        if hasattr(self._renderer, "close"):
            self._renderer.close()


def check_renderer(name: str) -> None:
    """Raise, naming what to install, if this renderer cannot run."""
    if name == "pyrender":
        from synth_renderers.pyrender_renderer import import_pyrender

        import_pyrender()
    if name == "blender":
        from synth_renderers.blender import blender_python

        blender_python()


def open_renderer(
    kind: str | Callable[..., Any],
    scene: Scene,
    camera: Camera,
    samples: int = 16,
    tolerance: float = 0.0,
) -> Renderer:
    """Open one of our renderers by name, or a user's own. `samples` are Cycles', `tolerance` the native's."""
    if kind == "pyrender":
        from synth_renderers.pyrender_renderer import PyrenderRenderer

        kind = PyrenderRenderer
    if kind == "blender":
        from synth_renderers.blender import BlenderRenderer

        kind = functools.partial(BlenderRenderer, samples=samples)
    return _PinholeRenderer(kind, scene, camera) if callable(kind) else NativeRenderer(scene, camera, tolerance)


class Footage(NamedTuple):
    """Some high-rate frames."""

    t_us: np.ndarray
    radiance: Buffer  # (N, H, W) float32
    tiles: Buffer  # the mask of the tiles that were drawn, or None if all were


def film(renderer: Renderer, moments: Moments, frames_at_once: int) -> Iterator[Footage]:
    """All of the moments, a block at a time. Where the renderer can, each tile takes its own steps."""
    if not (isinstance(renderer, NativeRenderer) and renderer.tolerance):
        for first in range(0, len(moments.t_us), frames_at_once):
            t_us = moments.t_us[first : first + frames_at_once]
            yield Footage(t_us, renderer.render(t_us / 1e6), None)
        return
    for number, block in enumerate(blocks_of(moments, frames_at_once)):
        radiance, tiles = renderer.render_in_steps(block)
        new = slice(1 if number else 0, None)  # Blocks share a frame.
        yield Footage(block.t_us[new], radiance[new], tiles[new])
