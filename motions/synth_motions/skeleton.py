"""From any humanoid rig to SMPL's joints and T-pose."""

from dataclasses import dataclass

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import (
    ANKLES,
    HIPS,
    JOINT,
    LIMB_AXES,
    LIMB_ENDS,
    LIMB_STARTS,
    SHOULDERS,
    leg_length,
    limb_vectors,
)
from synth_motions.motion import Motion, screened_motion
from synth_motions.quaternions import IDENTITY, chain, inverse, product, rotate, stack_tracks
from synth_motions.rotations import matrix_to_quat, quat_to_matrix, shortest_arc_quats, unit

AXES = {"x": np.array([1.0, 0, 0]), "y": np.array([0.0, 1, 0]), "z": np.array([0.0, 0, 1])}
_LEAST_STANDING_STRAIGHTNESS = 0.75  # A rest pose that is less straight than this is not a person standing.
_ON_FLOOR_LEGS = 0.3  # The lowest joint of someone on the floor stays within this many leg lengths of it.
_LEAST_UPRIGHT_COSINE = 0.6  # Between an axis and the body's mean direction, for that axis to count as up.
_SHORTEST_BONE = 1e-9  # In the file's unit, as is the next.
_FARTHEST_JOINT = 1e12


@dataclass(frozen=True)
class Skeleton:
    """The rig and animation in a file. With no rotation, joint j sits at offsets[j] from its parent."""

    names: list[str]
    parents: np.ndarray  # (J,), parents first
    offsets: np.ndarray  # (J, 3)
    rotations: list[np.ndarray]  # J tracks (N, 4) against the parent. Below the root, a fixed joint may have (4,).
    translations: dict[int, np.ndarray]  # (N, 3) tracks that replace a joint's offset
    dropouts: np.ndarray | None = None  # (N,) frames that the tracker lost

    def lineage(self, joint: int) -> list[int]:
        """The joints from the root down to `joint`."""
        line = [joint]
        while self.parents[line[-1]] >= 0:
            line.append(int(self.parents[line[-1]]))
        return line[::-1]


def _source_joints(skeleton: Skeleton, found: dict[str, int]) -> list[int]:
    """The rig's joint behind each of SMPL's. The limbs and head are given; the torso follows from the hierarchy."""

    def fork(name: str) -> int:
        """The last joint that the left and right limbs both hang from."""
        left, right = (skeleton.lineage(found[f"{side}_{name}"]) for side in ("left", "right"))
        return [a for a, b in zip(left, right) if a == b][-1]

    pelvis, chest = fork("hip"), fork("shoulder")
    spine = [j for j in skeleton.lineage(chest) if j not in skeleton.lineage(pelvis)] or [chest]
    neck = next((j for j in skeleton.lineage(found["head"]) if j not in skeleton.lineage(chest)), chest)
    joints = {"pelvis": pelvis, "spine1": spine[0], "spine2": spine[len(spine) // 2], "spine3": chest, "neck": neck}
    for side in ("left", "right"):
        joints[f"{side}_collar"] = int(skeleton.parents[found[f"{side}_shoulder"]])
        joints[f"{side}_hand"] = found[f"{side}_wrist"]
        joints[f"{side}_foot"] = found[f"{side}_ankle"]
    sources = [(joints | found)[name] for name in JOINT]
    for start, end in zip(LIMB_STARTS, LIMB_ENDS):
        if sources[start] not in skeleton.lineage(sources[end])[:-1]:
            names = skeleton.names[sources[end]], skeleton.names[sources[start]]
            raise SynthError("joint {!r} does not hang from {!r}; name the right ones in motion.joints".format(*names))
    return sources


def _positions(skeleton: Skeleton, world: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Every joint at rest (J, 3) and in each frame (N, J, 3)."""
    rest = np.zeros_like(skeleton.offsets)
    moving = np.zeros((len(world[0]), *rest.shape))
    for joint, parent in enumerate(skeleton.parents):
        offset = skeleton.translations.get(joint, skeleton.offsets[joint])
        if parent < 0:
            moving[:, joint] = offset
        else:
            rest[joint] = rest[parent] + skeleton.offsets[joint]
            moving[:, joint] = moving[:, parent] + rotate(world[parent], offset)
    return rest, moving


def _upright(joints: np.ndarray) -> np.ndarray:
    """The direction from the ankles to the shoulders."""
    return unit(joints[..., SHOULDERS, :].mean(-2) - joints[..., ANKLES, :].mean(-2))


def _across(joints: np.ndarray, pair: list[int]) -> np.ndarray:
    """The direction from the right joint of a pair to the left one."""
    return unit(joints[..., pair[0], :] - joints[..., pair[1], :])


def _nearest_axis(direction: np.ndarray) -> np.ndarray:
    """The signed coordinate axis that is closest to a direction."""
    return np.sign(direction) * (np.arange(3) == np.abs(direction).argmax())


def _straightness(joints: np.ndarray) -> np.ndarray:
    """1 for someone who stands straight, with the shoulders square over the hips."""
    torso = unit(joints[..., SHOULDERS, :].mean(-2) - joints[..., HIPS, :].mean(-2))
    leg_bones = unit(limb_vectors(joints)[..., :4, :])
    legs_in_line = -(leg_bones * torso[..., None, :]).sum(-1).mean(-1)
    shoulders_square = (_across(joints, HIPS) * _across(joints, SHOULDERS)).sum(-1)
    return np.minimum(legs_in_line, shoulders_square)


def _world_up(joints: np.ndarray, rest_up: np.ndarray | None) -> np.ndarray:
    """The axis along which the person stands, unless they lie on the floor that the rest pose implies."""
    if rest_up is not None and np.abs((joints @ rest_up).min(1)).max() < _ON_FLOOR_LEGS * leg_length(joints):
        return rest_up
    typical = _upright(joints).mean(0)
    if max(typical[1:]) > _LEAST_UPRIGHT_COSINE:
        return _nearest_axis(typical)
    return AXES["y"] if rest_up is None else rest_up


def _t_pose_corrections(joints: np.ndarray) -> list[np.ndarray]:
    """For a person who stands upright and faces +z, the rotations that bring each part into the T-pose."""
    corrections = [IDENTITY] * len(JOINT)
    for start, end, axis, vector in zip(LIMB_STARTS, LIMB_ENDS, LIMB_AXES, limb_vectors(joints)):
        corrections[start] = product(shortest_arc_quats(rotate(corrections[start], vector), axis), corrections[start])
        corrections[end] = corrections[start]
    for side in ("left", "right"):
        # Feet splay with the legs (by 20 degrees in CMU's rest pose), but stay level however the shins lean.
        leg = joints[JOINT[f"{side}_ankle"]] - joints[JOINT[f"{side}_hip"]]
        unsplay = shortest_arc_quats(leg * [1, 1, 0], -AXES["y"])
        corrections[JOINT[f"{side}_ankle"]] = corrections[JOINT[f"{side}_foot"]] = unsplay
        corrections[JOINT[f"{side}_hand"]] = corrections[JOINT[f"{side}_wrist"]]
    return corrections


def _facing_forwards(standing: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The rotation after which a person who stands along `up` stands along +y and faces +z."""
    forward = np.cross(_across(standing, HIPS), up)
    if np.linalg.norm(forward) < 0.5:  # The line between the hips is within 30 degrees of vertical.
        raise SynthError("its hips are not side by side; check motion.joints and motion.up_axis")
    forward = unit(forward)
    return matrix_to_quat(np.array([np.cross(up, forward), up, forward]))


def _aimed_at_joints(tracks: list[np.ndarray], standing: np.ndarray, moving: np.ndarray) -> list[np.ndarray]:
    """Point each limb and the neck at the next joint. Twist bones and animated offsets can leave them off."""
    aims = list(zip(LIMB_STARTS, LIMB_ENDS, LIMB_AXES))
    neck, head = JOINT["neck"], JOINT["head"]
    if np.linalg.norm(standing[head] - standing[neck]) > _SHORTEST_BONE:
        aims.append((neck, head, standing[head] - standing[neck]))
    aimed = list(tracks)
    for start, end, rest_direction in aims:
        true_direction = moving[:, end] - moving[:, start]
        onto_joint = shortest_arc_quats(rotate(tracks[start], rest_direction), true_direction)
        aimed[start] = product(onto_joint, tracks[start])
    return aimed


def skeleton_to_motion(skeleton: Skeleton, found: dict[str, int], fps: float, up_axis: str | None = None) -> Motion:
    """Convert a rig's animation to SMPL's joints and T-pose, in a Y-up world, and screen it.

    `found` maps SMPL's names for the head and the twelve limb joints, and any others, to the rig's joints.
    """
    sources = _source_joints(skeleton, found)
    world = chain(skeleton.rotations, skeleton.parents)
    rest, moving = (points[..., sources, :] for points in _positions(skeleton, world))
    limb_lengths = np.linalg.norm(limb_vectors(moving), axis=-1)
    if not (np.abs(moving).max() < _FARTHEST_JOINT and limb_lengths.min() > _SHORTEST_BONE):
        raise SynthError("an arm or leg has no length, or a length that is not finite")
    tracks = [world[source] for source in sources]

    rest_stands = _straightness(rest) > _LEAST_STANDING_STRAIGHTNESS
    rest_up = _nearest_axis(_upright(rest)) if rest_stands else None
    up = AXES[up_axis] if up_axis else _world_up(moving, rest_up)
    if rest_up is not None:
        standing, standing_up = rest, rest_up
    else:  # Some rigs lay every bone along one axis. The straightest frame stands in for their rest pose.
        frame = int((_straightness(moving) + _upright(moving) @ up).argmax())
        standing, standing_up = moving[frame], up
        tracks = [product(track, inverse(track[frame])) for track in tracks]
    facing = _facing_forwards(standing, standing_up)
    standing = rotate(facing, standing)

    to_y_up = shortest_arc_quats(up, AXES["y"])
    moving = moving @ quat_to_matrix(to_y_up).T
    from_t_pose = [inverse(product(correction, facing)) for correction in _t_pose_corrections(standing)]
    tracks = [product(to_y_up, track, to_rest) for track, to_rest in zip(tracks, from_t_pose)]
    tracks = _aimed_at_joints(tracks, standing, moving)
    hips = moving[:, HIPS].mean(1) / leg_length(moving)
    return screened_motion(fps, stack_tracks(tracks), hips, skeleton.dropouts)
