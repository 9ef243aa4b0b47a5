"""How each of SMPL's parts sits on the rig's joint that moves it.

A part's bind is the fixed rotation from SMPL's T-pose into that joint's own axes. The joint's rotation in the world,
times the bind, is the part's. A rig that stands when nothing is rotated gives its binds by that rest pose. Rigs that
come from FBX lay each bone along one of its joint's axes instead, and only their motion shows where the front is.
"""

from dataclasses import dataclass

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import HIPS, JOINT, LIMB_AXES, LIMB_ENDS, LIMB_STARTS, SHOULDERS, leg_length, limb_vectors
from synth_motions.posture import UPPER_LIMBS, dot, hinges, leftwards, torso_direction
from synth_motions.quaternions import IDENTITY, inverse, product, rotate
from synth_motions.rotations import cross, lengths, matrix_to_quat, shortest_arc_quats, unit
from synth_motions.skeleton import Skeleton
from synth_motions.up_axis import AXES, nearest_axis

_LEFT, _UP, _FORWARD = AXES["x"], AXES["y"], AXES["z"]
_SIDES = ("left", "right")
_T_POSE_HINGES = np.array([_LEFT, _LEFT, -_UP, _UP])  # what the knees and elbows bend about
_CLEAR_BEND = 0.1  # the mean squared sine of a bend, above which its axis can be believed
_UNBENT_WEIGHT = 0.02  # A limb that bends less than this is taken to be untwisted.
_SHORTEST_BONE_LEGS = 0.02
_PLANTED_PERCENTILE = 30  # An ankle is at its lowest while the foot is flat on the floor.


def _cosine(angle_deg: float) -> float:
    return float(np.cos(np.radians(angle_deg)))


_SNAP_COSINE = _cosine(30)  # A direction that is this near to one of a joint's axes is meant to be that axis.
_SAME_WAY_COSINE = _cosine(60)
_MOST_MEAN_SHRUG_COSINE = _cosine(50)
_MOST_MEAN_NOD_COSINE = _cosine(75)
_LEVEL_TOES_SINE = np.sin(np.radians(15))
_TOE_KINK_COSINES = _cosine(55), _cosine(10)  # between the slope of a foot's bone and its level toes


@dataclass(frozen=True)
class RigSample:
    """Some frames of a rig's animation."""

    skeleton: Skeleton
    sources: list[int]  # the rig's joint behind each of SMPL's
    rotations: np.ndarray  # (N, J, 3, 3), from each joint's axes into the world
    positions: np.ndarray  # (N, J, 3)

    @property
    def joints(self) -> np.ndarray:
        """(N, 24, 3): the positions in SMPL's order."""
        return self.positions[:, self.sources]

    def to_local(self, part: int, vectors: np.ndarray) -> np.ndarray:
        """World vectors (N, 3) in the axes of the joint that moves one of SMPL's parts."""
        return (vectors[:, None] @ self.rotations[:, self.sources[part]])[:, 0]

    def to_world(self, part: int, vector: np.ndarray) -> np.ndarray:
        """(N, 3): a vector that is fixed in that joint's axes."""
        return self.rotations[:, self.sources[part]] @ vector

    def mean_local(self, part: int, vectors: np.ndarray) -> np.ndarray:
        """The mean direction of world vectors (N, 3) in that joint's axes."""
        return unit(self.to_local(part, vectors).mean(0))

    def bones_from(self, joint: int) -> dict[int, np.ndarray]:
        """The vectors (N, 3) from one of the rig's joints to each of its children that is some way off."""
        shortest = _SHORTEST_BONE_LEGS * leg_length(self.joints)
        bones = {child: self.positions[:, child] - self.positions[:, joint] for child in self.skeleton.children(joint)}
        return {child: bone for child, bone in bones.items() if lengths(bone).mean() > shortest}

    def mean_hinges(self) -> np.ndarray:
        """(4, 3): what the knees and elbows bend about, in the upper limbs' axes. It is long if they bend much."""
        axes = hinges(self.joints)
        weighted = axes * lengths(axes)[..., None]  # A limb that is nearly straight may bend any way.
        parts = LIMB_STARTS[UPPER_LIMBS]
        return np.array([self.to_local(part, weighted[:, limb]).mean(0) for limb, part in enumerate(parts)])


def _t_pose_corrections(joints: np.ndarray) -> list[np.ndarray]:
    """For a person who stands upright and faces +z, the rotations that bring each part into the T-pose."""
    corrections = [IDENTITY] * len(JOINT)
    for start, end, axis, vector in zip(LIMB_STARTS, LIMB_ENDS, LIMB_AXES, limb_vectors(joints)):
        corrections[start] = product(shortest_arc_quats(rotate(corrections[start], vector), axis), corrections[start])
        corrections[end] = corrections[start]
    for side in _SIDES:
        # Feet splay with the legs (by 20 degrees in CMU's rest pose), but stay level however the shins lean.
        leg = joints[JOINT[f"{side}_ankle"]] - joints[JOINT[f"{side}_hip"]]
        unsplay = shortest_arc_quats(leg * [1, 1, 0], -_UP)
        corrections[JOINT[f"{side}_ankle"]] = corrections[JOINT[f"{side}_foot"]] = unsplay
        corrections[JOINT[f"{side}_hand"]] = corrections[JOINT[f"{side}_wrist"]]
    return corrections


def _binds_from_rest_pose(rest: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The binds (24, 4) of a rig whose joints (24, 3) stand along `up` when nothing is rotated."""
    forward = np.cross(leftwards(rest, HIPS), up)
    if np.linalg.norm(forward) < 0.5:  # The line between the hips is within 30 degrees of vertical.
        raise SynthError("its hips are not side by side; name the right ones in motion.joints")
    forward = unit(forward)
    facing = matrix_to_quat(np.array([np.cross(up, forward), up, forward]))
    return np.array([inverse(product(correction, facing)) for correction in _t_pose_corrections(rotate(facing, rest))])


def _misses_hinges(binds: np.ndarray, sample: RigSample) -> np.ndarray:
    """(4,): whether, with these binds, each knee and elbow clearly bends about another axis than its hinge."""
    measured = sample.mean_hinges()
    expected = rotate(binds[LIMB_STARTS[UPPER_LIMBS]], _T_POSE_HINGES)
    return (lengths(measured) > _CLEAR_BEND) & (dot(unit(measured), expected) < _SAME_WAY_COSINE)


def _keeps_to_shoulders(binds: np.ndarray, sample: RigSample) -> bool:
    """Whether, with these binds, the chest and the collars mostly lie along the line between the shoulders."""
    shoulder_line = leftwards(sample.joints, SHOULDERS)
    girdle = [JOINT[name] for name in ("spine3", "left_collar", "right_collar")]
    cosines = [sample.mean_local(part, shoulder_line) @ rotate(binds[part], _LEFT) for part in girdle]
    return min(cosines) > _MOST_MEAN_SHRUG_COSINE


def _snapped(direction: np.ndarray) -> np.ndarray:
    axis = nearest_axis(direction)
    return axis if axis @ direction > _SNAP_COSINE else direction


def _axes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A rotation matrix whose first column is along `first`, and whose second is as near to `second` as can be."""
    normal = unit(cross(first, second))
    return np.stack([unit(first), cross(normal, unit(first)), normal], axis=1)


def _bind(
    t_pose: tuple[np.ndarray, np.ndarray], along: np.ndarray, across: np.ndarray, parent: np.ndarray | None = None
) -> np.ndarray:
    """The matrix that takes two directions of the T-pose to `along` and, as nearly as it can, to `across`.

    `across` is a mean over the motion, so it holds the mean twist too. Riggers give a joint its parent's axes, or
    else square ones, and whichever of those is near is taken for untwisted.
    """
    across = unit(across - along * (across @ along))
    if parent is not None and all(
        parent @ ours @ theirs > _SAME_WAY_COSINE for ours, theirs in zip(t_pose, (along, across))
    ):
        across = parent @ t_pose[1]
    return _axes(along, _snapped(across)) @ _axes(*t_pose).T


def _bone_direction(sample: RigSample, part: int, roughly: np.ndarray) -> np.ndarray:
    """In a joint's axes, the direction of its bone that runs most like `roughly` (N, 3), or else of that itself."""
    expected = sample.mean_local(part, roughly)
    bones = [sample.mean_local(part, bone) for bone in sample.bones_from(sample.sources[part]).values()]
    alike = [bone for bone in bones if bone @ expected > _SAME_WAY_COSINE]
    return _snapped(max(alike, key=lambda bone: bone @ expected, default=expected))


def _has_axes_of_neck(sample: RigSample, neck_up: np.ndarray) -> bool:
    """Whether the head runs along the same axis of its own as the neck does. Its bones may go to the eyes or jaw."""
    neck_seen_from_head = sample.mean_local(JOINT["head"], sample.to_world(JOINT["neck"], neck_up))
    return bool(np.abs(neck_up).max() == 1 and neck_seen_from_head @ neck_up > _MOST_MEAN_NOD_COSINE)


def _torso_binds(sample: RigSample) -> dict[int, np.ndarray]:
    joints = sample.joints
    binds: dict[int, np.ndarray] = {}
    parent = None
    for name in ("pelvis", "spine1", "spine2", "spine3", "neck", "head"):
        part = JOINT[name]
        below = JOINT["neck"] if name == "head" else JOINT["spine3"] if name == "neck" else None
        upwards = torso_direction(joints) if below is None else sample.to_world(below, binds[below] @ _UP)
        left = leftwards(joints, HIPS if name in ("pelvis", "spine1") else SHOULDERS)
        up = _bone_direction(sample, part, upwards)
        if name == "head" and _has_axes_of_neck(sample, binds[JOINT["neck"]] @ _UP):
            up = binds[JOINT["neck"]] @ _UP
        binds[part] = parent = _bind((_UP, _LEFT), up, sample.mean_local(part, left), parent)
    for side in _SIDES:  # Collars slope in every way from rig to rig, but move little: their mean pose is their rest.
        collar, chest = JOINT[f"{side}_collar"], JOINT["spine3"]
        left, up = (sample.mean_local(collar, sample.to_world(chest, binds[chest] @ axis)) for axis in (_LEFT, _UP))
        binds[collar] = _axes(left, up)
    return binds


def _limb_binds(sample: RigSample, torso: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    bones, binds = unit(limb_vectors(sample.joints)), {}
    holders = [JOINT["pelvis"]] * 2 + [JOINT["spine3"]] * 2
    for bone, holder, t_hinge, hinge in zip(UPPER_LIMBS, holders, _T_POSE_HINGES, sample.mean_hinges()):
        upper, lower, t_pose = LIMB_STARTS[bone], LIMB_ENDS[bone], (LIMB_AXES[bone], t_hinge)
        held_bone, held_hinge = (sample.to_world(holder, torso[holder] @ axis) for axis in t_pose)
        untwisted_hinge = rotate(shortest_arc_quats(held_bone, bones[:, bone]), held_hinge)
        hinge = hinge + _UNBENT_WEIGHT * sample.mean_local(upper, untwisted_hinge)
        along = sample.mean_local(upper, bones[:, bone])
        is_clear = lengths(hinge) > _CLEAR_BEND
        binds[upper] = _axes(along, hinge) @ _axes(*t_pose).T if is_clear else _bind(t_pose, along, hinge)
        hinge_in_lower = sample.mean_local(lower, sample.to_world(upper, binds[upper] @ t_hinge))
        binds[lower] = _bind(t_pose, sample.mean_local(lower, bones[:, bone + 2]), hinge_in_lower, binds[upper])
    return binds


def _hand_bind(sample: RigSample, side: str, forearm_bind: np.ndarray) -> np.ndarray:
    elbow, wrist = JOINT[f"{side}_elbow"], JOINT[f"{side}_wrist"]
    outwards = _LEFT if side == "left" else -_LEFT
    along = _bone_direction(sample, wrist, sample.to_world(elbow, forearm_bind @ outwards))
    forward = sample.mean_local(wrist, sample.to_world(elbow, forearm_bind @ _FORWARD))
    return _bind((outwards, _FORWARD), along, forward, forearm_bind)


def _level_toes(sample: RigSample, ankle: int, toe: int, foot_bone: np.ndarray) -> np.ndarray | None:
    """In the ankle's axes, the direction of toes that kink up from the foot's bone, as level ones do."""
    # A toe with no tip runs along the same axis of its own as the foot does.
    toe_bone = next(iter(sample.bones_from(toe).values()), sample.rotations[:, toe] @ foot_bone)
    toes = unit(np.median(sample.to_local(ankle, unit(toe_bone)), axis=0))
    return toes if _TOE_KINK_COSINES[0] < toes @ foot_bone < _TOE_KINK_COSINES[1] else None


def _foot_bind(sample: RigSample, side: str, shin_bind: np.ndarray, world_up: np.ndarray) -> np.ndarray:
    """A foot is level while it is planted. Its toes tell more exactly, if they agree, or if it is never planted."""
    knee, ankle = JOINT[f"{side}_knee"], JOINT[f"{side}_ankle"]
    left, shin_up = (sample.mean_local(ankle, sample.to_world(knee, shin_bind @ axis)) for axis in (_LEFT, _UP))
    heights = sample.joints[:, ankle] @ world_up
    is_planted = heights <= np.percentile(heights, _PLANTED_PERCENTILE)
    planted_up = sample.mean_local(ankle, is_planted[:, None] * world_up)
    stands = planted_up @ shin_up > _SAME_WAY_COSINE
    up = planted_up if stands else shin_up
    if bones := sample.bones_from(sample.sources[ankle]):
        toe = max(bones, key=lambda child: lengths(bones[child]).mean())
        foot_bone = sample.mean_local(ankle, bones[toe])
        toes = _level_toes(sample, ankle, toe, foot_bone)
        if toes is not None and (not stands or abs(toes @ up) < _LEVEL_TOES_SINE) and toes @ up > foot_bone @ up:
            return _axes(toes, -foot_bone) @ _axes(_FORWARD, _UP).T
        if foot_bone @ cross(left, up) > _SAME_WAY_COSINE:
            return _axes(up, foot_bone) @ _axes(_UP, _FORWARD).T
    return _bind((_UP, _LEFT), up, left)


def _binds_from_motion(sample: RigSample, world_up: np.ndarray) -> np.ndarray:
    """The binds (24, 4) of any rig, from where its bones lie in their joints' axes, and how its limbs bend."""
    binds = _torso_binds(sample)
    binds |= _limb_binds(sample, binds)
    for side in _SIDES:
        hand = _hand_bind(sample, side, binds[JOINT[f"{side}_elbow"]])
        foot = _foot_bind(sample, side, binds[JOINT[f"{side}_knee"]], world_up)
        binds[JOINT[f"{side}_wrist"]] = binds[JOINT[f"{side}_hand"]] = hand
        binds[JOINT[f"{side}_ankle"]] = binds[JOINT[f"{side}_foot"]] = foot
    return matrix_to_quat(np.array([binds[part] for part in range(len(JOINT))]))


def find_binds(sample: RigSample, rest: np.ndarray, rest_up: np.ndarray | None, world_up: np.ndarray) -> np.ndarray:
    """The binds (24, 4): those of the rest pose (24, 3), as far as the motion bears them out.

    `rest_up` is the axis that the rest pose stands along, if it stands.
    """
    if rest_up is None:
        return _binds_from_motion(sample, world_up)
    binds = _binds_from_rest_pose(rest, rest_up)
    misses_knees, misses_elbows = _misses_hinges(binds, sample).reshape(2, 2)
    if misses_knees.any() or not _keeps_to_shoulders(binds, sample):
        return _binds_from_motion(sample, world_up)
    if misses_elbows.any():  # The arms rest with another roll, or a solver gave them none.
        upper_arms = np.compress(misses_elbows, SHOULDERS)
        binds[upper_arms] = _binds_from_motion(sample, world_up)[upper_arms]
    return binds
