"""Laying out a room and its props around the person and wherever the camera can get to."""

import numpy as np
from scipy.spatial.distance import cdist

from synth.config import SceneConfig
from synth.sampling.camera import Action
from synth_core.draws import Draws

_WALL_CLEARANCE_M = 0.6
_PROP_CLEARANCE_M = 0.35
_TRIES_PER_PROP = 12
# The ranges of width, height and depth, in metres.
_FURNITURE = {
    "crate": ((0.3, 0.8), (0.25, 0.8), (0.3, 0.8)),
    "cabinet": ((0.6, 1.4), (1.2, 2.1), (0.35, 0.6)),
    "bench": ((1.0, 2.0), (0.4, 0.9), (0.4, 0.8)),
    "post": ((0.06, 0.4), (1.6, 2.5), (0.06, 0.4)),
    "table": ((0.8, 1.7), (0.65, 0.9), (0.55, 0.9)),
}
_OCCLUDERS = (((0.05, 0.16), (1.6, 2.5), (0.05, 0.16)), ((0.3, 0.6), (0.5, 1.0), (0.25, 0.4)))


def _boxes_of(kind: str, place: np.ndarray, size: np.ndarray, turn: float) -> list[list[float]]:
    def box(side_m: float, low_m: float, high_m: float, width_m: float) -> list[float]:
        x, z = place + side_m * np.array([np.cos(turn), -np.sin(turn)])
        return [x, (low_m + high_m) / 2, z, width_m / 2, (high_m - low_m) / 2, size[2] / 2, turn]

    if kind != "table":
        return [box(0, 0, size[1], size[0])]
    legs = [box(side * (size[0] / 2 - 0.1), 0, size[1] - 0.05, 0.05) for side in (-1, 1)]
    return [box(0, size[1] - 0.05, size[1], size[0]), *legs]


def draw_boxes(config: SceneConfig, draws: Draws, action: Action, reach: np.ndarray) -> list[np.ndarray]:
    """The room, then each prop as the (n, 7) boxes that it is made of."""
    rng = draws.generator("layout")
    person = action.joints.reshape(-1, 3)
    low = np.minimum(reach.min(0) - _WALL_CLEARANCE_M, person.min(0) - 1.2) - rng.uniform(0, 2.5, 3)
    high = np.maximum(reach.max(0) + _WALL_CLEARANCE_M, person.max(0) + 1.2) + rng.uniform(0, 2.5, 3)
    low[1], high[1] = 0, max(rng.uniform(2.7, 4.2), reach[:, 1].max() + _WALL_CLEARANCE_M, person[:, 1].max() + 0.8)
    draws.note("size_m", (high - low).tolist())
    pieces = [np.array([[*(low + high) / 2, *(high - low) / 2, 0]])]
    wanted = {kind: draws.count(kind, getattr(config, kind)) for kind in ("occluders", "props")}
    if not any(wanted.values()):
        return pieces

    # Discs on the floor that must stay clear: x, z and radius.
    footprints = np.unique(np.round(np.vstack([person, reach])[:, ::2] / 0.1), axis=0) * 0.1
    taken = np.c_[footprints, np.full(len(footprints), _PROP_CLEARANCE_M)]
    # Both a tracking camera and its target move, so sight lines join any camera to any part of the person's path.
    cameras = reach[np.linspace(0, len(reach) - 1, 200).astype(int), ::2]
    centres = action.joints[np.linspace(0, len(action.t_s) - 1, 8).astype(int)][..., ::2]
    girth_m = np.linalg.norm(centres - centres[:, :1], axis=2).max() + 0.3
    shares = np.linspace(0, 1, 16)[:, None, None, None]
    sight = cameras[:, None] + shares * (centres[:, 0] - cameras[:, None])
    sight = np.concatenate([sight, np.broadcast_to(0.25 + shares * girth_m, (*sight.shape[:3], 1))], -1).reshape(-1, 3)
    sight = np.unique(np.round(sight / 0.1).astype(np.int16).view("V6")).view(np.int16).reshape(-1, 3) * 0.1

    towards_camera = reach[0, ::2] - action.joints[0, 0, ::2]
    for kind, count in wanted.items():
        placed = 0
        for _ in range(count * _TRIES_PER_PROP):
            if kind == "occluders":
                shape, size = "occluder", rng.uniform(*np.transpose(_OCCLUDERS[rng.integers(2)]))
                place = action.joints[0, 0, ::2] + towards_camera * rng.uniform(0.2, 0.7) + rng.normal(0, 0.15, 2)
            else:
                shape = rng.choice(list(_FURNITURE))
                size, place = rng.uniform(*np.transpose(_FURNITURE[shape])), rng.uniform(low[::2], high[::2])
            radius_m = np.hypot(size[0], size[2]) / 2
            place = place.clip(low[::2] + radius_m, high[::2] - radius_m)
            discs = (taken,) if kind == "occluders" else (taken, sight)
            if all((cdist(place[None], clear[:, :2]) > radius_m + clear[:, 2]).all() for clear in discs):
                pieces.append(np.array(_boxes_of(shape, place, size, rng.uniform(0, np.pi))))
                taken = np.vstack([taken, [*place, radius_m]])
                if (placed := placed + 1) == count:
                    break
        draws.note(kind, placed)
    return pieces
