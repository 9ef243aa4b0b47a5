"""Where a trial's floor is, and when the person stands or hangs on something else. Lengths are in leg lengths."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from synth_core.joints import JOINT
from synth_motions.motion import FLOOR_AXES, Motion, segments_of
from synth_motions.rotations import quat_to_matrix
from synth_motions.stick_figure import WRIST_POINTS, stick_points
from synth_motions.travel import USUAL_LEG_LENGTH_M

_SAMPLE_HZ = 30
GRAVITY_LEGS_S2 = 9.81 / USUAL_LEG_LENGTH_M
_HIPS_TO_SEAT = 0.11
_WRIST_TO_KNUCKLES = 0.13

_FIRST_GUESS_PERCENTILE = 10
_FIT_TOLERANCES = (0.08, 0.05, 0.03, 0.02, 0.02)  # In each round, heights much further off the plane hardly count.
_LEVEL_PRIOR = 0.2  # A path that is shorter than about this says little of the floor's tilt.
_STEEPEST_TILT = 0.04  # Capture volumes tilt by up to 3 in 100. Anything steeper is a ramp or stairs.

_FURNITURE_HEIGHT = 0.1
_CLEAR_HEIGHT = 0.05
_SHORTEST_STAY_S = 0.2
_MOUNTING_S = 0.3  # For this long before and after, one foot is on the furniture.
_FALL_SMOOTHING_S = 0.04
_LEAST_FALL_G = 0.35


def _sampled_frames(motion: Motion, first: int, last: int) -> np.ndarray:
    return np.arange(first, last + 1, max(1, round(motion.fps / _SAMPLE_HZ)))


def _lowest_and_mean_heights(motion: Motion, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heights (N,) of the stick figure's lowest point, and of its middle, which is near its centre of mass."""
    points = stick_points(motion.quats[frames])[..., 1]
    wrists = points[:, WRIST_POINTS]
    forearm_slopes = quat_to_matrix(motion.quats[frames][:, [JOINT["left_elbow"], JOINT["right_elbow"]]])[..., 1, 0]
    knuckles = wrists + _WRIST_TO_KNUCKLES * forearm_slopes * [1, -1]
    lowest = np.minimum(points.min(1), knuckles.min(1)).clip(max=-_HIPS_TO_SEAT)
    return motion.hips[frames, 1] + lowest, motion.hips[frames, 1] + points.mean(1) / 2


def lowest_heights(motion: Motion, frames: np.ndarray) -> np.ndarray:
    """The height (N,) of the stick figure's lowest point in these frames."""
    return _lowest_and_mean_heights(motion, frames)[0]


def levelled(motion: Motion) -> Motion:
    """The motion with its floor level, at a height of 0.

    The floor is the plane that the lowest point mostly stays on. One plane serves the whole trial, so jumps stay.
    """
    frames = np.concatenate([_sampled_frames(motion, first, last) for first, last in motion.segments])
    lowest = lowest_heights(motion, frames)
    places = motion.hips[:, FLOOR_AXES].astype(float)
    sampled = places[frames]
    floor = np.full(len(places), np.percentile(lowest, _FIRST_GUESS_PERCENTILE, method="nearest"))
    for tolerance in _FIT_TOLERANCES:
        weights = 1 / (1 + ((lowest - floor[frames]) / tolerance) ** 2) ** 2
        weights /= weights.sum()
        mean_place, mean_height = weights @ sampled, weights @ lowest
        weighted_offsets = (sampled - mean_place).T * weights
        spread = weighted_offsets @ (sampled - mean_place) + _LEVEL_PRIOR**2 * np.eye(2)
        tilt = np.linalg.solve(spread, weighted_offsets @ (lowest - mean_height))
        tilt *= _STEEPEST_TILT / max(float(np.linalg.norm(tilt)), _STEEPEST_TILT)
        floor = mean_height + (places - mean_place) @ tilt
    hips = motion.hips.copy()
    hips[:, 1] -= floor
    return replace(motion, hips=hips)


def downward_acceleration(heights: np.ndarray, fps: float) -> np.ndarray:
    """(N,): minus the second derivative of heights (N,), smoothed enough to be of use on motion capture."""
    if len(heights) < 3:
        return np.zeros(len(heights))
    acceleration = np.pad(np.diff(heights, 2), 1, "edge") * fps**2
    return -ndimage.gaussian_filter1d(acceleration, _FALL_SMOOTHING_S * fps)


def without_furniture(motion: Motion) -> Motion:
    """A levelled motion, cut wherever the person is off the floor without falling: on stairs, a ladder or a bar."""
    is_kept = np.zeros(len(motion.hips) - 1, bool)  # for each step from one frame to the next
    mounting_frames = round(_MOUNTING_S * motion.fps)
    for first, last in motion.segments:
        is_kept[first:last] = True
    for first, last in motion.segments:
        frames = _sampled_frames(motion, first, last)
        if len(frames) < 2:
            continue
        sample_hz = motion.fps / (frames[1] - frames[0])
        lowest, middle = _lowest_and_mean_heights(motion, frames)
        is_falling = downward_acceleration(middle, sample_hz) > _LEAST_FALL_G * GRAVITY_LEGS_S2
        is_held_up = (lowest > _FURNITURE_HEIGHT) & ~is_falling
        stays = ndimage.binary_opening(is_held_up, np.ones(max(1, round(_SHORTEST_STAY_S * sample_hz))))
        for start, stop in segments_of(lowest > _CLEAR_HEIGHT):
            if stays[start:stop].any():
                is_kept[max(0, frames[start] - mounting_frames) : frames[stop - 1] + mounting_frames] = False
    return replace(motion, segments=segments_of(is_kept))
