"""Bridging the short glitches at which screening cut a trial."""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from synth_core.keyframes import with_steady_signs
from synth_motions.motion import Motion, flip_threshold_deg, segments_of
from synth_motions.rotations import angle_between_deg, same_hemisphere, unit

# A glitch comes back. A flip that lasts, or a cut, leaves the two ends of a bridge further apart than these.
_MOST_NET_ROTATION_DEG = 30.0
_MOST_UNEXPLAINED_DEG = 25.0  # after allowing for the velocity at both ends
_MOST_UNEXPLAINED_LEGS = 0.08

_JUMPY_SHARE_OF_FLIP = 0.25  # A part that moves this share of a flip in one frame is caught up in the glitch.
_JUMPY_HIPS_LEGS = 0.03  # So are hips that stray this far from a smooth path.
_MOST_ENDS_TRIED = 18  # on each side of a glitch, which is every frame at 120 Hz


def _unexplained(ends: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """How far ends[2] is from where the velocities ends[1] - ends[0] and ends[3] - ends[2] lead from ends[1]."""
    mean_velocity = (ends[1] - ends[0] + ends[3] - ends[2]) / 2
    return np.linalg.norm(ends[2] - ends[1] - frames * mean_velocity, axis=-1)


def _find_bridge(
    motion: Motion, is_clean: np.ndarray, is_jumpy: np.ndarray, glitch: int, most_frames: int
) -> tuple[int, int] | None:
    """The first and last frame of the shortest sound bridge over the step from frame `glitch` to the next."""
    reaches = np.unique(np.linspace(0, most_frames - 1, _MOST_ENDS_TRIED).round().astype(int))
    first, last = (ends.ravel() for ends in np.meshgrid(glitch - reaches, glitch + 1 + reaches))
    fits = (first >= 1) & (last < len(is_clean)) & (last - first <= most_frames)
    first, last = first[fits], last[fits]
    has_clean_ends = is_clean[first - 1] & is_clean[last]
    first, last = first[has_clean_ends], last[has_clean_ends]
    if not len(first):
        return None

    ends = np.stack([first - 1, first, last, last + 1])
    frames = (last - first)[:, None]
    quats = same_hemisphere(motion.quats[ends], motion.quats[first])
    affected = np.array([is_jumpy[a:b].any(0) for a, b in zip(first, last)])
    unexplained_deg = np.degrees(2 * _unexplained(quats, frames[..., None]))  # A quaternion holds half the angle.
    is_unsound = is_jumpy[first - 1] | is_jumpy[last] | (unexplained_deg > _MOST_UNEXPLAINED_DEG)
    is_unsound |= angle_between_deg(quats[1], quats[2]) > _MOST_NET_ROTATION_DEG
    hips_continue = _unexplained(motion.hips[ends], frames) <= _MOST_UNEXPLAINED_LEGS
    sound = np.flatnonzero(hips_continue & ~(affected & is_unsound).any(1))
    if not len(sound):
        return None
    shortest = sound[(last - first)[sound].argmin()]
    return int(first[shortest]), int(last[shortest])


def _cubic_between(ends: np.ndarray, frames: int) -> np.ndarray:
    """The frames from ends[1] to ends[2], leaving and arriving at the velocities that ends[0] and ends[3] imply."""
    velocities = [ends[1] - ends[0], ends[3] - ends[2]]
    return CubicHermiteSpline([0, frames], ends[1:3], velocities)(np.arange(frames + 1))


def bridged(motion: Motion, longest_s: float) -> Motion:
    """Join stretches across each glitch of up to `longest_s` after which the motion carries on as it was.

    Only the parts that jumped are interpolated, unless the hips did: then the whole body is.
    """
    most_frames = int(longest_s * motion.fps + 1e-6)
    if len(motion.segments) == 1 or most_frames < 2:
        return motion
    motion = replace(motion, quats=motion.quats.copy(), hips=motion.hips.copy())
    quats, hips = motion.quats, motion.hips
    # Both have a row for each step from one frame to the next.
    is_jumpy = angle_between_deg(quats[:-1], quats[1:]) > _JUMPY_SHARE_OF_FLIP * flip_threshold_deg(motion.fps)
    is_clean = np.zeros(len(is_jumpy), bool)
    for first, last in motion.segments:
        is_clean[first:last] = True

    for glitch in motion.segments[:-1, 1]:
        if is_clean[glitch] or not (bridge := _find_bridge(motion, is_clean, is_jumpy, glitch, most_frames)):
            continue
        first, last = bridge
        ends, span = [first - 1, first, last, last + 1], slice(first, last + 1)
        parts = np.count_nonzero(is_jumpy[first:last], axis=0) > 0
        smooth_hips = _cubic_between(hips[ends], last - first)
        if parts[0] or np.linalg.norm(hips[span] - smooth_hips, axis=1).max() > _JUMPY_HIPS_LEGS:
            hips[span] = smooth_hips
            parts[:] = True
        smooth_quats = unit(_cubic_between(same_hemisphere(quats[ends], quats[first]), last - first))
        quats[span, parts] = smooth_quats[:, parts]
        is_clean[first:last], is_jumpy[first:last] = True, False
    return replace(motion, quats=with_steady_signs(quats), segments=segments_of(is_clean))
