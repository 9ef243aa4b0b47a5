"""From any humanoid rig to SMPL's joints and T-pose."""

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import (
    HIPS,
    JOINT,
    LIMB_AXES,
    LIMB_ENDS,
    LIMB_STARTS,
    PARENTS,
    SHOULDERS,
    leg_length,
    limb_vectors,
)
from synth_motions.binds import RigSample, find_binds
from synth_motions.motion import Motion, screened_motion
from synth_motions.posture import body_direction, dot, leftwards, sampled_frames, straightness, torso_direction
from synth_motions.quaternions import chain, inverse, product, rotate, stack_tracks
from synth_motions.rig_joints import find_joints, smpl_positions
from synth_motions.rotations import cross, lengths, matrix_to_quat, quat_to_matrix, shortest_arc_quats, unit
from synth_motions.skeleton import Skeleton
from synth_motions.up_axis import AXES, find_up_axis, nearest_axis

_LEAST_STANDING_STRAIGHTNESS = 0.75  # A rest pose that is less straight than this is not a person standing.
_SQUARE_PELVIS_COSINE = np.cos(np.radians(10))
_SHORTEST_BONE = 1e-9  # In the file's unit, as is the next.
_FARTHEST_JOINT = 1e12


def _holder_of_hips(sample: RigSample, rest: np.ndarray) -> int:
    """The joint that the hips turn with. That is where the legs fork, unless helper joints turn them apart from it."""
    skeleton, fork = sample.skeleton, sample.sources[JOINT["pelvis"]]
    hips = [sample.sources[hip] for hip in HIPS]
    at_rest = unit(rest[hips] - rest[fork])
    moving = unit(sample.positions[:, hips] - sample.positions[:, [fork]])

    def agreement(joint: int) -> float:
        return float(dot(at_rest @ sample.rotations[:, joint].mT, moving).mean())

    if agreement(fork) > _SQUARE_PELVIS_COSINE:
        return fork
    return max([fork, *(joint for hip in hips for joint in skeleton.lineage(hip)[:-1])], key=agreement)


def _aimed_at_joints(tracks: list[np.ndarray], moving: np.ndarray, t_pose_neck: np.ndarray) -> list[np.ndarray]:
    """Point each limb and the neck at the next joint. Twist bones and animated offsets can leave them off."""
    aims = list(zip(LIMB_STARTS, LIMB_ENDS, LIMB_AXES))
    if np.linalg.norm(t_pose_neck) > _SHORTEST_BONE:
        aims.append((JOINT["neck"], JOINT["head"], t_pose_neck))
    aimed = list(tracks)
    for start, end, rest_direction in aims:
        true_direction = moving[:, end] - moving[:, start]
        onto_joint = shortest_arc_quats(rotate(tracks[start], rest_direction), true_direction)
        aimed[start] = product(onto_joint, tracks[start])
    return aimed


def _squared_with_hips(pelvis: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The pelvis's track, turned onto the line between the hips if it ever strays far from that."""
    own_left, true_left = rotate(pelvis, AXES["x"]), leftwards(moving, HIPS)
    if dot(own_left, true_left).min() > _SQUARE_PELVIS_COSINE:
        return pelvis
    return product(shortest_arc_quats(own_left, true_left), pelvis)


def _moves_by_positions(skeleton: Skeleton, sample: RigSample) -> bool:
    """Whether the rig has only its joints' positions, as a tracker of keypoints gives them, and no rotations."""
    elbow = sample.sources[JOINT["left_elbow"]]
    return elbow in skeleton.translations and bool(np.allclose(sample.rotations, np.eye(3)))


def _tracks_from_positions(moving: np.ndarray) -> list[np.ndarray]:
    """Each part's rotation from the joints' positions alone. Limbs get no twist, and the head follows the chest."""
    up = torso_direction(moving)

    def facing(pair: list[int]) -> np.ndarray:
        forward = unit(cross(leftwards(moving, pair), up))
        return matrix_to_quat(np.stack([cross(up, forward), up, forward], axis=-1))

    bones = dict(zip(LIMB_STARTS, zip(LIMB_AXES, limb_vectors(moving).swapaxes(0, 1))))
    tracks = [facing(HIPS)]
    for part, parent in enumerate(PARENTS[1:], start=1):
        track = facing(SHOULDERS) if part == JOINT["spine2"] else tracks[parent]
        if part in bones:
            t_pose_direction, bone = bones[part]
            track = product(shortest_arc_quats(rotate(track, t_pose_direction), bone), track)
        tracks.append(track)
    return tracks


def _sample_of(
    skeleton: Skeleton, world: list[np.ndarray], positions: np.ndarray, mapping: dict[str, str]
) -> RigSample:
    frames = sampled_frames(len(positions))
    rotations = quat_to_matrix(stack_tracks([track[frames] for track in world]))
    return RigSample(skeleton, find_joints(skeleton, positions[frames], mapping), rotations, positions[frames])


def skeleton_to_motion(skeleton: Skeleton, mapping: dict[str, str], fps: float, up_axis: str | None = None) -> Motion:
    """Convert a rig's animation to SMPL's joints and T-pose, in a Y-up world, and screen it.

    `mapping` gives the rig's names for any of SMPL's joints. The others are found.
    """
    world = chain(skeleton.rotations, skeleton.parents)
    rig_rest, positions = skeleton.positions(world)
    if not (np.abs(positions).max() < _FARTHEST_JOINT and all(np.isfinite(track).all() for track in world)):
        raise SynthError("it holds numbers that are not finite, or absurdly large")
    sample = _sample_of(skeleton, world, positions, mapping)
    sources = sample.sources
    rest, moving = rig_rest[sources], positions[:, sources]
    if lengths(limb_vectors(moving)).min() <= _SHORTEST_BONE:
        raise SynthError("an arm or leg has no length; name the right joints in motion.joints")

    rest_stands = straightness(rest) > _LEAST_STANDING_STRAIGHTNESS
    rest_up = nearest_axis(body_direction(rest)) if rest_stands else AXES["y"]
    joints_legs = smpl_positions(skeleton, sample.positions, sources) / leg_length(sample.joints)
    up = AXES[up_axis] if up_axis else find_up_axis(joints_legs, rest_up)
    if rest_stands and "pelvis" not in mapping:
        sources[JOINT["pelvis"]] = _holder_of_hips(sample, rig_rest)

    binds = find_binds(sample, rest, rest_up if rest_stands else None, up)
    neck, head = JOINT["neck"], JOINT["head"]
    neck_bone = rest[head] - rest[neck]
    if not rest_stands:
        neck_bone = sample.mean_local(neck, sample.joints[:, head] - sample.joints[:, neck])

    to_y_up = shortest_arc_quats(up, AXES["y"])
    moving = moving @ quat_to_matrix(to_y_up).T
    tracks = [product(to_y_up, world[source], bind) for source, bind in zip(sources, binds)]
    tracks = _aimed_at_joints(tracks, moving, rotate(inverse(binds[neck]), neck_bone))
    tracks[JOINT["pelvis"]] = _squared_with_hips(tracks[JOINT["pelvis"]], moving)
    if _moves_by_positions(skeleton, sample):
        tracks = _tracks_from_positions(moving)
    hips = moving[:, HIPS].mean(1) / leg_length(moving)
    return screened_motion(fps, stack_tracks(tracks), hips, skeleton.dropouts)
