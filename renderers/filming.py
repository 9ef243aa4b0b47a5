"""Filming a scene with any renderer: which moments to render, the lens, and the exposure."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from motions.body import Poses
from renderers.cameras import Views
from renderers.kernels import cpu
from renderers.kernels.optics import Warp
from renderers.native import NativeRenderer
from renderers.scene import Scene, box_rectangles
from renderers.stage import lens_of, run_kernels
from synth_core.backend import Backend, Buffer

_SLOWEST_RATE_HZ = 120.0
_FASTEST_RATE_HZ = 50_000.0
_FRAMES_PER_FLICKER = 16
_PROBE_RATE_HZ = 120.0
_MOST_EXPOSURE_STEPS = 32


class Renderer(Protocol):
    def render(self, poses: Poses, views: Views, gains: np.ndarray) -> Buffer:
        """Linear radiance (N, H, W) float32, through a pinhole, each frame multiplied by its gain."""

    def close(self) -> None: ...


def check_renderer(name: str) -> None:
    """Raises, naming what to install, if this renderer cannot run."""
    if name == "pyrender":
        from renderers.pyrender_renderer import import_pyrender

        import_pyrender()
    if name == "blender":
        from renderers.blender import blender_python

        blender_python()


def open_renderer(name: str, scene: Scene, backend: Backend, samples: int) -> Renderer:
    if name == "pyrender":
        from renderers.pyrender_renderer import PyrenderRenderer

        return PyrenderRenderer(scene)
    if name == "blender":
        from renderers.blender import BlenderRenderer

        return BlenderRenderer(scene, samples)
    return NativeRenderer(scene, backend)


def film(scene: Scene, renderer: Renderer, backend: Backend, t_s: np.ndarray) -> Buffer:
    """Radiance (N, H, W) at these moments, through the camera's lens."""
    camera = scene.camera
    views = camera.pinhole().views(t_s)
    frames = renderer.render(scene.performance.poses(t_s), views, scene.looks.lighting.gain(t_s))
    frames = backend.put(frames)
    if camera.bend == 0:
        return frames
    lens = lens_of(replace(views, width=camera.width, height=camera.height, bend=camera.bend))
    job = Warp(lens, frames, backend.empty((len(t_s), camera.height, camera.width), np.float32))
    run_kernels(backend, job, cpu.warp, warp=len(t_s) * camera.height * camera.width)
    return job.frames


def exposure_times(scene: Scene, t_s: float, exposure_s: float) -> np.ndarray:
    """Moments whose mean is an exposure centred on `t_s`."""
    rate_hz = needed_rate_hz(scene, t_s - exposure_s / 2, t_s + exposure_s / 2, step_px=1.0)
    steps = min(_MOST_EXPOSURE_STEPS, max(2, math.ceil(rate_hz * exposure_s)))
    return t_s + exposure_s * ((np.arange(steps) + 0.5) / steps - 0.5)


def _room_points(scene: Scene, views: Views) -> np.ndarray:
    """Where a grid of rays meets the room in the first and last view, and points all over the props."""
    grid = np.linspace(0, 1, 5)
    pixels = np.stack(np.broadcast_arrays(grid * (views.width - 1), grid[:, None] * (views.height - 1), 1.0), -1)
    rays = pixels.reshape(-1, 3) @ np.linalg.inv(views.projections[[0, -1], :, :3]).swapaxes(1, 2)
    origins, centre, half = views.positions[[0, -1], None], scene.boxes[0, :3], scene.boxes[0, 3:6]
    with np.errstate(divide="ignore"):
        distance = np.abs((centre + np.copysign(half, rays) - origins) / rays).min(2, keepdims=True)
    on_faces = np.stack(np.broadcast_arrays(1.0, grid, grid[:, None]), -1).reshape(-1, 3)
    on_props = on_faces @ box_rectangles(scene.boxes)[6:]
    return np.vstack([(origins + distance * rays).reshape(-1, 3), on_props.reshape(-1, 3)])


def needed_rate_hz(scene: Scene, start_s: float, end_s: float, step_px: float) -> float:
    """The frame rate at which nothing in view moves more than `step_px` a frame, and flicker is resolved."""
    t_s = np.linspace(start_s, end_s, 1 + max(2, math.ceil((end_s - start_s) * _PROBE_RATE_HZ)))
    camera, poses, body = scene.camera, scene.performance.poses(t_s), scene.performance.body
    views = camera.pinhole().views(t_s)
    probes = slice(None, None, max(1, len(body.vertices) // 300))
    parts = body.model.parts[probes]
    skin = np.einsum("npab,pb->nap", poses.rotations[:, parts], body.vertices[probes] - body.joints[parts])
    skin += poses.joints[:, parts].swapaxes(1, 2)
    turns, shifts = np.split(views.projections, [3], axis=2)
    x, y, z = (np.dstack([turns @ skin, turns @ _room_points(scene, views).T]) + shifts).swapaxes(0, 1)
    seen = (x > -z) & (x < views.width * z) & (y > -z) & (y < views.height * z)
    z = np.where(seen, z, 1)
    steps_px = np.hypot(np.diff(x / z, axis=0), np.diff(y / z, axis=0))[seen[1:] & seen[:-1]]
    steps_px *= 1 + 3 * max(camera.corner_stretch, 0)  # the most that the lens magnifies
    lighting = scene.looks.lighting
    flicker_hz = _FRAMES_PER_FLICKER * lighting.flicker_hz * (lighting.flicker_depth > 0)
    moving_hz = steps_px.max(initial=0) / (t_s[1] - t_s[0]) / step_px
    return min(max(moving_hz, flicker_hz, _SLOWEST_RATE_HZ), _FASTEST_RATE_HZ)


def frame_times_us(scene: Scene, label_t_us: np.ndarray, rate_hz: float | None, step_px: float) -> np.ndarray:
    """The high-rate moments: each interval between two labels, evenly divided."""
    times = [label_t_us[:1]]
    for start_us, end_us in zip(label_t_us, label_t_us[1:]):
        rate = rate_hz or needed_rate_hz(scene, start_us / 1e6, end_us / 1e6, step_px)
        steps = max(1, math.ceil(rate * (end_us - start_us - 1) / 1e6))  # Label times are rounded to 1 us.
        times.append(np.round(np.linspace(start_us, end_us, steps + 1)[1:]).astype(np.int64))
    return np.concatenate(times)
