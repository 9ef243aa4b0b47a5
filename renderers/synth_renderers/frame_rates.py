"""Which moments to render, so that nothing moves far between two."""

import itertools
import math

import numpy as np

from synth_core.projection import pixel_grid
from synth_motions.skinning import skin_points
from synth_renderers.boxes import box_rectangles
from synth_renderers.cameras import Camera, Views
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.scene import Scene

_SLOWEST_RATE_HZ = 120.0
_FASTEST_RATE_HZ = 50_000.0
_FRAMES_PER_FLICKER = 16
_PROBE_RATE_HZ = 120.0
_PROBED_AT_ONCE_US = 1_100_000  # By time and not by intervals, as memory grows with the probes.
_MOST_INTERVALS_AT_ONCE = 16
_GRID_SIDE = 5
_PROP_CELL_M = 0.15
_POINTS_ON_A_PERSON, _POINTS_ON_A_MESH = 300, 60
_MOST_EXPOSURE_STEPS = 32


def _room_points(scene: Scene, views: Views) -> np.ndarray:
    """(N, P, 3): where a grid of each view's rays meets the room."""
    pixels = pixel_grid(_GRID_SIDE, _GRID_SIDE).reshape(-1, 2) * [views.width - 1, views.height - 1] / (_GRID_SIDE - 1)
    rays = (
        views.lens.to_rays(pixels)
        * np.column_stack([1 / views.zoom, 1 / views.zoom, np.ones_like(views.zoom)])[:, None]
    )
    rays = rays @ views.T_camera_world[:, :3, :3]
    origins, half_size_m = views.positions[:, None], np.divide(scene.room.size_m, 2)
    with np.errstate(divide="ignore"):
        reach = np.abs((scene.room.centre_m + np.copysign(half_size_m, rays) - origins) / rays).min(2, keepdims=True)
    return origins + reach * rays


def _prop_points(boxes: np.ndarray) -> np.ndarray:
    """(P, 3): a grid on each face of each prop in a table of boxes, with one point in each small cell of space."""
    grid = pixel_grid(_GRID_SIDE, _GRID_SIDE).reshape(-1, 2) / (_GRID_SIDE - 1)
    points = (np.column_stack([np.ones(len(grid)), grid]) @ box_rectangles(boxes)[6:]).reshape(-1, 3)
    cells = np.floor(points / _PROP_CELL_M).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    return points[np.unique(cells, return_index=True)[1]]


def _moving_points(scene: Scene, t_s: np.ndarray) -> np.ndarray:
    """(N, P, 3): points spread over each person and mesh."""
    groups = [np.zeros((len(t_s), 0, 3))]
    for person in scene.people:
        body, poses = person.body, person.poses(t_s)
        some = slice(None, None, max(1, len(body.vertices) // _POINTS_ON_A_PERSON))
        rigid_weights = np.eye(len(body.joints))[body.model.parts[some]]
        groups.append(skin_points(body.vertices[some], rigid_weights, body.joints, poses.rotations, poses.joints))
    for mesh in scene.meshes:
        points, T_world_mesh = np.asarray(mesh.vertices), mesh.trajectory.matrices(t_s)
        points = points[:: max(1, len(points) // _POINTS_ON_A_MESH)]
        groups.append(points @ T_world_mesh[:, :3, :3].mT + T_world_mesh[:, None, :3, 3])
    return np.concatenate(groups, 1)


def _glow_rates_hz(scene: Scene, views: Views, probes: np.ndarray, step_px: float) -> np.ndarray:
    """For each row of `probes`, the rate that resolves the lamps and screens in view."""
    rates_hz = np.zeros(len(views.zoom))
    for number, box in enumerate(scene.props, 1):
        if box.glow is None:
            continue
        points = views.to_camera(_prop_points(scene.boxes[[0, number]]))
        pan_px_per_s = abs(box.glow.pan_per_s) * max(box.size_m) * views.K[:, :1, 0] / points[..., 2].clip(NEAR_M)
        flicker_hz = _FRAMES_PER_FLICKER * box.glow.flicker_hz if box.glow.flicker_depth > 0 else 0
        needed_hz = np.maximum(pan_px_per_s / step_px, flicker_hz)
        rates_hz = np.maximum(rates_hz, needed_hz.max(1, where=views.in_image(points), initial=0))
    return rates_hz[probes].max(1)


def _longest_steps_px(views: Views, probes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The longest step in view within each row of `probes` (I, M), which index the views.

    The points broadcast to (I, M, P, 3).
    """
    projections = views.projections[probes].astype(np.float32)
    x, y, z = np.moveaxis(projections[..., :3] @ points.mT.astype(np.float32) + projections[..., 3:], 2, 0)
    in_front = z > 1e-3
    z = np.where(in_front, z, 1)
    x, y = x / z, y / z
    if not views.lens.is_pinhole:
        pinhole = views.lens._replace(distortion=np.zeros(5), fisheye=False)
        x, y = np.moveaxis(views.lens.to_pixels(pinhole.to_rays(np.stack([x, y], -1))), -1, 0)
    seen = in_front & (x > -1) & (x < views.width) & (y > -1) & (y < views.height)
    squares = np.diff(x, axis=1) ** 2 + np.diff(y, axis=1) ** 2
    return np.sqrt((squares * (seen[:, 1:] & seen[:, :-1])).max((1, 2), initial=0))


def needed_rates_hz(scene: Scene, camera: Camera, edges_s: np.ndarray, step_px: float) -> np.ndarray:
    """For even intervals, the rates at which nothing in view moves over `step_px` a frame, and flicker is resolved."""
    intervals = len(edges_s) - 1
    steps = max(2, math.ceil((edges_s[1] - edges_s[0] - 1e-6) * _PROBE_RATE_HZ))
    t_s = np.linspace(edges_s[0], edges_s[-1], 1 + intervals * steps)
    probes = steps * np.arange(intervals)[:, None] + np.arange(steps + 1)
    views = camera.views(t_s)
    room = _room_points(scene, views[::steps])
    room_at_both_ends = np.concatenate([room[:-1], room[1:]], 1)[:, None]
    groups = _moving_points(scene, t_s)[probes], room_at_both_ends, _prop_points(scene.boxes)
    steps_px = np.max([_longest_steps_px(views, probes, points) for points in groups], 0)
    flicker_hz = _FRAMES_PER_FLICKER * scene.lighting.flicker_hz if scene.lighting.flicker_depth > 0 else 0
    rates_hz = np.maximum(steps_px / (t_s[1] - t_s[0]) / step_px, _glow_rates_hz(scene, views, probes, step_px))
    return rates_hz.clip(max(flicker_hz, _SLOWEST_RATE_HZ), _FASTEST_RATE_HZ)


def frame_times_us(scene: Scene, camera: Camera, rate_hz: float | None, step_px: float) -> np.ndarray:
    """The high-rate moments: each interval between two labels, evenly divided."""
    at_once = int(np.clip(_PROBED_AT_ONCE_US // scene.t_us[1], 1, _MOST_INTERVALS_AT_ONCE))
    times = [scene.t_us[:1]]
    for first in range(0, len(scene.t_us) - 1, at_once):
        edges_us = scene.t_us[first : first + at_once + 1]
        rates_hz = (
            itertools.repeat(rate_hz) if rate_hz else needed_rates_hz(scene, camera, edges_us / 1e6, step_px).tolist()
        )
        for start_us, end_us, rate in zip(edges_us, edges_us[1:], rates_hz):
            steps = max(1, math.ceil(rate * (end_us - start_us - 1) / 1e6))  # Label times are rounded to 1 us.
            times.append(np.round(np.linspace(start_us, end_us, steps + 1)[1:]).astype(np.int64))
    return np.concatenate(times)


def exposure_times(scene: Scene, camera: Camera, t_s: float) -> np.ndarray:
    """Moments whose mean is the camera's exposure, centred on `t_s`."""
    rate_hz = needed_rates_hz(scene, camera, t_s + camera.exposure_s * np.array([-0.5, 0.5]), step_px=1.0)[0]
    steps = min(_MOST_EXPOSURE_STEPS, max(2, math.ceil(rate_hz * camera.exposure_s)))
    return t_s + camera.exposure_s * ((np.arange(steps) + 0.5) / steps - 0.5)
