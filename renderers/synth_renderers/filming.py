"""Filming a scene with any renderer: which moments to render, the lens, and the exposure."""

import itertools
import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from synth_core.backend import Backend, Buffer
from synth_motions.body import Poses
from synth_motions.skinning import skin_points
from synth_renderers.cameras import Views
from synth_renderers.kernels import cpu
from synth_renderers.kernels.optics import Warp
from synth_renderers.native import NativeRenderer
from synth_renderers.scene import Scene, box_rectangles
from synth_renderers.stage import lens_of, run_kernels

_SLOWEST_RATE_HZ = 120.0
_FASTEST_RATE_HZ = 50_000.0
_FRAMES_PER_FLICKER = 16
_PROBE_RATE_HZ = 120.0
_PROBED_AT_ONCE_US = 1_100_000  # By time and not by intervals, as memory grows with the probes.
_GRID = np.linspace(0, 1, 5)
_MOST_EXPOSURE_STEPS = 32


class Renderer(Protocol):
    def render(self, poses: Poses, views: Views, gains: np.ndarray) -> Buffer:
        """Linear radiance (N, H, W) float32, through a pinhole, each frame multiplied by its gain."""

    def close(self) -> None: ...


def check_renderer(name: str) -> None:
    """Raises, naming what to install, if this renderer cannot run."""
    if name == "pyrender":
        from synth_renderers.pyrender_renderer import import_pyrender

        import_pyrender()
    if name == "blender":
        from synth_renderers.blender import blender_python

        blender_python()


def open_renderer(name: str, scene: Scene, backend: Backend, samples: int) -> Renderer:
    if name == "pyrender":
        from synth_renderers.pyrender_renderer import PyrenderRenderer

        return PyrenderRenderer(scene)
    if name == "blender":
        from synth_renderers.blender import BlenderRenderer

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
    rate_hz = needed_rates_hz(scene, t_s + exposure_s * np.array([-0.5, 0.5]), step_px=1.0)[0]
    steps = min(_MOST_EXPOSURE_STEPS, max(2, math.ceil(rate_hz * exposure_s)))
    return t_s + exposure_s * ((np.arange(steps) + 0.5) / steps - 0.5)


def _room_points(scene: Scene, views: Views) -> np.ndarray:
    """(N, 3, P): where a grid of rays meets the room."""
    pixels = np.stack(np.broadcast_arrays(_GRID * (views.width - 1), _GRID[:, None] * (views.height - 1), 1.0), -1)
    rays = pixels.reshape(-1, 3) @ np.linalg.inv(views.projections[..., :3]).swapaxes(1, 2)
    origins, centre, half = views.positions[:, None], scene.boxes[0, :3], scene.boxes[0, 3:6]
    with np.errstate(divide="ignore"):
        distance = np.abs((centre + np.copysign(half, rays) - origins) / rays).min(2, keepdims=True)
    return (origins + distance * rays).swapaxes(1, 2)


def _longest_steps_px(views: Views, probes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Within each row of `probes` (I, M), which index the views, for points that broadcast to (I, M, 3, P)."""
    turns, shifts = np.split(views.projections[probes].astype(np.float32), [3], axis=3)
    x, y, z = np.moveaxis(turns @ points.astype(np.float32) + shifts, 2, 0)
    seen = (x > -z) & (x < views.width * z) & (y > -z) & (y < views.height * z)
    z = np.where(seen, z, 1)
    squares = np.diff(x / z, axis=1) ** 2 + np.diff(y / z, axis=1) ** 2
    return np.sqrt((squares * (seen[:, 1:] & seen[:, :-1])).max((1, 2), initial=0))


def needed_rates_hz(scene: Scene, edges_s: np.ndarray, step_px: float) -> np.ndarray:
    """For even intervals, the rates at which nothing in view moves over `step_px` a frame, and flicker is resolved."""
    intervals, steps = len(edges_s) - 1, max(2, math.ceil((edges_s[1] - edges_s[0] - 1e-6) * _PROBE_RATE_HZ))
    t_s = np.linspace(edges_s[0], edges_s[-1], 1 + intervals * steps)
    probes = steps * np.arange(intervals)[:, None] + np.arange(steps + 1)
    camera, poses, body = scene.camera, scene.performance.poses(t_s), scene.performance.body
    views = camera.pinhole().views(t_s)
    vertices = slice(None, None, max(1, len(body.vertices) // 300))
    rigid_weights = np.eye(len(body.joints))[body.model.parts[vertices]]
    skin = skin_points(body.vertices[vertices], rigid_weights, body.joints, poses.rotations, poses.joints).mT
    room = _room_points(scene, views[::steps])
    on_faces = np.stack(np.broadcast_arrays(1.0, _GRID, _GRID[:, None]), -1).reshape(-1, 3)
    props = (on_faces @ box_rectangles(scene.boxes)[6:]).reshape(-1, 3).T
    groups = skin[probes], np.dstack([room[:-1], room[1:]])[:, None], props
    steps_px = np.max([_longest_steps_px(views, probes, points) for points in groups], 0)
    steps_px *= 1 + 3 * max(camera.corner_stretch, 0)  # the most that the lens magnifies
    lighting = scene.looks.lighting
    flicker_hz = _FRAMES_PER_FLICKER * lighting.flicker_hz * (lighting.flicker_depth > 0)
    return (steps_px / (t_s[1] - t_s[0]) / step_px).clip(max(flicker_hz, _SLOWEST_RATE_HZ), _FASTEST_RATE_HZ)


def frame_times_us(scene: Scene, label_t_us: np.ndarray, rate_hz: float | None, step_px: float) -> np.ndarray:
    """The high-rate moments: each interval between two labels, evenly divided."""
    times, at_once = [label_t_us[:1]], min(16, max(1, _PROBED_AT_ONCE_US // int(label_t_us[1] - label_t_us[0])))
    for first in range(0, len(label_t_us) - 1, at_once):
        edges_us = label_t_us[first : first + at_once + 1]
        rates_hz = itertools.repeat(rate_hz) if rate_hz else needed_rates_hz(scene, edges_us / 1e6, step_px).tolist()
        for start_us, end_us, rate in zip(edges_us, edges_us[1:], rates_hz):
            steps = max(1, math.ceil(rate * (end_us - start_us - 1) / 1e6))  # Label times are rounded to 1 us.
            times.append(np.round(np.linspace(start_us, end_us, steps + 1)[1:]).astype(np.int64))
    return np.concatenate(times)
