"""Which moments to render, so that nothing moves far between two."""

import math
from typing import NamedTuple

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
# A whole wall moves nearly as fast as its fastest point. With whole steps, a fine texture loses 5% of its events.
_PLACE_STEPS_PER_STEP = 5
_PROBE_RATE_HZ = 120.0
_PROBED_AT_ONCE_US = 1_100_000  # By time and not by intervals, as memory grows with the probes.
_MOST_INTERVALS_AT_ONCE = 16
_GRID_SIDE = 5
_PROP_CELL_M = 0.15
_POINTS_ON_A_PERSON, _POINTS_ON_A_MESH = 300, 60
_MOST_EXPOSURE_STEPS = 32
# Between two anchors, the fastest point takes this many steps at most. With a whole frame midway too, it cannot
# cross a tile unseen.
_STEPS_BETWEEN_ANCHORS = 16
_MOST_FRAMES_BETWEEN_ANCHORS, _MOST_PIXELS_BETWEEN_ANCHORS = 32, 1 << 25  # They are all in memory at once.


class Moments(NamedTuple):
    """The times of a clip's high-rate frames."""

    t_us: np.ndarray
    anchors: np.ndarray  # the numbers of the frames that must be drawn whole, with those at the label times
    motion_rates_hz: np.ndarray  # for each frame, the rate at which the fastest point takes whole steps

    @staticmethod
    def all_whole(t_us: np.ndarray) -> "Moments":
        """Frames at these times, each of which is an anchor."""
        return Moments(t_us, np.arange(len(t_us)), np.zeros(len(t_us)))


class _Rates(NamedTuple):
    for_motion_hz: np.ndarray
    for_all_hz: np.ndarray  # for fine textures and flicker too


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


def _glow_rates_hz(scene: Scene, views: Views, step_px: float) -> tuple[np.ndarray, np.ndarray]:
    """For each view, the rates that resolve the pictures, and the flicker, of the screens and lamps in it."""
    pan_hz, flicker_hz = np.zeros((2, len(views.zoom)))
    for number, box in enumerate(scene.props, 1):
        if box.glow is None:
            continue
        points = views.to_camera(_prop_points(scene.boxes[[0, number]]))
        in_image = views.in_image(points)
        pan_px_per_s = abs(box.glow.pan_per_s) * max(box.size_m) * views.K[:, :1, 0] / points[..., 2].clip(NEAR_M)
        pan_hz = np.maximum(pan_hz, pan_px_per_s.max(1, where=in_image, initial=0) / step_px)
        if box.glow.flicker_depth > 0:
            flicker_hz = np.maximum(flicker_hz, in_image.any(1) * _FRAMES_PER_FLICKER * box.glow.flicker_hz)
    return pan_hz, flicker_hz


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


def _needed_rates_hz(scene: Scene, camera: Camera, edges_s: np.ndarray, step_px: float) -> _Rates:
    """For even intervals, the rates at which nothing in view moves over `step_px` a frame, and flicker is resolved."""
    intervals = len(edges_s) - 1
    steps = max(2, math.ceil((edges_s[1] - edges_s[0] - 1e-6) * _PROBE_RATE_HZ))
    t_s = np.linspace(edges_s[0], edges_s[-1], 1 + intervals * steps)
    probes = steps * np.arange(intervals)[:, None] + np.arange(steps + 1)
    views = camera.views(t_s)
    room = _room_points(scene, views[::steps])
    room_at_both_ends = np.concatenate([room[:-1], room[1:]], 1)[:, None]
    groups = _moving_points(scene, t_s)[probes], room_at_both_ends, _prop_points(scene.boxes)
    cast_hz, *boxes_hz = (_longest_steps_px(views, probes, points) / (t_s[1] - t_s[0]) / step_px for points in groups)
    place_hz = np.max(boxes_hz, 0)
    pan_hz, lamps_hz = (rates_hz[probes].max(1) for rates_hz in _glow_rates_hz(scene, views, step_px))
    motion_hz = np.max([cast_hz, place_hz, pan_hz], 0).clip(_SLOWEST_RATE_HZ, _FASTEST_RATE_HZ)
    mains_hz = _FRAMES_PER_FLICKER * scene.lighting.flicker_hz if scene.lighting.flicker_depth > 0 else 0
    all_hz = np.max([motion_hz, _PLACE_STEPS_PER_STEP * place_hz, lamps_hz], 0)
    return _Rates(motion_hz, all_hz.clip(mains_hz, _FASTEST_RATE_HZ))


def high_rate_moments(scene: Scene, camera: Camera, rate_hz: float | None, step_px: float) -> Moments:
    """Each interval between two labels, evenly divided: at `rate_hz`, or else as finely as it needs."""
    at_once = int(np.clip(_PROBED_AT_ONCE_US // scene.t_us[1], 1, _MOST_INTERVALS_AT_ONCE))
    fitting = _MOST_PIXELS_BETWEEN_ANCHORS // (camera.width * camera.height)
    longest_span = int(np.clip(fitting, 1, _MOST_FRAMES_BETWEEN_ANCHORS))
    times_us, anchors, motion_rates_hz = [scene.t_us[:1]], [np.zeros(1, np.int64)], [np.zeros(1)]
    for first in range(0, len(scene.t_us) - 1, at_once):
        edges_us = scene.t_us[first : first + at_once + 1]
        rates = _needed_rates_hz(scene, camera, edges_us / 1e6, step_px)
        for start_us, end_us, motion_hz, needed_hz in zip(edges_us, edges_us[1:], *rates):
            length_s = (end_us - start_us - 1) / 1e6  # Label times are rounded to 1 us.
            steps = max(1, math.ceil((rate_hz or needed_hz) * length_s))
            spans = min(steps, math.ceil(max(motion_hz * length_s / _STEPS_BETWEEN_ANCHORS, steps / longest_span)))
            times_us.append(np.round(np.linspace(start_us, end_us, steps + 1)[1:]).astype(np.int64))
            anchors.append(anchors[-1][-1] + np.arange(1, spans + 1) * steps // spans)
            motion_rates_hz.append(np.full(steps, motion_hz))
    return Moments(*map(np.concatenate, (times_us, anchors, motion_rates_hz)))


def exposure_times(scene: Scene, camera: Camera, t_s: float) -> np.ndarray:
    """Moments whose mean is the camera's exposure, centred on `t_s`."""
    rate_hz = _needed_rates_hz(scene, camera, t_s + camera.exposure_s * np.array([-0.5, 0.5]), 1.0).for_all_hz[0]
    steps = min(_MOST_EXPOSURE_STEPS, max(2, math.ceil(rate_hz * camera.exposure_s)))
    return t_s + camera.exposure_s * ((np.arange(steps) + 0.5) / steps - 0.5)
