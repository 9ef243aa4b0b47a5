"""Which of a rig's joints stands behind each of SMPL's."""

import numpy as np

from synth_core.errors import SynthError
from synth_core.joints import ANKLES, HIPS, JOINT, LIMB_ENDS, LIMB_STARTS, SHOULDERS, limb_vectors
from synth_motions.posture import LOWER_LIMBS, UPPER_LIMBS, dot, knee_flexion_sines, leftwards, torso_direction
from synth_motions.rig_names import LIMB_JOINTS, joints_by_name
from synth_motions.rig_shape import has_human_proportions, head_by_shape, limbs_by_shape
from synth_motions.rotations import cross, lengths, unit
from synth_motions.skeleton import Skeleton
from synth_motions.up_axis import TOES

_NAMES = list(JOINT)
_LIMB_BONES = [(_NAMES[start], _NAMES[end]) for start, end in zip(LIMB_STARTS, LIMB_ENDS)]
_ARM_KINDS = ("collar", "shoulder", "elbow", "wrist", "hand")
_LEG_KINDS = ("hip", "knee", "ankle", "foot")
_TOES_WEIGHT = 0.5  # Toes say as much of where the front is as knees that are bent by 30 degrees.
_LEAST_EVIDENCE_AGAINST_NAMES = 0.1
_MOST_NAMES_LISTED = 80


def _unattached_bone(skeleton: Skeleton, limbs: dict[str, int]) -> tuple[int, int] | None:
    """The two joints of a limb's bone whose far end does not hang from its near one, if there is such a bone."""
    bones = ((limbs[start], limbs[end]) for start, end in _LIMB_BONES)
    return next(((start, end) for start, end in bones if start not in skeleton.lineage(end)[:-1]), None)


def _are_human_limbs(skeleton: Skeleton, positions: np.ndarray, limbs: dict[str, int]) -> bool:
    if any(joint not in limbs for joint in LIMB_JOINTS) or _unattached_bone(skeleton, limbs):
        return False
    bones = np.array([lengths(positions[:, limbs[end]] - positions[:, limbs[start]]) for start, end in _LIMB_BONES])
    usual = bones.mean(1)
    return has_human_proportions(np.stack([usual[UPPER_LIMBS], usual[LOWER_LIMBS]], axis=1))


def _with_torso(skeleton: Skeleton, found: dict[str, int]) -> list[int]:
    """All 24 joints. The limbs and head are given, and the rest follows from the hierarchy."""
    pelvis = skeleton.fork(found["left_hip"], found["right_hip"])
    chest = skeleton.fork(found["left_shoulder"], found["right_shoulder"])
    to_pelvis, to_chest = skeleton.lineage(pelvis), skeleton.lineage(chest)
    spine = [joint for joint in to_chest if joint not in to_pelvis] or [chest]
    neck = next((joint for joint in skeleton.lineage(found["head"]) if joint not in to_chest), chest)
    joints = {"pelvis": pelvis, "spine1": spine[0], "spine2": spine[len(spine) // 2], "spine3": chest, "neck": neck}
    for side in ("left", "right"):
        joints[f"{side}_collar"] = max(0, int(skeleton.parents[found[f"{side}_shoulder"]]))
        joints[f"{side}_hand"] = found[f"{side}_wrist"]
        joints[f"{side}_foot"] = found[f"{side}_ankle"]
    return [(joints | found)[name] for name in JOINT]


def smpl_positions(skeleton: Skeleton, positions: np.ndarray, sources: list[int]) -> np.ndarray:
    """(N, 24, 3): the rig's joints in SMPL's order, with the tips of its toes as SMPL's feet."""
    joints = positions[:, sources]
    for ankle, toes in zip(ANKLES, TOES):
        foot = positions[:, skeleton.subtree(sources[ankle])]
        joints[:, toes] = foot[:, lengths(foot - foot[:, :1]).mean(0).argmax()]
    return joints


def _front_evidence(joints: np.ndarray) -> float:
    """Positive if the sides are as named: knees then bend backwards, and thighs and toes come forwards."""
    left, bones = leftwards(joints, HIPS)[:, None], unit(limb_vectors(joints))
    thighs, shins = bones[:, :2], bones[:, 2:4]
    thighs_forward = dot(thighs, cross(left, torso_direction(joints)[:, None]))
    toes_forward = dot(unit(joints[:, TOES] - joints[:, ANKLES]), cross(shins, left))
    return float((knee_flexion_sines(joints) + thighs_forward + _TOES_WEIGHT * toes_forward).mean())


def _swapped(sources: list[int], kinds: tuple[str, ...]) -> list[int]:
    swapped = list(sources)
    for kind in kinds:
        left, right = JOINT[f"left_{kind}"], JOINT[f"right_{kind}"]
        swapped[left], swapped[right] = sources[right], sources[left]
    return swapped


def _with_true_sides(skeleton: Skeleton, positions: np.ndarray, sources: list[int], are_named: bool) -> list[int]:
    """Swap left and right where the body shows them to be the other way round, as in a Kinect's mirror image."""
    joints = smpl_positions(skeleton, positions, sources)
    if dot(leftwards(joints, HIPS), leftwards(joints, SHOULDERS)).mean() < 0:
        sources = _swapped(sources, _ARM_KINDS)
    if _front_evidence(joints) < (-_LEAST_EVIDENCE_AGAINST_NAMES if are_named else 0):
        sources = _swapped(sources, _ARM_KINDS + _LEG_KINDS)
    return sources


def _checked_limbs(skeleton: Skeleton, found: dict[str, int]) -> dict[str, int]:
    if missing := [joint for joint in LIMB_JOINTS if joint not in found]:
        names = [name for name in skeleton.names if name][:_MOST_NAMES_LISTED]
        raise SynthError(
            f"neither its joints' names nor its shape show a person's {', '.join(missing)}. If it has them, name them, "
            f"as in --set motion.joints.{missing[0]}=NAME. Its joints are {', '.join(names)}"
        )
    if bone := _unattached_bone(skeleton, found):
        near, far = (skeleton.names[joint] for joint in bone)
        raise SynthError(f"joint {far!r} does not hang from {near!r}; name the right ones in motion.joints")
    return {joint: found[joint] for joint in LIMB_JOINTS}


def find_joints(skeleton: Skeleton, positions: np.ndarray, mapping: dict[str, str]) -> list[int]:
    """The rig's joint behind each of SMPL's 24, given its joints' positions (N, J, 3) in some frames.

    Names are believed if the limbs that they give are like a person's. Otherwise the rig's shape decides.
    `mapping` overrides both, where the rig has its names.
    """
    chosen = {joint: skeleton.names.index(name) for joint, name in mapping.items() if name in skeleton.names}
    found = joints_by_name(skeleton.names) | chosen
    by_shape = {}
    if not _are_human_limbs(skeleton, positions, found):
        by_shape = limbs_by_shape(skeleton, positions)
    if by_shape:
        found |= by_shape
        found.setdefault("head", head_by_shape(skeleton, positions, by_shape))
        sided = _with_true_sides(skeleton, positions, _with_torso(skeleton, found), are_named=False)
        found |= {joint: sided[JOINT[joint]] for joint in LIMB_JOINTS} | chosen
    limbs = _checked_limbs(skeleton, found)
    if "head" not in found:
        found["head"] = head_by_shape(skeleton, positions, limbs)
    return _with_true_sides(skeleton, positions, _with_torso(skeleton, found), are_named=True)
