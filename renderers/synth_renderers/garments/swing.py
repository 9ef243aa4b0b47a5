"""How loose cloth and hair lag behind the body, swing and settle: a damped spring for each of a few anchors."""

import functools

import numpy as np

from synth_core.joints import JOINT
from synth_core.keyframes import Curve
from synth_renderers.scene import Person

# The first five go with the charts. Each has its joint, and how fast it swings.
_ANCHORS = [
    ("spine1", 2.2),
    ("left_elbow", 2.8),
    ("right_elbow", 2.8),
    ("left_knee", 2.6),
    ("right_knee", 2.6),
    ("pelvis", 1.2),
    ("head", 1.5),
]
SKIRT, HAIR, SWINGS = 5, 6, len(_ANCHORS)
_JOINTS = [JOINT[name] for name, _ in _ANCHORS]
_RAD_PER_S = 2 * np.pi * np.array([hertz for _, hertz in _ANCHORS])
_DAMPING_RATIO = 0.25
_RATE_HZ, _MEMORY_S = 60, 2.5
_FULL_SWING_M_S2 = 4.0  # A steady acceleration of this much takes cloth most of the way that it can go.
_DRAG_PER_S = 0.7
_SAG = np.array([0.3, 0.6, 0.6, 0.3, 0.3, 0, 0])  # Sleeves hang from an arm that is held out.


def _impulse_responses() -> np.ndarray:
    """(M, SWINGS), scaled so that a steady push of 1 gives 1."""
    t_s = np.arange(_MEMORY_S * _RATE_HZ)[:, None] / _RATE_HZ
    responses = np.exp(-_DAMPING_RATIO * _RAD_PER_S * t_s) * np.sin(np.sqrt(1 - _DAMPING_RATIO**2) * _RAD_PER_S * t_s)
    return responses / responses.sum(0)


_RESPONSES = _impulse_responses()


def _softly_limited(vectors: np.ndarray) -> np.ndarray:
    """Short vectors stay as they are, and none gets longer than 1."""
    return vectors / np.sqrt(1 + (vectors**2).sum(-1, keepdims=True))


def _simulated(person: Person) -> tuple[np.ndarray, np.ndarray]:
    first_s, last_s = person.animation.t_s[[0, -1]]
    moving = int((last_s - first_s) * _RATE_HZ) + 1
    t_s = first_s + np.arange(moving + 1) / _RATE_HZ
    pushes = np.zeros((len(t_s), SWINGS, 3))
    if moving > 2:
        velocities = np.gradient(person.poses(t_s[:moving]).joints[:, _JOINTS], 1 / _RATE_HZ, axis=0)
        pushes[:moving] = -(np.gradient(velocities, 1 / _RATE_HZ, axis=0) + _DRAG_PER_S * velocities)
    # Limited before the spring, which then smooths them. Limiting only its motion would snap cloth from side to side.
    pushes = _softly_limited(pushes / _FULL_SWING_M_S2)
    size = len(t_s) + len(_RESPONSES)
    spectrum = np.fft.rfft(pushes, size, axis=0) * np.fft.rfft(_RESPONSES, size, axis=0)[..., None]
    swings = np.fft.irfft(spectrum, size, axis=0)[: len(t_s)]
    swings[..., 1] -= _SAG
    return t_s, _softly_limited(swings)


@functools.lru_cache(maxsize=32)
def swing_of(person: Person) -> Curve:
    """From times (N,) to each anchor's swing (N, SWINGS, 3) in the world, as a share of the most that it can."""
    if person.swing is not None:
        return Curve(person.animation.t_s, person.swing)
    if person.outfit.cut is None:
        return Curve(np.zeros(1), np.zeros((1, SWINGS, 3)))
    return Curve(*_simulated(person))
