"""One motion's arms on another's body."""

from dataclasses import replace

import numpy as np

from synth_core.joints import HIPS, JOINT
from synth_core.keyframes import Curve, with_steady_signs
from synth_motions.arm_gestures import ArmStyle, arm_rotations, gesturing_arm
from synth_motions.gestures import ARM_PARTS
from synth_motions.motion import Motion
from synth_motions.rotations import matrix_to_quat, quat_to_matrix

_CHEST = JOINT["spine3"]
_BOTH_ARMS = ARM_PARTS["left"] + ARM_PARTS["right"]
_LEAST_UPRIGHT_COSINES = np.cos(np.radians([35, 70, 70]))  # of the chest and the two thighs


def is_upright(motion: Motion) -> bool:
    """Whether the person stays on their legs with their knees low, so that the arms are free to do anything."""
    cosines = quat_to_matrix(motion.quats[::4, [_CHEST, *HIPS]])[..., 1, 1]
    return bool((cosines > _LEAST_UPRIGHT_COSINES).all())


def _with_parts(motion: Motion, parts: list[int], against_chest: np.ndarray) -> Motion:
    """`motion` with some parts rotated anew, by rotations (N, P, 3, 3) in its chest's frame."""
    quats = motion.quats.copy()
    quats[:, parts] = with_steady_signs(matrix_to_quat(quat_to_matrix(quats[:, [_CHEST]]) @ against_chest))
    return replace(motion, quats=quats)


def with_arms_of(motion: Motion, donor: Motion) -> Motion:
    """`motion` with the arms that `donor` has at the same times, as seen from its chest. `donor` lasts as long."""
    t_s, donor_t_s = (np.arange(len(each.quats)) / each.fps for each in (motion, donor))
    rotations = quat_to_matrix(Curve(donor_t_s, donor.quats[:, [_CHEST, *_BOTH_ARMS]])(t_s))
    chest, arms = rotations[:, :1], rotations[:, 1:]
    return _with_parts(motion, _BOTH_ARMS, chest.mT @ arms)


def with_gesturing_arm(motion: Motion, rng: np.random.Generator) -> Motion:
    """`motion` with one of its arms making random gestures."""
    side = str(rng.choice(list(ARM_PARTS)))
    poses = gesturing_arm(rng, np.arange(len(motion.quats)) / motion.fps, ArmStyle())
    return _with_parts(motion, ARM_PARTS[side], arm_rotations(poses, side))
