"""Laying out a room and its props around the people, and wherever the cameras can get to."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from synth.sampling.action import Action
from synth.scene_config import SceneConfig
from synth_core.draws import Draws
from synth_renderers.boxes import Box

Prop = list[Box]

_WALL_TO_CAMERA_M, _WALL_TO_PERSON_M, _MOST_SPARE_M = 0.6, 1.2, 2.5
_CEILING_M, _HEADROOM_M = (2.7, 4.2), 0.8
_PROP_CLEARANCE_M = 0.35
_TRIES_PER_PROP = 12
_GRID_M = 0.1
# The ranges of width, height and depth, in metres.
_FURNITURE = {
    "crate": ((0.3, 0.8), (0.25, 0.8), (0.3, 0.8)),
    "cabinet": ((0.6, 1.4), (1.2, 2.1), (0.35, 0.6)),
    "bench": ((1.0, 2.0), (0.4, 0.9), (0.4, 0.8)),
    "post": ((0.06, 0.4), (1.6, 2.5), (0.06, 0.4)),
    "table": ((0.8, 1.7), (0.65, 0.9), (0.55, 0.9)),
}
_OCCLUDERS = (((0.05, 0.16), (1.6, 2.5), (0.05, 0.16)), ((0.3, 0.6), (0.5, 1.0), (0.25, 0.4)))
_BOARD_M, _LEG_INSET_M = 0.05, 0.1


def _boxes_of(kind: str, place: np.ndarray, size_m: np.ndarray, heading_rad: float) -> Prop:
    width_m, height_m, depth_m = size_m

    def box(sideways_m: float, low_m: float, high_m: float, own_width_m: float) -> Box:
        x, z = place + sideways_m * np.array([np.cos(heading_rad), -np.sin(heading_rad)])
        return Box((x, (low_m + high_m) / 2, z), (own_width_m, high_m - low_m, depth_m), heading_rad)

    if kind != "table":
        return [box(0, 0, height_m, width_m)]
    legs = [box(side * (width_m / 2 - _LEG_INSET_M), 0, height_m - _BOARD_M, _BOARD_M) for side in (-1, 1)]
    return [box(0, height_m - _BOARD_M, height_m, width_m), *legs]


def _on_grid(rows: np.ndarray) -> np.ndarray:
    """The rows rounded to a grid, each once."""
    cells = np.round(rows / _GRID_M).astype(np.int64)
    low, shape = cells.min(0), tuple(np.ptp(cells, axis=0) + 1)
    # One number for each row, as those sort many times faster.
    numbers = np.unique(np.ravel_multi_index(tuple((cells - low).T), shape))
    return (np.column_stack(np.unravel_index(numbers, shape)) + low) * _GRID_M


def _evenly_picked(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, count).astype(int)]


def _sight_discs(action: Action, reach: np.ndarray) -> np.ndarray:
    """Discs on the floor, as x, z and radius, that cover every line of sight to a person.

    Both a tracking camera and its target move, so the lines join any camera to any part of the person's path.
    """
    cameras = _evenly_picked(reach, 200)[:, None, ::2]
    joints = _evenly_picked(action.joints, 8)[..., ::2]
    pelvis = joints[:, 0]
    girth_m = np.linalg.norm(joints - pelvis[:, None], axis=2).max() + 0.3
    shares = np.linspace(0, 1, 16)[:, None, None, None]
    centres = cameras + shares * (pelvis - cameras)
    radii_m = np.broadcast_to(0.25 + shares * girth_m, (*centres.shape[:3], 1))
    return _on_grid(np.concatenate([centres, radii_m], -1).reshape(-1, 3))


def _is_clear(place: np.ndarray, radius_m: float, discs: np.ndarray) -> bool:
    return bool((cdist(place[None], discs[:, :2]) > radius_m + discs[:, 2]).all())


def _draw_corners(rng: np.random.Generator, joints: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The room's lowest and highest corner."""
    low = np.minimum(reach.min(0) - _WALL_TO_CAMERA_M, joints.min(0) - _WALL_TO_PERSON_M)
    high = np.maximum(reach.max(0) + _WALL_TO_CAMERA_M, joints.max(0) + _WALL_TO_PERSON_M)
    low, high = low - rng.uniform(0, _MOST_SPARE_M, 3), high + rng.uniform(0, _MOST_SPARE_M, 3)
    low[1] = 0
    high[1] = max(rng.uniform(*_CEILING_M), reach[:, 1].max() + _WALL_TO_CAMERA_M, joints[:, 1].max() + _HEADROOM_M)
    return low, high


def draw_room(
    config: SceneConfig, draws: Draws, actions: Sequence[Action], reach: np.ndarray
) -> tuple[Box, list[Prop]]:
    """The room, and each prop as the boxes that it is made of. Only occluders hide the first person."""
    rng, main = draws.generator("layout"), actions[0]
    joints = np.concatenate([action.joints.reshape(-1, 3) for action in actions])
    low, high = _draw_corners(rng, joints, reach)
    room = Box(tuple((low + high) / 2), tuple(draws.note("size_m", (high - low).tolist())))
    props: list[Prop] = []
    wanted = {kind: draws.count(kind, getattr(config, kind)) for kind in ("occluders", "props")}
    if not any(wanted.values()):
        return room, props

    footprints = _on_grid(np.vstack([joints, reach])[:, ::2])
    taken = np.column_stack([footprints, np.full(len(footprints), _PROP_CLEARANCE_M)])
    sight = _sight_discs(main, reach)
    start = main.pelvis[0, ::2]
    for kind, count in wanted.items():
        placed = 0
        for _ in range(count * _TRIES_PER_PROP):
            if kind == "occluders":
                shape, size_m = "occluder", rng.uniform(*np.transpose(_OCCLUDERS[rng.integers(2)]))
                place = start + (reach[0, ::2] - start) * rng.uniform(0.2, 0.7) + rng.normal(0, 0.15, 2)
            else:
                shape = rng.choice(list(_FURNITURE))
                size_m, place = rng.uniform(*np.transpose(_FURNITURE[shape])), rng.uniform(low[::2], high[::2])
            radius_m = np.hypot(size_m[0], size_m[2]) / 2
            place = place.clip(low[::2] + radius_m, high[::2] - radius_m)
            if _is_clear(place, radius_m, taken) and (kind == "occluders" or _is_clear(place, radius_m, sight)):
                props.append(_boxes_of(shape, place, size_m, rng.uniform(0, np.pi)))
                taken = np.vstack([taken, [*place, radius_m]])
                placed += 1
                if placed == count:
                    break
        draws.note(kind, placed)
    return room, props
