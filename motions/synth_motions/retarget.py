"""Playing a stretch of a motion on one body."""

import functools

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.joints import ANKLES, HIPS, JOINT, LIMB_AXES, LIMB_STARTS, leg_length, limb_vectors
from synth_core.keyframes import Curve
from synth_motions.animation import Animation
from synth_motions.body import Body, BodyModel, Poses, pose_body
from synth_motions.library import Excerpt
from synth_motions.motion import Motion
from synth_motions.planting import on_the_floor
from synth_motions.rotations import quat_to_matrix, shortest_arc
from synth_motions.skinning import skin_points

_MARGIN_FRAMES = 12  # kept on each side of a clip, so that its spline has no end effects
_FLOOR_PROBES = 96
_FLESH_M = 0.03  # How close a joint's centre can come to the floor.
_DEEPEST_SINK_M = 0.02
_TOWARDS_SOLE = np.array([[0, -1, -0.4], [0, -1, 0.1], [0, -1, 1]])  # its heel, ball and tip


@functools.lru_cache(maxsize=1)
def _rest_to_t_pose(body: Body, from_smpl: bool) -> np.ndarray:
    """(24, 3, 3): each part's rotation from the body's rest pose into a motion's T-pose."""
    rotations = np.tile(np.eye(3), (len(JOINT), 1, 1))
    if not from_smpl:
        rotations[LIMB_STARTS] = shortest_arc(limb_vectors(body.joints), LIMB_AXES).as_matrix()
        for side in ("left", "right"):
            rotations[[JOINT[f"{side}_wrist"], JOINT[f"{side}_hand"]]] = rotations[JOINT[f"{side}_elbow"]]
    return rotations


def _poses(body: Body, motion: Motion, quats: np.ndarray, hips_legs: np.ndarray) -> Poses:
    """The body in some of the motion's frames, before it is put on the floor."""
    rotations = quat_to_matrix(quats) @ _rest_to_t_pose(body, motion.from_smpl)
    hips_to_pelvis = rotations[:, 0] @ (body.joints[0] - body.joints[HIPS].mean(0))
    return pose_body(body, rotations, hips_legs * leg_length(body.joints) + hips_to_pelvis)


@functools.lru_cache(maxsize=2)
def _sole_vertices(model: BodyModel) -> np.ndarray:
    """(6,): the heel, ball and tip of the left foot, and then of the right."""
    soles = []
    for side in ("left", "right"):
        foot = np.flatnonzero(np.isin(model.parts, [JOINT[f"{side}_ankle"], JOINT[f"{side}_foot"]]))
        soles.append(foot[(model.template[foot] @ _TOWARDS_SOLE.T).argmax(0)])
    return np.concatenate(soles)


def _fixed_floor_height_m(body: Body, motion: Motion) -> float:
    """One height for the whole trial, which is all that `motion.grounded=false` does to put it on the floor."""
    kept = motion.kept_frames
    frames = kept[np.linspace(0, len(kept) - 1, _FLOOR_PROBES).astype(int)]
    poses = _poses(body, motion, motion.quats[frames], motion.hips[frames])
    on_ankles = np.eye(len(JOINT))[np.repeat(ANKLES, len(_TOWARDS_SOLE))]
    soles = skin_points(
        body.vertices[_sole_vertices(body.model)], on_ankles, body.joints, poses.rotations, poses.joints
    )
    above_feet = np.delete(poses.joints[..., 1], [JOINT["left_foot"], JOINT["right_foot"]], axis=1)
    lowest = np.sort(np.minimum(soles[..., 1].min(1), above_feet.min(1) - _FLESH_M))
    return float(min(lowest[_FLOOR_PROBES // 5], lowest[1] + _DEEPEST_SINK_M))


def retarget(excerpt: Excerpt, body: Body, clip_s: float, heading_deg: float) -> Animation:
    """Put an excerpt on a body, on the floor and about the origin.

    Limbs point where the source's do, and travel scales with leg length.
    """
    motion = excerpt.motion
    start_frame = excerpt.start_s * motion.fps
    end_frame = start_frame + clip_s * excerpt.speed * motion.fps
    first, last = motion.segments[np.searchsorted(motion.segments[:, 0], start_frame + 1e-6, "right") - 1]
    frames = np.arange(max(first, int(start_frame) - _MARGIN_FRAMES), min(last, int(end_frame) + _MARGIN_FRAMES) + 1)
    source_t_s = (frames - start_frame) / motion.fps
    quats, hips_legs = motion.quats[frames], motion.hips[frames]

    path_legs = Curve(source_t_s, hips_legs)(np.linspace(0, clip_s * excerpt.speed, 9))
    centre_m = (path_legs.min(0) + path_legs.max(0)) / 2 * leg_length(body.joints)
    centre_m[1] = 0 if excerpt.grounded else _fixed_floor_height_m(body, motion)
    poses = _poses(body, motion, quats, hips_legs)
    if excerpt.grounded:
        poses = on_the_floor(body, poses, motion.fps, pins_feet=excerpt.speed > 0 and not excerpt.on_treadmill)
    if excerpt.speed > 0:
        animation = Animation.from_poses(source_t_s / excerpt.speed, poses)
    else:
        held_t_s = np.zeros(1)
        animation = Animation.from_poses(held_t_s, Animation.from_poses(source_t_s, poses).poses(body, held_t_s))
    return animation.moved(-Rotation.from_euler("y", heading_deg, degrees=True).apply(centre_m), heading_deg)
