"""Playing a stretch of a motion on one body, at any moment."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline
from scipy.spatial.transform import Rotation

from synth_core.joints import ANKLES, HIPS, JOINT, LIMB_AXES, LIMB_STARTS, leg_length, limb_vectors
from synth_motions.body import Body, BodyModel, Poses, pose_body
from synth_motions.library import Excerpt
from synth_motions.motion import Motion
from synth_motions.rotations import quat_to_matrix, shortest_arc
from synth_motions.skinning import skin_points

_SPLINE_MARGIN_FRAMES = 12
_FLOOR_PROBES = 96
_FLESH_M = 0.03  # How close a joint's centre can come to the floor.
_DEEPEST_SINK_M = 0.02


@dataclass(frozen=True, eq=False)
class Performance:
    """A body in motion. Its hips circle the world's origin, and the floor is y = 0."""

    body: Body
    spline: BSpline  # seconds of the clip to 24 quaternions and the hips
    corrections: np.ndarray  # (24, 3, 3): from the body's rest pose to the motion's T-pose
    heading: np.ndarray  # (3, 3)
    shift_m: np.ndarray  # (3,), before the heading is applied

    def poses(self, t_s: np.ndarray) -> Poses:
        values = self.spline(t_s)
        rotations = self.heading @ quat_to_matrix(values[:, 3:].reshape(len(t_s), -1, 4)) @ self.corrections
        return _stand_on_hips(self.body, rotations, (values[:, :3] + self.shift_m) @ self.heading.T)

    def pelvis(self, t_s: np.ndarray) -> np.ndarray:
        """Joint 0 of `poses`, without the cost of the others."""
        values = self.spline(t_s)
        return _pelvis(self.body, quat_to_matrix(values[:, 3:7]), values[:, :3] + self.shift_m) @ self.heading.T


def _pelvis(body: Body, pelvis_rotations: np.ndarray, hips_m: np.ndarray) -> np.ndarray:
    return hips_m + pelvis_rotations @ (body.joints[0] - body.joints[HIPS].mean(0))


def _stand_on_hips(body: Body, rotations: np.ndarray, hips_m: np.ndarray) -> Poses:
    return pose_body(body, rotations, _pelvis(body, rotations[:, 0], hips_m))


def _corrections(body: Body, motion: Motion) -> np.ndarray:
    corrections = np.tile(np.eye(3), (len(JOINT), 1, 1))
    if not motion.from_smpl:
        corrections[LIMB_STARTS] = shortest_arc(limb_vectors(body.joints), LIMB_AXES).as_matrix()
        for side in ("left", "right"):
            corrections[[JOINT[f"{side}_wrist"], JOINT[f"{side}_hand"]]] = corrections[JOINT[f"{side}_elbow"]]
    return corrections


@functools.lru_cache(maxsize=2)
def _sole_vertices(model: BodyModel) -> np.ndarray:
    """(2, 3): the heel, ball and tip of each foot."""
    soles = []
    for side in ("left", "right"):
        foot = np.flatnonzero(np.isin(model.parts, [JOINT[f"{side}_ankle"], JOINT[f"{side}_foot"]]))
        outwards = np.array([[0, -1, -0.4], [0, -1, 0.1], [0, -1, 1]])
        soles.append(foot[(model.template[foot] @ outwards.T).argmax(0)])
    return np.array(soles)


def _floor_height_m(body: Body, motion: Motion, corrections: np.ndarray) -> float:
    """One height for the whole trial, so that a jump or a climb stays in the air."""
    kept = motion.kept_frames
    frames = kept[np.linspace(0, len(kept) - 1, _FLOOR_PROBES).astype(int)]
    rotations = quat_to_matrix(motion.quats[frames]) @ corrections
    poses = _stand_on_hips(body, rotations, motion.hips[frames] * leg_length(body.joints))
    soles = body.vertices[_sole_vertices(body.model).ravel()]
    on_ankles = np.eye(len(JOINT))[np.repeat(ANKLES, len(soles) // 2)]
    soles_y = skin_points(soles, on_ankles, body.joints, rotations, poses.joints)[..., 1]
    above_feet = np.delete(poses.joints[..., 1], [JOINT["left_foot"], JOINT["right_foot"]], axis=1)
    lowest = np.sort(np.minimum(soles_y.min(1), above_feet.min(1) - _FLESH_M))
    return float(min(lowest[_FLOOR_PROBES // 5], lowest[1] + _DEEPEST_SINK_M))


def retarget(excerpt: Excerpt, body: Body, clip_s: float, heading_deg: float) -> Performance:
    """Limbs point where the source's do, and travel scales with leg length."""
    motion = excerpt.motion
    start_frame = excerpt.start_s * motion.fps
    first, last = motion.segments[np.searchsorted(motion.segments[:, 0], start_frame + 1e-6, "right") - 1]
    end_frame = start_frame + clip_s * excerpt.speed * motion.fps
    frames = np.arange(
        max(first, int(start_frame) - _SPLINE_MARGIN_FRAMES), min(last, int(end_frame) + _SPLINE_MARGIN_FRAMES) + 1
    )
    values = np.hstack([motion.hips[frames] * leg_length(body.joints), motion.quats[frames].reshape(len(frames), -1)])
    # Cubic, since a kink at every mocap frame would beat in the events.
    spline = make_interp_spline((frames - start_frame) / motion.fps, values, k=min(3, len(frames) - 1))
    if excerpt.speed > 0:
        spline = BSpline(spline.t / excerpt.speed, spline.c, spline.k)
    else:
        spline = BSpline([0.0, 1.0], spline([0.0]), 0)
    corrections = _corrections(body, motion)
    path = spline(np.linspace(0, clip_s, 9))[:, :3]
    shift_m = -(path.min(0) + path.max(0)) / 2
    shift_m[1] = -_floor_height_m(body, motion, corrections)
    return Performance(body, spline, corrections, Rotation.from_euler("y", heading_deg, True).as_matrix(), shift_m)
