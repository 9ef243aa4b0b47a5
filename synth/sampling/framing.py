"""Drawing the first camera's move. Every swing is bounded, so that the framing holds at any speed."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from synth.camera_config import TRACKING_PATHS, CameraConfig
from synth.sampling.action import Action
from synth.sampling.moves import Move, StandOff, Swing, Wave
from synth_core.draws import Draws
from synth_core.settings import bounds
from synth_renderers.cameras import Views
from synth_renderers.scene import Person
from synth_renderers.trajectory import inverted

Target = Callable[[np.ndarray], np.ndarray]

ZOOM_RANGE = 1.5
# The camera's own motion at speed 1.
_CIRCLING_DEG_S = {"orbit": (25.0, 35.0), "follow": (5.0, 15.0), "waist": (10.0, 45.0)}
_PAN_DEG_S = (12.0, 24.0)
_DOLLY_M_S = (0.6, 1.2)
_ZOOM_PER_S = (0.25, 0.45)
_ROLL_RAD_S = 0.15
_SHAKE_HZ, _SHAKE_TONES = (0.4, 6.0), 6
_SHAKE_RAD = math.radians(1.4)  # the most on each axis
_SHAKE_M = 0.03

_CLEARANCE_M = 0.35
_FOLLOW_SMOOTHING_S = 0.4
_FILL_WHILE_PANNING = 0.75  # It leaves room to pan in.
_HALF_A_PERSON_M = 0.85
_CLOSE_UP_FILL = 1.5  # From here on the framing goes by a person's size alone, and not by how far they travel.
_SIDE_ON_DEG = (-20.0, 20.0)
_FRONT_DEG = (-45.0, 45.0)


def path_names(config: CameraConfig, framing: str = "inside") -> list[str]:
    """The config's paths that suit its lens and this framing."""
    unsuited = [*(["zoom"] if config.intrinsics else []), *(TRACKING_PATHS if framing != "inside" else [])]
    return [name for name in config.path if name not in unsuited]


def _close_up_distance_m(half_view_rad: float, fill: float) -> float:
    """From how far a standing person is `fill` times the view."""
    return _HALF_A_PERSON_M / fill / math.tan(half_view_rad)


def _target(path: str, action: Action, person: Person, raised_m: float) -> Target:
    """What the camera looks at."""
    if path == "waist":
        return person.animation.positions_at
    centre = (action.joints.min((0, 1)) + action.joints.max((0, 1))) / 2 + [0, raised_m, 0]
    if path != "follow":
        return lambda t_s: np.tile(centre, (len(t_s), 1))
    sigma = min(_FOLLOW_SMOOTHING_S / action.t_s[1], 100)
    margin = math.ceil(4 * sigma)
    track = np.pad(action.pelvis, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    track = gaussian_filter1d(track, sigma, axis=0)[margin:-margin]
    track[:, 1] = centre[1]
    return CubicSpline(action.t_s, track)


def _swing(draws: Draws, name: str, size: float, peak_speed: float) -> Swing:
    """It starts near the middle, where it is fastest, in either direction."""
    phase = draws.uniform(f"{name}_phase", (-1.0, 0.2)) + draws.choice(f"{name}_turn", (0.0, math.pi))
    return Swing(size, peak_speed / max(size, 1e-6), phase)


def _shaken_wave(wave: Wave, rng: np.random.Generator, size: float) -> Wave:
    """Tones from each part of the band, each as fast as the others, whose sizes sum to `size`."""
    lowest_hz, highest_hz = _SHAKE_HZ
    places = (np.arange(_SHAKE_TONES) + rng.random(_SHAKE_TONES)) / _SHAKE_TONES
    tones_hz = lowest_hz * (highest_hz / lowest_hz) ** places
    sizes = size / tones_hz / (1 / tones_hz).sum()
    return wave.plus(*map(Swing, sizes, 2 * np.pi * tones_hz, rng.uniform(0, 2 * np.pi, _SHAKE_TONES)))


def shaken(move: Move, draws: Draws, shake: float) -> Move:
    """The same move in a hand."""
    if shake == 0:
        return move
    rng = draws.generator("shake")
    angles = move.pan_rad, move.tilt_rad, move.roll_rad
    pan, tilt, roll = (_shaken_wave(wave, rng, _SHAKE_RAD * shake) for wave in angles)
    shifts_m = tuple(_shaken_wave(wave, rng, _SHAKE_M * shake) for wave in move.shifts_m)
    return replace(move, pan_rad=pan, tilt_rad=tilt, roll_rad=roll, shifts_m=shifts_m)


def _draw_azimuth_deg(config: CameraConfig, draws: Draws, action: Action, framing: str) -> float:
    if framing != "inside":
        x, _, z = action.pelvis[-1] - action.pelvis[0]
        from_travel_deg = draws.choice("side", (-90, 90)) + draws.uniform("off_side_deg", _SIDE_ON_DEG)
        return draws.note("azimuth_deg", math.degrees(math.atan2(x, z)) + from_travel_deg)
    if config.angle_deg is not None:
        return draws.note("azimuth_deg", action.facing_deg + draws.uniform("angle_deg", config.angle_deg))
    if draws.chance("from_front", config.front_share):
        return draws.note("azimuth_deg", action.facing_deg + draws.uniform("angle_deg", _FRONT_DEG))
    return draws.uniform("azimuth_deg", (0.0, 360.0))


def _draw_stand_off(
    name: str, config: CameraConfig, draws: Draws, target: Target, azimuth_deg: float, nearest_m: float, height_m: float
) -> StandOff:
    circling_deg_s = draws.uniform("circling_deg_s", _CIRCLING_DEG_S.get(name, 0.0))
    azimuth = Wave(math.radians(azimuth_deg), math.radians(circling_deg_s * draws.choice("direction", (-1, 1))))
    distance, height = Wave(nearest_m), Wave(height_m)
    if name in ("dolly", "waist"):
        travel_m = nearest_m * (0.25 if name == "dolly" else 0.1)
        speed_m_s = draws.uniform("dolly_m_s", _DOLLY_M_S) * (1 if name == "dolly" else 0.4)
        middle_m = nearest_m + travel_m if config.distance_m is None else nearest_m
        distance = Wave(middle_m).plus(_swing(draws, "dolly", travel_m, speed_m_s))
    if name == "waist":
        low_m, high_m = bounds(config.height_m)
        rise_m = min(height_m - low_m, high_m - height_m)
        height = height.plus(_swing(draws, "rise", rise_m, min(0.5, rise_m)))
    return StandOff(target, azimuth, distance, height)


def _distance_m(radius_m: float, half_view_rad: float, fill: float) -> float:
    """From how far a sphere takes up this share of the view. Past 1, it blends into a close-up."""
    whole_m = max(radius_m / math.sin(half_view_rad * min(fill, 1)), radius_m + _CLEARANCE_M)
    if fill <= 1:
        return whole_m
    return float(np.interp(fill, (1, _CLOSE_UP_FILL), (whole_m, _close_up_distance_m(half_view_rad, fill))))


def standing_distance_m(half_view_rad: float, fill: float) -> float:
    """How far the camera is put from a person who stands still."""
    return _distance_m(_HALF_A_PERSON_M, half_view_rad, fill)


def draw_move(
    name: str,
    framing: str,
    config: CameraConfig,
    draws: Draws,
    person: Person,
    action: Action,
    half_view_rad: float,
    shake: float,
    baseline_m: float,
) -> Move:
    """A move along the named path, which leaves room for the shake, and for a rig's other cameras."""
    half_view_rad = max(half_view_rad - math.sqrt(2) * _SHAKE_RAD * shake, half_view_rad / 4)
    fill = draws.uniform("fill", config.fill) if config.distance_m is None else 1.0
    raised_m = 0.0
    if fill > 1:  # Most close-ups show the upper body.
        raised_m = draws.uniform("close_up_height", (-0.3, 1.0)) * _HALF_A_PERSON_M * (1 - 1 / fill)
    elif name == "pan":
        fill *= _FILL_WHILE_PANNING
    target = _target(name, action, person, raised_m)
    radius_m = action.radius_m(target(action.t_s)) + math.sqrt(3) * _SHAKE_M * shake + baseline_m
    distance_m = draws.uniform("distance_m", config.distance_m or _distance_m(radius_m, half_view_rad, fill))
    height_m = draws.uniform("height_m", config.height_m)
    if fill > 1:  # It comes closer along its line of sight, as far as the config's heights allow.
        target_height_m, closeness = target(action.t_s)[0, 1], distance_m / _distance_m(radius_m, half_view_rad, 1)
        height_m = target_height_m + (height_m - target_height_m) * closeness
        height_m = draws.note("height_m", float(np.clip(height_m, *bounds(config.height_m))))
    azimuth_deg = _draw_azimuth_deg(config, draws, action, framing)
    path = _draw_stand_off(name, config, draws, target, azimuth_deg, distance_m, height_m)

    roll = Wave(math.radians(draws.uniform("roll_deg", config.roll_deg)))
    if name == "waist":
        roll_range_rad = math.radians(np.ptp(bounds(config.roll_deg)))
        return Move(path, roll_rad=roll.plus(_swing(draws, "roll", roll_range_rad / 2, _ROLL_RAD_S)))
    spare_rad = max(0.0, half_view_rad - math.asin(min(1, radius_m / distance_m)))
    aim_rad = spare_rad if config.distance_m is None else 0.0  # One that is placed by hand looks at the action.
    tilt = Wave(aim_rad * draws.uniform("aim_up", (-0.35, 0.35)))
    pan = Wave(aim_rad * draws.uniform("aim_right", (-0.9, 0.9)))
    log_zoom = None
    if name == "pan":
        sweep_rad = 0.9 * spare_rad if fill <= 1 and spare_rad else half_view_rad / 4
        pan = Wave().plus(_swing(draws, "pan", sweep_rad, math.radians(draws.uniform("pan_deg_s", _PAN_DEG_S))))
    if name == "zoom":
        log_zoom = Wave().plus(
            _swing(draws, "zoom", math.log(ZOOM_RANGE) / 2, draws.uniform("zoom_per_s", _ZOOM_PER_S))
        )
    return Move(path, pan_rad=pan, tilt_rad=tilt, roll_rad=roll, log_zoom=log_zoom)


def panned_away(move: Move, views: Views, action: Action, framing: str) -> Move:
    """The same move, panned until a person who enters starts just out of view, or one who leaves ends so.

    `views` give the camera's size and lens.
    """
    outside, inside = (0, -1) if framing == "enter" else (-1, 0)
    t_s = action.t_s[[outside, inside]]
    zoom = np.ones(2) if move.log_zoom is None else np.exp(move.log_zoom(t_s * move.speed))
    views = replace(views, zoom=zoom, T_camera_world=inverted(move.poses(t_s)))
    x_outside, x_inside = views.to_pixels(views.to_camera(action.pelvis[[outside, inside], None]))[:, 0, 0]
    step_rad = math.copysign(math.radians(1), x_inside - x_outside)
    for _ in range(180):
        views = replace(views, T_camera_world=inverted(move.poses(t_s)))
        if not views.in_image(views.to_camera(action.hull(outside)))[0].any():
            break
        move = replace(move, pan_rad=replace(move.pan_rad, start=move.pan_rad.start + step_rad))
    return move
