"""Reaches and gestures of one arm, made from random numbers.

All is for the left arm, in the chest's frame, in leg lengths from the midpoint of the hips. An arm's pose is six
angles in radians: its swing upwards and forwards from the T-pose, its outward twist, the elbow's bend, and the
hand's roll and bend. Unlike Euler angles, swing and twist have no singularity within a shoulder's range.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from synth_motions.easing import eased_keys
from synth_motions.rotations import euler_to_matrix, unit
from synth_motions.stick_figure import ARM_BONE_LENGTH, HALF_SHOULDER_WIDTH, SHOULDER_HEIGHT, middle_joint

_SHOULDER = np.array([HALF_SHOULDER_WIDTH, SHOULDER_HEIGHT, 0])
_MIRROR = np.outer([-1, 1, 1], [-1, 1, 1])  # Times a rotation matrix, it swaps left and right.
_TWIST, _ELBOW = 2, 3

_MOST_ELBOW_BEND_RAD = np.radians(148)
_MOST_SWING_RAD = np.radians(135)
_MOST_BACKWARDS_SINE = np.sin(np.radians(50))
_TWIST_RANGE_RAD = np.radians(95)  # on either side of the easiest twist

# The elbow, mid-forearm, wrist and fingers keep out of these shapes, which allow for the arm's own thickness.
_ALONG_FOREARM = np.array([0, 0.15, 0.3, 0.45])
_TORSO_CENTRE, _TORSO_RADII = np.array([0, 0.25, 0.03]), np.array([0.24, 0.43, 0.21])
_HEAD_CENTRE, _HEAD_RADIUS = np.array([0, 0.82, 0.06]), 0.17
_LAP_HEIGHT, _LAP_HALF_WIDTH = 0.11, 0.31
_NEAREST_TO_MIDLINE = 0.01  # for a hand whose partner mirrors it

# A move is checked at these shares of its way, and at these phases of its oscillation.
_CHECKED_PROGRESS = np.r_[np.linspace(0.05, 0.95, 16), np.ones(8)][:, None]
_CHECKED_PHASES = np.arange(len(_CHECKED_PROGRESS)) * 2 * np.pi * 3 / 8
_TRIES = 6
_LEAD_IN_S = (1.0, 3.0)  # An arm starts this long before the clip, which so finds it at any stage of a gesture.
_BACK_TO_REST_SHARE = 0.35


@dataclass(frozen=True)
class ArmStyle:
    """What one arm does through a clip."""

    is_seated: bool = False
    is_paired: bool = False  # The other arm mirrors it.
    holds_still: bool = False


@dataclass(frozen=True)
class _Gesture:
    """A pose, the oscillation about it, and the time that the arm takes to get there and stays there."""

    pose: np.ndarray
    move_s: float
    hold_s: float
    sine: np.ndarray = field(default_factory=lambda: np.zeros(6))
    cosine: np.ndarray = field(default_factory=lambda: np.zeros(6))

    @property
    def key(self) -> np.ndarray:
        return np.concatenate([self.pose, self.sine, self.cosine])


def _oscillated(keys: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """The poses (N, 6) of gestures' keys (N, 18) at these phases."""
    pose, sine, cosine = keys[:, :6], keys[:, 6:12], keys[:, 12:]
    return pose + sine * np.sin(phases)[:, None] + cosine * np.cos(phases)[:, None]


def _swung(upwards: np.ndarray, forwards: np.ndarray, twist: np.ndarray | float) -> np.ndarray:
    """The upper arm's rotations (..., 3, 3)."""
    bearing = np.arctan2(forwards, upwards)
    return euler_to_matrix("XZX", bearing, np.hypot(upwards, forwards), -bearing - twist)


def _swing_towards(direction: np.ndarray) -> np.ndarray:
    """The two swing angles that point the upper arm along a unit direction."""
    return np.arccos(direction[0].clip(-1, 1)) * unit(direction[1:])


def _upper_and_forearm(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    upper = _swung(poses[:, 0], poses[:, 1], poses[:, _TWIST])
    return upper, upper @ euler_to_matrix("Y", -poses[:, _ELBOW])


def _easiest_twist(direction: np.ndarray) -> np.ndarray:
    """The middle of the twist's range, which turns outwards as the upper arm rises or comes forwards."""
    return np.radians(20 + 40 * direction[..., 1] + 25 * direction[..., 2])


def _is_possible(poses: np.ndarray, style: ArmStyle) -> bool:
    """Whether all the poses (N, 6) are within the joints' limits, and clear of the body."""
    upper, forearm = (rotation[..., 0] for rotation in _upper_and_forearm(poses))
    is_strained = (
        (np.hypot(poses[:, 0], poses[:, 1]) > _MOST_SWING_RAD)
        | (upper[:, 2] < -_MOST_BACKWARDS_SINE)
        | (np.abs(poses[:, _TWIST] - _easiest_twist(upper)) > _TWIST_RANGE_RAD)
        | (poses[:, _ELBOW] < 0)
        | (poses[:, _ELBOW] > _MOST_ELBOW_BEND_RAD)
    )
    points = _SHOULDER + ARM_BONE_LENGTH * upper + _ALONG_FOREARM[:, None, None] * forearm
    in_torso = ((points - _TORSO_CENTRE) / _TORSO_RADII) ** 2
    collides = in_torso[..., 0] + in_torso[..., 1] ** 4 + in_torso[..., 2] < 1  # a barrel with rounded ends
    collides |= np.linalg.norm(points - _HEAD_CENTRE, axis=-1) < _HEAD_RADIUS
    if style.is_seated:
        collides |= (points[..., 1] < _LAP_HEIGHT) & (points[..., 0] < _LAP_HALF_WIDTH)
    if style.is_paired:
        collides |= points[..., 0] < _NEAREST_TO_MIDLINE
    return not (is_strained.any() or collides.any())


def _hand_angles(rng: np.random.Generator) -> np.ndarray:
    return np.radians(rng.uniform([-60, -20], [20, 20]))


def _aimed(rng: np.random.Generator, raised_deg: float, forwards_deg: float, elbow_deg: float) -> np.ndarray:
    """The pose with the upper arm raised from hanging, in a plane that is turned forwards from the side."""
    raised, forwards = np.radians([raised_deg, forwards_deg])
    direction = np.array([np.sin(raised) * np.cos(forwards), -np.cos(raised), np.sin(raised) * np.sin(forwards)])
    twist = _easiest_twist(direction) + np.radians(rng.uniform(-55, 55))
    return np.array([*_swing_towards(direction), twist, np.radians(elbow_deg), *_hand_angles(rng)])


def _wrist_at(rng: np.random.Generator, wrist: np.ndarray, elbow_towards: list[float]) -> np.ndarray:
    """The pose that puts the wrist at a point, with the elbow pointing roughly one way."""
    reach = wrist - _SHOULDER
    sideways = np.cross(reach, np.cross(elbow_towards + rng.normal(0, 0.15, 3), reach))
    elbow = middle_joint(reach, ARM_BONE_LENGTH, unit(sideways))
    upper, forearm = unit(elbow), unit(reach - elbow)
    swing = _swing_towards(upper)
    along, up, forwards = forearm @ _swung(swing[0], swing[1], twist=0)
    return np.array([*swing, np.arctan2(up, forwards), np.arccos(along.clip(-1, 1)), *_hand_angles(rng)])


def _resting_pose(rng: np.random.Generator, style: ArmStyle) -> np.ndarray:
    """Hanging, or on the lap."""
    if style.is_seated:
        return _wrist_at(rng, rng.uniform([0.19, 0.18, 0.27], [0.25, 0.22, 0.36]), [0.5, -0.5, -1])
    return np.radians(rng.uniform([-81, -5, -20, 6, -15, -5], [-75, 6, 5, 26, 10, 5]))


def _at_ease(rng: np.random.Generator, pose: np.ndarray) -> _Gesture:
    return _Gesture(pose, move_s=rng.uniform(0.5, 1.3), hold_s=rng.uniform(0.02, 0.7))


def _point(rng: np.random.Generator) -> list[_Gesture]:
    """A nearly straight arm: to the side or the front, or anywhere between."""
    return [_at_ease(rng, _aimed(rng, rng.uniform(40, 145), rng.uniform(-15, 110), rng.uniform(2, 25)))]


def _overhead(rng: np.random.Generator) -> list[_Gesture]:
    """An arm stretched high, by way of the side or the front."""
    return [_at_ease(rng, _aimed(rng, rng.uniform(145, 178), rng.uniform(0, 90), rng.uniform(2, 30)))]


def _reach(rng: np.random.Generator) -> list[_Gesture]:
    """Any pose with a bent elbow."""
    return [_at_ease(rng, _aimed(rng, rng.uniform(12, 150), rng.uniform(-35, 120), rng.uniform(25, 140)))]


def _touch(rng: np.random.Generator) -> list[_Gesture]:
    """A hand to the head, the face, the chest or the hip."""
    places: tuple[tuple[list[float], ...], ...] = (  # the corners of a box for the wrist, and the elbow's way
        ([0.2, 0.85, -0.03], [0.32, 1.0, 0.15], [1, 0, 0.2]),
        ([0.05, 0.56, 0.27], [0.18, 0.72, 0.35], [0.4, -1, 0.2]),
        ([0.0, 0.3, 0.27], [0.14, 0.5, 0.35], [1, -1, 0]),
        ([0.29, 0.14, 0.07], [0.35, 0.22, 0.15], [1, 0, -0.6]),
    )
    low, high, elbow_towards = places[rng.integers(len(places))]
    return [_at_ease(rng, _wrist_at(rng, rng.uniform(low, high), elbow_towards))]


def _wave(rng: np.random.Generator) -> list[_Gesture]:
    """The forearm goes to and fro, as in waving, beckoning, knocking or wiping."""
    pose = _aimed(rng, rng.uniform(25, 140), rng.uniform(0, 90), rng.uniform(45, 105))
    pose[_TWIST] += np.radians(20)
    sine = np.radians(rng.uniform([-8, -8, -28, -35, 0, -15], [8, 8, 28, 35, 0, 15]))
    return [_Gesture(pose, rng.uniform(0.5, 1.0), rng.uniform(0.8, 2.5), sine)]


def _circle(rng: np.random.Generator) -> list[_Gesture]:
    """The whole arm draws an ellipse, either way round."""
    pose = _aimed(rng, rng.uniform(55, 130), rng.uniform(0, 90), rng.uniform(5, 60))
    upwards, forwards = np.radians(rng.uniform(8, 30, 2)) * [1, rng.choice([-1, 1])]
    sine, cosine = np.array([[upwards, 0, 0, 0, 0, 0], [0, forwards, 0, 0, 0, 0]])
    return [_Gesture(pose, rng.uniform(0.6, 1.1), rng.uniform(1.0, 2.5), sine, cosine)]


def _strike(rng: np.random.Generator) -> list[_Gesture]:
    """A wind-up and a quick stretch forwards, as in throwing, punching or pushing."""
    wound_up = _aimed(rng, rng.uniform(20, 125), rng.uniform(-25, 25), rng.uniform(80, 130))
    wound_up[_TWIST] += np.radians(25)
    released = _aimed(rng, rng.uniform(50, 125), rng.uniform(60, 110), rng.uniform(5, 25))
    return [_at_ease(rng, wound_up), _Gesture(released, rng.uniform(0.25, 0.5), rng.uniform(0.02, 0.3))]


def _clap(rng: np.random.Generator) -> list[_Gesture]:
    """The hand goes to the body's midline and back."""
    wrist = rng.uniform([0.08, 0.35, 0.33], [0.1, 0.65, 0.45])
    together = _wrist_at(rng, wrist, [0.5, -1, 0])
    apart = _wrist_at(rng, wrist + np.array([rng.uniform(0.1, 0.25), 0, 0]), [0.5, -1, 0])
    together[4:] = apart[4:] = np.radians([-70, 0])  # The palms face each other.
    return [_Gesture((together + apart) / 2, rng.uniform(0.5, 0.9), rng.uniform(1, 2.5), (together - apart) / 2)]


_GESTURE_SHARES: dict[Callable[[np.random.Generator], list[_Gesture]], float] = {
    _point: 0.22, _overhead: 0.12, _reach: 0.18, _touch: 0.15, _wave: 0.11, _circle: 0.07, _strike: 0.08, _clap: 0.07,
}  # fmt: skip


def _next_gestures(rng: np.random.Generator, now: _Gesture, rest: np.ndarray, style: ArmStyle) -> list[_Gesture]:
    """What the arm does next. If nothing that is tried is possible from here, it carries on as it is."""
    for _ in range(_TRIES):
        if now.pose is not rest and rng.random() < _BACK_TO_REST_SHARE:
            gestures = [_at_ease(rng, rest)]
        else:
            kind = rng.choice(len(_GESTURE_SHARES), p=list(_GESTURE_SHARES.values()))
            gestures = list(_GESTURE_SHARES)[kind](rng)
        moves = zip([now, *gestures], gestures)
        keys = [start.key + _CHECKED_PROGRESS * (end.key - start.key) for start, end in moves]
        if _is_possible(_oscillated(np.concatenate(keys), np.tile(_CHECKED_PHASES, len(keys))), style):
            return gestures
    return [now]


def resting_arm(rng: np.random.Generator, t_s: np.ndarray, style: ArmStyle) -> np.ndarray:
    """The poses (N, 6) of an arm that does nothing."""
    return np.tile(_resting_pose(rng, style), (len(t_s), 1))


def gesturing_arm(rng: np.random.Generator, t_s: np.ndarray, style: ArmStyle) -> np.ndarray:
    """The poses (N, 6) of an arm that makes one random gesture after another, or holds one."""
    rest = _resting_pose(rng, style)
    now = _at_ease(rng, rest)
    if style.holds_still:
        return np.tile(_next_gestures(rng, now, rest, style)[-1].pose, (len(t_s), 1))
    key_t_s, keys = [-rng.uniform(*_LEAD_IN_S)], [now.key]
    while key_t_s[-1] <= t_s[-1]:
        gestures = _next_gestures(rng, now, rest, style)
        for gesture in gestures:
            arrival_s = key_t_s[-1] + gesture.move_s
            key_t_s += [arrival_s, arrival_s + gesture.hold_s]
            keys += [gesture.key] * 2
        now = gestures[-1]
    oscillation_hz = rng.uniform(0.7, 2.2)
    return _oscillated(eased_keys(key_t_s, keys, t_s), 2 * np.pi * (oscillation_hz * t_s + rng.random()))


def arm_rotations(poses: np.ndarray, side: str) -> np.ndarray:
    """The rotations (N, 5, 3, 3) of one side's collar, upper arm, forearm, wrist and hand, in the chest's frame."""
    upper, forearm = _upper_and_forearm(poses)
    height = (1 + upper[:, 1, 0]) / 2  # 0 for a hanging arm, and 1 overhead
    collar = euler_to_matrix("Z", np.radians(22 * height**2 - 3))
    hand = forearm @ euler_to_matrix("XZ", *poses[:, 4:].T)
    rotations = np.stack([collar, upper, forearm, hand, hand], axis=1)
    return rotations if side == "left" else rotations * _MIRROR
