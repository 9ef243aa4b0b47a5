"""From SMPL, SMPL-H or SMPL-X parameters, in any frame, to a motion."""

from dataclasses import replace

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import PARENTS
from synth_motions.frame_rates import is_claimed_rate
from synth_motions.motion import Motion, screened_motion
from synth_motions.posture import body_direction, sampled_frames, straightness
from synth_motions.quaternions import IDENTITY, chain, product, rotate, stack_tracks
from synth_motions.rotations import shortest_arc_quats, unit
from synth_motions.smpl_layouts import Track
from synth_motions.stick_figure import path_on_foot, stick_joints
from synth_motions.up_axis import AXES, find_up_axis

# The subject's own skeleton needs the licence-gated model, so an average one stands in.
_LEG_LENGTH_M = 0.78
_PELVIS_TO_HIPS_M = np.array([0.0, -0.09, 0.0])
_ORIGIN_TO_PELVIS_M = np.array([0.0, -0.23, 0.03])
_USUAL_VIDEO_FPS = 30.0
_STANDING_STRAIGHTNESS = 0.93
_LEAST_STANDING_SHARE = 0.2
_CAMERA_TILT_COSINES = np.cos(np.radians([50, 8]))  # Less could be the person's own lean, and more is not standing.


def _is_found(track: Track) -> np.ndarray:
    """(N,): whether each row holds the person."""
    is_found = np.isfinite(track.quats).all(axis=(1, 2))
    return is_found if track.translations_m is None else is_found & np.isfinite(track.translations_m).all(1)


def _frame_rate(track: Track, known_fps: float) -> tuple[float, list[str]]:
    """The rate of a track's frames, and a warning if it is a guess."""
    if track.fps is not None:
        return known_fps if is_claimed_rate(track.fps) else track.fps, []
    if track.is_amass:  # Motion capture has no usual rate.
        raise SynthError("it states no mocap_framerate; set motion.fps")
    return _USUAL_VIDEO_FPS, [
        f"it states no frame rate, so {_USUAL_VIDEO_FPS:g} is assumed; if that is not the video's, set motion.fps"
    ]


def _world_rotations(quats: np.ndarray, to_y_up: np.ndarray) -> list[np.ndarray]:
    local = list(quats.swapaxes(0, 1))
    local[0] = product(to_y_up, local[0])
    straight_hands = [IDENTITY] * 2
    return chain(local + straight_hands, PARENTS)


def _untilted(joints: np.ndarray, camera_up: np.ndarray) -> np.ndarray:
    """The true vertical in the frame of a camera that looks up or down: the way that the person stands straight."""
    is_standing = straightness(joints) > _STANDING_STRAIGHTNESS
    if is_standing.mean() < _LEAST_STANDING_SHARE:
        return camera_up
    standing_up = unit(body_direction(joints[is_standing]).mean(0))
    return standing_up if _CAMERA_TILT_COSINES[0] < standing_up @ camera_up < _CAMERA_TILT_COSINES[1] else camera_up


def _find_up(quats: np.ndarray, translations_m: np.ndarray | None, is_amass: bool) -> np.ndarray:
    frames = sampled_frames(len(quats))
    joints = stick_joints(stack_tracks(_world_rotations(quats[frames], IDENTITY)))
    is_y_down = body_direction(joints)[:, 1].mean() < 0  # as in a camera's frame
    usual = AXES["z" if is_amass else "-y" if is_y_down else "y"]
    if translations_m is not None:
        pelvis_m = translations_m[frames] + _ORIGIN_TO_PELVIS_M
        joints = joints + (pelvis_m + rotate(quats[frames, 0], _PELVIS_TO_HIPS_M))[:, None] / _LEG_LENGTH_M
    up = find_up_axis(joints, usual, has_floor=translations_m is not None)
    return _untilted(joints, up) if np.array_equal(up, AXES["-y"]) else up


def smpl_to_motion(tracks: list[Track], fps: float | None, up_axis: str | None, known_fps: float) -> Motion:
    """The motion of the person who is seen longest. `fps` overrides any rate, and `known_fps` a stated 120 Hz."""
    track = max(tracks, key=lambda track: _is_found(track).sum())
    found_rows = np.flatnonzero(_is_found(track))
    if len(found_rows) < 2:
        raise SynthError("it has fewer than two frames with one person in them")
    fps, warnings = (fps, []) if fps else _frame_rate(track, known_fps)
    if len(tracks) > 1:
        warnings.append(f"it holds {len(tracks)} people, and only the one who is seen longest is played")

    # A frame without the person repeats the next one that has them, and counts as a dropout.
    found_frames = track.frames[found_rows]
    step = max(1, np.gcd.reduce(np.diff(found_frames)))  # An estimator may take only every few frames.
    frames = np.arange(found_frames[0] % step, found_frames[-1] + 1, step)
    rows = found_rows[np.searchsorted(found_frames, frames)]
    dropouts = track.frames[rows] != frames
    quats = track.quats[rows]
    translations_m = None if track.translations_m is None else track.translations_m[rows]
    if translations_m is not None and track.turns_about_origin:
        translations_m = translations_m + rotate(quats[:, 0], _ORIGIN_TO_PELVIS_M) - _ORIGIN_TO_PELVIS_M

    up_axis = up_axis or track.up_axis
    up = AXES[up_axis] if up_axis else _find_up(quats, translations_m, track.is_amass)
    to_y_up = shortest_arc_quats(up, AXES["y"])
    world = stack_tracks(_world_rotations(quats, to_y_up))
    if translations_m is None:
        hips = path_on_foot(world)
    else:
        hips = (rotate(to_y_up, translations_m) + rotate(world[:, 0], _PELVIS_TO_HIPS_M)) / _LEG_LENGTH_M
        hips[:, 1] += _ORIGIN_TO_PELVIS_M[1] * up[1] / _LEG_LENGTH_M
    return replace(screened_motion(fps / step, world, hips, dropouts, from_smpl=True), warnings=tuple(warnings))
