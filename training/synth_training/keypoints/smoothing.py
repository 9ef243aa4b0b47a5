"""Making a person's points steady over time. Each function takes all the frames, so it uses later ones too."""

import numpy as np
from scipy.linalg import solveh_banded

from synth_core.joints import JOINT
from synth_training.keypoints.points import JOINTS, OTHER_SIDE

# How a point usually moves, in metres and seconds. Far larger jumps are taken as real, and are not smoothed away.
_USUAL_SPEED, _USUAL_ACCELERATION = 1.0, 20.0
_ROUNDS = 4
_WALK_S, _WALKING_GROWTH_PER_S, _WALKING_LOGIT = 1.0, 0.2, 6.0
_FACING_LOGIT = 1.2  # Real outlines tell front from back less well than ours do.
_LEFT_TORSO, _TORSO_WIDTH_M = [JOINT["left_shoulder"], JOINT["left_hip"]], 0.2
_COST_PER_M, _MOST_COST = 40.0, 8.0  # of a jump between two frames, in log odds
_MEMORY_S = 0.3  # After so long, a jump costs half as much.
_EVIDENCE_S = 0.2  # Frames that are closer make the same mistakes, and count as one.


def _facing(points_m: np.ndarray) -> np.ndarray:
    """(N,): from 1, for someone whom the points show from the front, to -1 for from behind."""
    left_on_right_m = (points_m[:, _LEFT_TORSO, 0] - points_m[:, OTHER_SIDE[_LEFT_TORSO], 0]).mean(1)
    return (left_on_right_m / _TORSO_WIDTH_M).clip(-1, 1)


def facing_evidence(points_m: np.ndarray) -> np.ndarray:
    """(N,): log odds for the other reading, as most people who are filmed face the camera."""
    return -_FACING_LOGIT * _facing(points_m)


def walking_evidence(points_m: np.ndarray, odds: np.ndarray, t_s: np.ndarray) -> np.ndarray:
    """(N,): log odds for the other reading, before a still camera. People walk forwards, so one who grows faces it.

    `odds` (N,) tell how far to trust each frame.
    """
    sizes_m = np.sqrt(points_m[:, :JOINTS].var(1).sum(1)).clip(1e-6)
    log_sizes, growth_per_s = np.log(sizes_m), np.zeros(len(t_s))
    firsts, ends = np.searchsorted(t_s, t_s - _WALK_S), np.searchsorted(t_s, t_s + _WALK_S)
    for frame, near in enumerate(map(slice, firsts, ends)):
        if near.stop - near.start > 4:
            (t_variance, both), (_, size_variance) = np.cov(t_s[near], log_sizes[near], aweights=odds[near], ddof=0)
            steadiness = both**2 / (t_variance * size_variance + 1e-18)  # Someone who crouches and rises has little.
            growth_per_s[frame] = both / t_variance * steadiness**2
    return -_WALKING_LOGIT * _facing(points_m) * np.tanh(growth_per_s / _WALKING_GROWTH_PER_S)


def true_readings(points_m: np.ndarray, swap_logits: np.ndarray, t_s: np.ndarray) -> np.ndarray:
    """(N,): whether each frame is in the other reading, by its own odds and by following on from its neighbours.

    `points_m` (N, POINTS, 2) are about the pelvis. This is Viterbi's algorithm, with two states.
    """
    steps_s = np.diff(t_s)
    evidence = swap_logits * np.minimum(np.append(_EVIDENCE_S, steps_s) / _EVIDENCE_S, 1)
    same_m, swapped_m = (
        np.linalg.norm(later - points_m[:-1], axis=2).mean(1) for later in (points_m[1:], points_m[1:, OTHER_SIDE])
    )
    change_costs = (_COST_PER_M * (swapped_m - same_m) / (1 + steps_s / _MEMORY_S)).clip(-_MOST_COST, _MOST_COST)
    costs, came_from = np.array([0.0, -evidence[0]]), []
    for change_cost, own_evidence in zip(change_costs, evidence[1:]):
        ways = costs + np.array([[0, change_cost], [change_cost, 0]])  # to each state, from each
        came_from.append(ways.argmin(1))
        costs = ways.min(1) - [0, own_evidence]
    states = [int(costs.argmin())]
    for origins in reversed(came_from):
        states.append(int(origins[states[-1]]))
    return np.array(states[::-1], bool)


def _add_penalty(bands: np.ndarray, taps: np.ndarray, weights: np.ndarray) -> None:
    """Add the sum of `weights` times the squares of `taps` (K, M) applied along time, to a banded matrix."""
    for i in range(len(taps)):
        for j in range(i, len(taps)):
            bands[j - i, i : i + taps.shape[1]] += weights * taps[i] * taps[j]


def _applied(taps: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.linalg.norm(sum(tap[:, None] * values[i : i + len(tap)] for i, tap in enumerate(taps)), axis=1)


def smoothed(values_m: np.ndarray, spreads_m: np.ndarray, t_s: np.ndarray) -> np.ndarray:
    """The likeliest path of each point (N, P, D), given how far off (N, P) each sighting may be.

    It is least squares with a penalty on speed and acceleration, reweighted so that the penalties are Cauchy's.
    """
    if len(t_s) < 3:
        return values_m
    per_step = 1 / np.diff(t_s)
    speed = np.stack([-per_step, per_step]) / _USUAL_SPEED
    before, after = per_step[:-1], per_step[1:]
    acceleration = np.stack([before, -before - after, after]) * 2 / (t_s[2:] - t_s[:-2]) / _USUAL_ACCELERATION
    paths = values_m.astype(float)
    for point, (seen, trust) in enumerate(zip(values_m.swapaxes(0, 1), spreads_m.T**-2.0)):
        for turn in range(_ROUNDS):
            bands = np.zeros((3, len(t_s)))
            bands[0] = trust
            for taps in (speed, acceleration):
                weights = 1 / (1 + _applied(taps, paths[:, point]) ** 2) if turn else np.full(taps.shape[1], 0.3)
                _add_penalty(bands, taps, weights)
            paths[:, point] = solveh_banded(bands, trust[:, None] * seen, lower=True, check_finite=False)
    return paths
