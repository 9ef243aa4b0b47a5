"""How far a motion goes along the floor, and keeping it from going too far."""

import cmath
import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from synth_motions.motion import FLOOR_AXES, Motion
from synth_motions.rotations import yawed
from synth_motions.stick_figure import contact_point

USUAL_LEG_LENGTH_M = 0.85  # of the open body's mean adult

_PATH_SAMPLES = 128
_TREND_WINDOW_S = 1.5  # longer than a stride, so that the left and right feet even out
_TRAVEL_SMOOTHING_S = 0.3  # What is slower than this is travel, and what is quicker is the sway of each step.
_FREE_RADIUS_LEGS = 1.0  # Nobody is steered who is this near their goal.
_TURNING_RADIUS_LEGS = 1.5
_FULL_LOCK_RAD = 0.6  # Someone who is headed this far off their goal turns as tightly as they may.
_STEERING_LAG_S = 0.25


def on_floor(points: np.ndarray) -> np.ndarray:
    """Points (..., 3) seen from above, as complex numbers z + ix, so that exp(i yaw) rotates them about +y."""
    return points[..., 2] + 1j * points[..., 0]


def with_floor_path(hips: np.ndarray, path: np.ndarray) -> np.ndarray:
    """The hips (N, 3) at their heights, above a path in the form of `on_floor`."""
    return np.stack([path.imag, hips[:, 1], path.real], axis=1)


def travel_m(motion: Motion, starts_s: np.ndarray, length_s: float) -> tuple[np.ndarray, np.ndarray]:
    """For a stretch from each start, how far a usual adult's hips get from it: at their farthest, and at its end."""
    frames = (starts_s[:, None] + np.linspace(0, length_s, _PATH_SAMPLES)) * motion.fps
    paths = np.interp(frames, np.arange(len(motion.hips)), on_floor(motion.hips))
    distances_m = np.abs(paths - paths[:, :1]) * USUAL_LEG_LENGTH_M
    return distances_m.max(1), distances_m[:, -1]


def _smoothed(track: np.ndarray, fps: float) -> np.ndarray:
    return gaussian_filter1d(track, _TRAVEL_SMOOTHING_S * fps, axis=0)


def in_place(motion: Motion) -> Motion:
    """The motion as on a treadmill. Sway, jumps and turns stay.

    The travel that is removed is that of the feet, so that hips which move over planted feet still do.
    """
    from scipy.signal import savgol_filter  # It takes half a second to import.

    hips = motion.hips.copy()
    for first, last in motion.segments:
        stretch = slice(first, last + 1)
        feet = (hips[stretch] + contact_point(motion.quats[stretch]))[:, FLOOR_AXES]
        # Fitted lines, unlike a blur, keep a steady pace right up to the ends.
        window = 1 + 2 * (min(round(_TREND_WINDOW_S * motion.fps), last - first) // 2)
        trend = savgol_filter(feet, window, min(1, window - 1), axis=0)
        steps = _smoothed(np.diff(trend, axis=0), motion.fps)
        hips[stretch, FLOOR_AXES] -= np.cumsum(np.vstack([trend[:1], steps]), axis=0)
    return replace(motion, hips=hips)


def steered(motion: Motion, goal: complex) -> Motion:
    """Bend a motion's path towards a goal on the floor, and then around it. The body turns with the path."""
    path = on_floor(motion.hips.astype(float))
    steps = np.diff(path)
    position, yaw, yaw_step = complex(path[0]), 0.0, 0.0
    positions, yaws = [position], [yaw]
    easing = 1 - math.exp(-1 / (_STEERING_LAG_S * motion.fps))
    for step, mean_step in zip(steps.tolist(), _smoothed(steps, motion.fps).tolist()):
        to_goal = goal - position
        off_course_rad = cmath.phase(to_goal * (mean_step * cmath.rect(1, yaw)).conjugate())
        lock = max(-1.0, min(1.0, off_course_rad / _FULL_LOCK_RAD))
        urgency = max(0.0, min(1.0, abs(to_goal) / _FREE_RADIUS_LEGS - 1))
        # The turn is in proportion to the distance covered, so nobody who stands still is spun round.
        yaw_step += easing * (urgency * lock * abs(mean_step) / _TURNING_RADIUS_LEGS - yaw_step)
        yaw += yaw_step
        position += step * cmath.rect(1, yaw)
        positions.append(position)
        yaws.append(yaw)
    hips = with_floor_path(motion.hips, np.array(positions))
    quats = yawed(motion.quats, np.array(yaws)[:, None])
    return replace(motion, quats=quats.astype(np.float32), hips=hips.astype(np.float32))
