"""Finding the limbs and the head of a rig by its branches and the lengths of its bones, whatever they are named."""

from typing import NamedTuple

import numpy as np

from synth_motions.rotations import lengths
from synth_motions.skeleton import Skeleton

# Both are shares of the longest way from a joint that forks to a tip.
_SHORTEST_BRANCH = 0.27  # Arms and legs are longer than this. Fingers and toes are shorter.
_NO_LENGTH = 0.005
# The longer bone over the shorter one, in each leg and arm. Some rigs put the wrist halfway down the forearm.
_MOST_UNEQUAL_BONES = np.array([1.8, 1.8, 2.6, 2.6])
_LONGEST_NECK_TO_ARM = 0.9  # A creature with a fifth branch as long as its limbs is no person.
_MOST_UNEQUAL_SIDES = 1.25
_ARM_TO_LEG = (0.4, 1.1)
_TIP_WORDS = ("end", "top", "nub", "tip", "site")


class _Limb(NamedTuple):
    joints: tuple[int, int, int]  # hip, knee and ankle, or shoulder, elbow and wrist
    bone_lengths: tuple[float, float]


def _bone_lengths(skeleton: Skeleton, positions: np.ndarray) -> np.ndarray:
    """(J,): each joint's usual distance from its parent."""
    parents = skeleton.parents.clip(0)
    return np.median(lengths(positions - positions[:, parents]), axis=0)


def _reaches(skeleton: Skeleton, bone_lengths: np.ndarray) -> np.ndarray:
    """(J,): the length of the longest chain of bones from each joint's parent, through it, to a tip."""
    reaches = bone_lengths.copy()
    for joint in range(len(reaches) - 1, 0, -1):
        parent = skeleton.parents[joint]
        reaches[parent] = max(reaches[parent], bone_lengths[parent] + reaches[joint])
    return reaches


def _longest_chain(skeleton: Skeleton, first: int, reaches: np.ndarray) -> list[int]:
    chain = [first]
    while children := skeleton.children(chain[-1]):
        chain.append(max(children, key=lambda child: reaches[child]))
    return chain


def _limb_in(skeleton: Skeleton, chain: list[int], bone_lengths: np.ndarray, no_length: float) -> _Limb | None:
    """The two long bones that follow one another in a chain. Of joints in one place, the last turns the next bone."""
    if len(chain) > 1 and np.isclose(bone_lengths[chain[-1]], bone_lengths[chain[-2]], rtol=1e-3, atol=0):
        chain = chain[:-1]  # Blender ends a chain with a copy of its last bone.
    ends = [joint for joint in chain if bone_lengths[joint] > no_length][1:]  # The first leads to the hip or shoulder.
    starts = [int(skeleton.parents[end]) for end in ends] + ends[-1:]
    limbs = [
        _Limb((starts[bone], starts[bone + 1], starts[bone + 2]), (bone_lengths[upper], bone_lengths[lower]))
        for bone, (upper, lower) in enumerate(zip(ends, ends[1:]))
    ]
    return max(limbs, key=lambda limb: min(limb.bone_lengths), default=None)


def has_human_proportions(bone_lengths: np.ndarray) -> bool:
    """Whether these could be the lengths (4, 2) of the two bones of a person's legs and then arms."""
    legs, arms = bone_lengths.sum(1).reshape(2, 2)
    bones_alike = (bone_lengths.max(1) < _MOST_UNEQUAL_BONES * bone_lengths.min(1)).all()
    sides_alike = all(pair.max() < _MOST_UNEQUAL_SIDES * pair.min() for pair in (legs, arms))
    return bool(bones_alike and sides_alike and _ARM_TO_LEG[0] * legs.sum() < arms.sum() < _ARM_TO_LEG[1] * legs.sum())


def limbs_by_shape(skeleton: Skeleton, positions: np.ndarray) -> dict[str, int]:
    """The twelve limb joints of a rig whose joints are at `positions` (N, J, 3), or none if it is not like a person.

    Which side is called left is arbitrary.
    """
    bone_lengths = _bone_lengths(skeleton, positions)
    reaches = _reaches(skeleton, bone_lengths)
    # A root may stay behind on the floor, so the body's size is measured where it branches.
    branch_reaches = [np.sort(reaches[skeleton.children(joint)]) for joint in range(len(reaches))]
    second_longest = np.array([own[-2] if len(own) > 1 else 0.0 for own in branch_reaches])
    if not second_longest.any():
        return {}
    size = branch_reaches[second_longest.argmax()][-1]
    forks = np.flatnonzero(second_longest > _SHORTEST_BRANCH * size)
    trunk = {joint for fork in forks for joint in skeleton.lineage(int(fork))}
    branches = [child for joint in sorted(trunk) for child in skeleton.children(joint) if child not in trunk]
    chains = [_longest_chain(skeleton, branch, reaches) for branch in branches]
    limbs = [limb for chain in chains if (limb := _limb_in(skeleton, chain, bone_lengths, _NO_LENGTH * size))]
    limbs = sorted(limbs, key=lambda limb: -min(limb.bone_lengths))
    limbs, others = limbs[:4], limbs[4:]
    if others and min(others[0].bone_lengths) > _LONGEST_NECK_TO_ARM * min(limbs[-1].bone_lengths):
        return {}
    if len(limbs) < 4 or not has_human_proportions(np.array([limb.bone_lengths for limb in limbs])):
        return {}
    kinds = [("hip", "knee", "ankle")] * 2 + [("shoulder", "elbow", "wrist")] * 2
    return {
        f"{side}_{kind}": joint
        for limb, side, limb_kinds in zip(limbs, ("left", "right") * 2, kinds)
        for kind, joint in zip(limb_kinds, limb.joints)
    }


def head_by_shape(skeleton: Skeleton, positions: np.ndarray, limbs: dict[str, int]) -> int:
    """The joint that turns the head: the end of the chest's longest branch that is no limb, or else the chest."""
    chest = skeleton.fork(limbs["left_shoulder"], limbs["right_shoulder"])
    towards_limbs = {joint for limb_joint in limbs.values() for joint in skeleton.lineage(limb_joint)}
    reaches = _reaches(skeleton, _bone_lengths(skeleton, positions))
    branches = [child for child in skeleton.children(chest) if child not in towards_limbs]
    if not branches:
        return chest
    head = chest
    for joint in _longest_chain(skeleton, max(branches, key=lambda branch: reaches[branch]), reaches):
        name = skeleton.names[joint].lower()
        if not name or name.endswith(_TIP_WORDS):
            break
        head = joint
        if len(skeleton.children(joint)) > 1:  # The face branches off here.
            break
    return head
