"""Drawing a camera. Every swing is bounded, so the person stays in view at any speed."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from synth.config import CameraConfig, ClipConfig
from synth_core.draws import Draws
from synth_core.joints import JOINT
from synth_core.settings import bounds
from synth_motions.retarget import Performance
from synth_renderers.cameras import Camera, CameraPath, Rig, Wave

# The camera's own motion at speed 1.
_CIRCLING_DEG_S = {"orbit": (25.0, 35.0), "follow": (5.0, 15.0), "waist": (10.0, 45.0)}
_PAN_DEG_S = (12.0, 24.0)
_DOLLY_M_S = (0.6, 1.2)
_ZOOM_PER_S = (0.25, 0.45)
_ZOOM_RANGE = 1.5
_SHAKE_HZ = (0.4, 6.0)
_SHAKE_RAD = math.radians(1.4)  # the most on each axis
_SHAKE_M = 0.03

_CLEARANCE_M = 0.35
_FOLLOW_SMOOTHING_S = 0.4
# How far the flesh reaches past each joint.
_FLESH_M = np.array([{"head": 0.2, "neck": 0.15}.get(name, 0.14 if "_" in name else 0.22) for name in JOINT])


@dataclass(frozen=True)
class Action:
    """The space that a person takes up during a clip."""

    t_s: np.ndarray
    joints: np.ndarray  # (N, 24, 3)

    def radius_m(self, centres: np.ndarray) -> float:
        return float((np.linalg.norm(self.joints - centres[:, None], axis=2) + _FLESH_M).max())


def trace_action(performance: Performance, clip_s: float) -> Action:
    t_s = np.linspace(0, clip_s, 3 + math.ceil(20 * clip_s))
    return Action(t_s, performance.poses(t_s).joints)


def _target(path: str, action: Action, performance: Performance) -> Callable[[np.ndarray], np.ndarray]:
    if path == "waist":
        return performance.pelvis
    centre = (action.joints.min((0, 1)) + action.joints.max((0, 1))) / 2
    if path != "follow":
        return lambda t_s: np.tile(centre, (len(t_s), 1))
    sigma = _FOLLOW_SMOOTHING_S / action.t_s[1]
    margin = math.ceil(4 * min(sigma, 100))
    track = np.pad(action.joints[:, 0], ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    track = gaussian_filter1d(track, min(sigma, 100), axis=0)[margin:-margin]
    track[:, 1] = centre[1]
    return CubicSpline(action.t_s, track)


def _swing(draws: Draws, name: str, size: float, peak_speed: float) -> tuple[float, float, float]:
    """Starts near the middle, where it is fastest, in either direction."""
    phase = draws.uniform(f"{name}_phase", (-1.0, 0.2)) + draws.choice(f"{name}_turn", (0.0, math.pi))
    return size, peak_speed / max(size, 1e-6), phase


def _shaken(wave: Wave, rng: np.random.Generator, size: float) -> Wave:
    if size == 0:
        return wave
    hertz = _SHAKE_HZ[0] * (_SHAKE_HZ[1] / _SHAKE_HZ[0]) ** ((np.arange(6) + rng.random(6)) / 6)
    sizes = size / hertz / (1 / hertz).sum()
    return wave.plus(*zip(sizes, 2 * np.pi * hertz, rng.uniform(0, 2 * np.pi, 6)))


def draw_camera(
    config: CameraConfig,
    clip: ClipConfig,
    draws: Draws,
    performance: Performance,
    action: Action,
    recorded: CameraPath | None,
) -> Camera:
    name = draws.note("path", "file") if recorded else draws.choice("path", config.path)
    focal_px = max(clip.width, clip.height) / 2 / math.tan(math.radians(draws.uniform("fov_deg", config.fov_deg)) / 2)
    bend = draws.uniform("distortion", config.distortion) / ((clip.width**2 + clip.height**2) / 4)
    shake = draws.note("shake", max(draws.uniform("shake", config.shake), float(name == "handheld")))
    log_focal, pan, tilt, roll = Wave(math.log(focal_px)), Wave(), Wave(), Wave()
    if name == "zoom":
        swing = _swing(draws, "zoom", math.log(_ZOOM_RANGE) / 2, draws.uniform("zoom_per_s", _ZOOM_PER_S))
        log_focal, focal_px = log_focal.plus(swing), focal_px * math.sqrt(_ZOOM_RANGE)

    path = recorded
    if path is None:
        half_view_px = min(clip.width - 2 * clip.blank_columns, clip.height) / 2 - 1
        half_view = math.atan(half_view_px / (1 + max(bend, 0) * half_view_px**2) / focal_px)
        half_view = max(half_view - math.sqrt(2) * _SHAKE_RAD * shake, half_view / 4)
        target = _target(name, action, performance)
        radius_m = action.radius_m(target(action.t_s)) + math.sqrt(3) * _SHAKE_M * shake
        fill = draws.uniform("fill", config.fill) * (0.75 if name == "pan" else 1)
        distance_m = draws.note("distance_m", max(radius_m / math.sin(half_view * fill), radius_m + _CLEARANCE_M))
        spare = half_view - math.asin(radius_m / distance_m)
        path = _draw_rig(name, config, draws, target, distance_m)
        roll = Wave(math.radians(draws.uniform("roll_deg", config.roll_deg)))
        if name == "waist":
            roll = roll.plus(_swing(draws, "roll", math.radians(np.ptp(bounds(config.roll_deg))) / 2, 0.15))
        else:
            tilt = Wave(spare * draws.uniform("aim_up", (-0.35, 0.35)))
            pan = Wave(spare * draws.uniform("aim_right", (-0.9, 0.9)))
        if name == "pan":
            pan = Wave().plus(_swing(draws, "pan", 0.9 * spare, math.radians(draws.uniform("pan_deg_s", _PAN_DEG_S))))

    rng = draws.generator("shake")
    pan, tilt, roll = (_shaken(wave, rng, _SHAKE_RAD * shake) for wave in (pan, tilt, roll))
    x, y, z = (_shaken(Wave(), rng, _SHAKE_M * shake) for _ in range(3))
    speed = draws.uniform("speed", config.speed)
    return Camera(clip.width, clip.height, path, speed, log_focal, (pan, tilt, roll), (x, y, z), bend)


def _draw_rig(
    name: str, config: CameraConfig, draws: Draws, target: Callable[[np.ndarray], np.ndarray], nearest_m: float
) -> Rig:
    circling_deg_s = draws.uniform("circling_deg_s", _CIRCLING_DEG_S.get(name, 0.0)) * draws.choice(
        "direction", (-1, 1)
    )
    azimuth = Wave(math.radians(draws.uniform("azimuth_deg", (0.0, 360.0))), math.radians(circling_deg_s))
    distance, height = Wave(nearest_m), Wave(draws.uniform("height_m", config.height_m))
    if name in ("dolly", "waist"):
        travel_m = nearest_m * (0.25 if name == "dolly" else 0.1)
        speed_m_s = draws.uniform("dolly_m_s", _DOLLY_M_S) * (1 if name == "dolly" else 0.4)
        distance = Wave(nearest_m + travel_m).plus(_swing(draws, "dolly", travel_m, speed_m_s))
    if name == "waist":
        low_m, high_m = bounds(config.height_m)
        room_m = min(height.start - low_m, high_m - height.start)
        height = height.plus(_swing(draws, "rise", room_m, min(0.5, room_m)))
    return Rig(target, azimuth, distance, height)
