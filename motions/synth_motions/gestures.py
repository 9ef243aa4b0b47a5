"""A person who stands or sits in one place and gestures, made from random numbers. Lengths are in leg lengths."""

import numpy as np

from synth_core.draws import Draws
from synth_core.joints import JOINT
from synth_core.keyframes import with_steady_signs
from synth_motions.arm_gestures import ArmStyle, arm_rotations, gesturing_arm, resting_arm
from synth_motions.easing import eased_keys
from synth_motions.motion import Motion
from synth_motions.rotations import euler_to_matrix, matrix_to_quat, same_hemisphere, unit
from synth_motions.stick_figure import HALF_HIP_WIDTH, HEEL_AND_TOE, LEG_BONE_LENGTH, middle_joint

ARM_PARTS = {
    side: [JOINT[f"{side}_{part}"] for part in ("collar", "shoulder", "elbow", "wrist", "hand")]
    for side in ("left", "right")
}
_FPS = 60.0
_X, _Z = np.array([[1.0, 0, 0], [0, 0, 1.0]])
_X_SIGNS = np.array([1, -1])  # of the left side and the right
_ANKLE_HEIGHT = -HEEL_AND_TOE[0][1]
_LONGEST_LEG = 0.997  # Knees never lock, where the smallest move of the hips would snap them.
_LEG_SOFTNESS = 0.002  # The hips' height passes from one leg's limit to the other's over about this much.

# What moves, and in what share of clips. Someone seated does only the first four.
_ACTION_SHARES = {
    "one arm": 0.3, "mirrored arms": 0.2, "both arms": 0.12, "still": 0.1, "leg": 0.16, "crouch": 0.06, "trunk": 0.06,
}  # fmt: skip
_SEATED_ACTIONS = ("one arm", "mirrored arms", "both arms", "still")
_SEATED_SHARE = 0.22  # of those actions
_WIDE_STANCE_SHARE = 0.2
# How much of the trunk's twist, bend and lean each part has.
_TRUNK_SHARES = {"pelvis": [0.25, 0.5, 0.1], "spine1": [0.5, 0.7, 0.45], "spine2": [0.8, 0.9, 0.8], "spine3": [1, 1, 1]}


def _sway(rng: np.random.Generator, t_s: np.ndarray, count: int) -> np.ndarray:
    """Slow, smooth signals (N, count) between -1 and 1."""
    rates_rad_s, phases = rng.uniform(0.8, 3.6, (count, 2)), rng.uniform(0, 2 * np.pi, (count, 2))
    return np.sin(t_s[:, None, None] * rates_rad_s + phases).mean(-1)


def _repetitions(rng: np.random.Generator, t_s: np.ndarray, move_s: tuple[float, float]) -> np.ndarray:
    """(N, 1): goes from 0 to nearly 1 and back, again and again, with short pauses."""
    key_t_s, keys = [-rng.uniform(0, 3)], [np.zeros(1)]
    while key_t_s[-1] <= t_s[-1]:
        for level, longest_pause_s in ((rng.uniform(0.8, 1), 0.6), (0.0, 0.3)):
            arrival_s = key_t_s[-1] + rng.uniform(*move_s)
            key_t_s += [arrival_s, arrival_s + rng.uniform(0.01, longest_pause_s)]
            keys += [np.array([level])] * 2
    return eased_keys(key_t_s, keys, t_s)


def _stance(rng: np.random.Generator, action: str, is_seated: bool) -> np.ndarray:
    """Where the two ankles (2, 3) are planted."""
    half_width, stagger = rng.uniform(0.09, 0.2), rng.normal(0, 0.04)
    wide_share = {"leg": 0, "crouch": 0.6}.get(action, _WIDE_STANCE_SHARE)
    if not is_seated and rng.random() < wide_share:
        half_width, stagger = rng.uniform(0.14, 0.32), rng.uniform(-0.35, 0.35)
    ahead = rng.uniform(0.48, 0.62) if is_seated else -0.03
    return np.outer(_X_SIGNS, [half_width, 0, stagger]) + np.array([0, _ANKLE_HEIGHT, ahead])


def _highest_hips(hip_joints: np.ndarray, ankles: np.ndarray) -> np.ndarray:
    """(N,): how far the hip joints (N, 2, 3) can rise with both ankles (2, 3) in reach."""
    legs = hip_joints - ankles
    room = np.sqrt(_LONGEST_LEG**2 - legs[..., 0] ** 2 - legs[..., 2] ** 2) - legs[..., 1]
    return -_LEG_SOFTNESS * np.logaddexp(*(-room.T / _LEG_SOFTNESS))


def _lifted_ankle(rng: np.random.Generator, hip: np.ndarray, planted: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """The path (N, 3) of a left ankle that is raised or kicked: forwards, sideways or backwards."""
    bearing = np.radians(rng.choice([10, 80, 165], p=[0.45, 0.4, 0.15]) + rng.uniform(-15, 15))
    highest_deg = np.interp(np.cos(bearing), [-1, 0, 1], [45, 55, 85])
    raised = np.radians(rng.uniform(28, highest_deg))
    direction = np.array([np.sin(raised) * np.sin(bearing), -np.cos(raised), np.sin(raised) * np.cos(bearing)])
    is_straight = rng.random() < 0.55
    goal = hip + direction * (rng.uniform(0.97, 0.99) if is_straight else rng.uniform(0.55, 0.9))
    # The foot rises before it travels, so that it does not scrape the floor.
    return planted + (goal - planted) * lift ** np.array([1.5, 1, 1.5])


def _leg_rotations(legs: np.ndarray, knee_axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The thighs' and shins' rotations (N, 2, 3, 3), for `legs` (N, 2, 3) from hip to ankle and hinges (2, 3)."""
    knee_forwards = unit(np.cross(legs, knee_axes))
    hinges = unit(np.cross(knee_forwards, legs))
    knees = middle_joint(legs, LEG_BONE_LENGTH, knee_forwards)
    up_bones = unit(np.stack([-knees, knees - legs]))
    thighs, shins = np.stack([np.broadcast_to(hinges, up_bones.shape), up_bones, np.cross(hinges, up_bones)], axis=-1)
    return thighs, shins


def _pose_trunk(rotations: np.ndarray, angles_deg: np.ndarray, gaze_deg: np.ndarray, head_posture: np.ndarray) -> None:
    """Share the trunk's twist, bend and lean (N, 3) out from the pelvis to the chest, and put the head on top."""
    angles_rad = np.radians(angles_deg)[:, None] * list(_TRUNK_SHARES.values())
    rotations[:, [JOINT[part] for part in _TRUNK_SHARES]] = euler_to_matrix("YXZ", *np.moveaxis(angles_rad, -1, 0))
    half_gaze = euler_to_matrix("YX", *np.radians(gaze_deg.T) / 2)
    rotations[:, JOINT["neck"]] = rotations[:, JOINT["spine3"]] @ half_gaze
    rotations[:, JOINT["head"]] = rotations[:, JOINT["neck"]] @ half_gaze @ head_posture


def _pose_arms(rotations: np.ndarray, rng: np.random.Generator, t_s: np.ndarray, action: str, is_seated: bool) -> None:
    """The left arm leads. While the legs or trunk move, the arms mostly rest or are held in one pose."""
    arms_lead = action in ("one arm", "mirrored arms", "both arms")
    is_paired = action == "mirrored arms" or (not arms_lead and rng.random() < 0.6)
    style = ArmStyle(is_seated or action == "crouch", is_paired, holds_still=not arms_lead)
    left = (gesturing_arm if arms_lead or rng.random() < 0.45 else resting_arm)(rng, t_s, style)
    right = left if is_paired else (gesturing_arm if action == "both arms" else resting_arm)(rng, t_s, style)
    for side, poses in (("left", left), ("right", right)):
        tremor = np.radians(1.2) * _sway(rng, t_s, poses.shape[1])
        rotations[:, ARM_PARTS[side]] = rotations[:, JOINT["spine3"], None] @ arm_rotations(poses + tremor, side)


def gesture_motion(draws: Draws, length_s: float, head_posture: np.ndarray) -> Motion:
    """Make a motion of at least this length. `head_posture` (3, 3) is the head's rotation against the neck."""
    rng = draws.generator("gesture")
    action = draws.note("gesture", str(rng.choice(list(_ACTION_SHARES), p=list(_ACTION_SHARES.values()))))
    is_seated = draws.chance("seated", _SEATED_SHARE if action in _SEATED_ACTIONS else 0)
    t_s = np.arange(int(length_s * _FPS) + 4) / _FPS
    restlessness = rng.uniform(0.05, 0.3) if action == "still" else rng.uniform(0.5, 1.3)
    sway = restlessness * _sway(rng, t_s, 7)
    effort = _repetitions(rng, t_s, (0.35, 1.1) if action == "leg" else (0.8, 1.6))

    planted = _stance(rng, action, is_seated)
    trunk_deg = rng.normal([0, 2, 0], [6, 3, 2]) + sway[:, :3] * [8, 3, 3]
    hips = np.zeros((len(t_s), 3))
    if not is_seated:
        hips += rng.normal(0, 0.015) * _X + sway[:, 3:4] * 0.025 * _X + sway[:, 4:5] * 0.015 * _Z
    # The hips move so as to keep the weight over the feet.
    if action == "leg":
        hips += planted[1, 0] * (0.4 + 0.5 * effort) * _X
        trunk_deg += effort * rng.uniform([-8, -8, 0], [8, 6, 10])
    elif action == "crouch":
        trunk_deg += effort * [0, rng.uniform(10, 35), 0]
        hips -= effort * 0.14 * _Z
    elif action == "trunk":
        twist_bend_lean_deg = rng.uniform([-45, -10, -28], [45, 65, 28]) * rng.permutation([1, 0.6, 0.2])
        trunk_deg += effort * twist_bend_lean_deg
        hips += effort * [0.002 * twist_bend_lean_deg[2], 0, -0.002 * twist_bend_lean_deg[1]]

    rotations = np.zeros((len(t_s), len(JOINT), 3, 3))
    _pose_trunk(rotations, trunk_deg, rng.normal(0, [12, 5]) + sway[:, 5:] * [20, 7], head_posture)
    _pose_arms(rotations, rng, t_s, action, is_seated)

    across_hips = (rotations[:, JOINT["pelvis"]] @ _X)[:, None] * HALF_HIP_WIDTH * _X_SIGNS[:, None]
    hips[:, 1] = rng.uniform(0.54, 0.68) if is_seated else _highest_hips(hips[:, None] + across_hips, planted)
    if action == "crouch":
        hips[:, 1] -= effort[:, 0] * rng.uniform(0.1, 0.4)
    hip_joints = hips[:, None] + across_hips
    ankles = np.tile(planted, (len(t_s), 1, 1))
    if action == "leg":
        ankles[:, 0] = _lifted_ankle(rng, hip_joints[:, 0], planted[0], effort)

    toes_out = euler_to_matrix("Y", np.radians(rng.uniform(0, 18, 2)) * _X_SIGNS)
    thighs, shins = _leg_rotations(ankles - hip_joints, toes_out @ _X)
    for part, pair in {"hip": thighs, "knee": shins, "ankle": toes_out, "foot": toes_out}.items():
        rotations[:, [JOINT[f"left_{part}"], JOINT[f"right_{part}"]]] = pair
    quats = with_steady_signs(matrix_to_quat(rotations))
    if action == "leg":  # A foot in the air turns with its shin.
        foot, shin = quats[:, JOINT["left_ankle"]], quats[:, JOINT["left_knee"]]
        lifted_foot = unit(foot + effort**2 * (same_hemisphere(shin, foot) - foot))
        quats[:, JOINT["left_ankle"]] = quats[:, JOINT["left_foot"]] = lifted_foot

    whole = np.array([[0, len(t_s) - 1]])
    motion = Motion(_FPS, quats.astype(np.float32), hips.astype(np.float32), whole)
    return motion.mirrored() if rng.random() < 0.5 else motion
