"""Laying out a room and its props around the people, and wherever the cameras can get to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from synth.sampling.action import Action
from synth.sampling.props import furniture
from synth.sampling.props.catalogue import draw_prop
from synth.sampling.props.prop import Prop, Rng, Shape
from synth.scene_config import SceneConfig
from synth_core.draws import Draws
from synth_motions.supports import seat_under
from synth_renderers.boxes import Box

_WALL_TO_CAMERA_M, _WALL_TO_PERSON_M = 0.6, 1.2
_SPARE_INDOORS_M, _SPARE_OUTDOORS_M = (0.0, 2.5), (4.0, 7.0)
_CEILING_M, _HEADROOM_M = (2.7, 4.2), 0.8
_SKY_M = furniture.TALLEST_M + 0.5
_PROP_CLEARANCE_M = 0.35
_PROP_TO_WALL_M = 0.02
_AT_WALL_SHARE = 0.5
_TRIES_PER_PROP = 12
_GRID_M = 0.1


@dataclass(frozen=True)
class Layout:
    """A place before it is painted. Outdoors, the room is the box that carries the sky."""

    room: Box
    props: list[Prop]
    outdoors: bool


def _on_grid(rows: np.ndarray) -> np.ndarray:
    """The rows rounded to a grid, each once."""
    cells = np.round(np.ascontiguousarray(rows.T) / _GRID_M).astype(np.int64)  # NumPy is slow along a short axis.
    low = cells.min(1, keepdims=True)
    cells -= low
    shape = tuple(cells.max(1) + 1)
    # One number for each row, as those sort many times faster.
    numbers = np.sort(np.ravel_multi_index(tuple(cells), shape))
    distinct = numbers[np.diff(numbers, prepend=-1) > 0]
    return (np.column_stack(np.unravel_index(distinct, shape)) + low.T) * _GRID_M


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


def _draw_corners(rng: Rng, joints: np.ndarray, reach: np.ndarray, outdoors: bool) -> tuple[np.ndarray, np.ndarray]:
    """The room's lowest and highest corner."""
    low = np.minimum(reach.min(0) - _WALL_TO_CAMERA_M, joints.min(0) - _WALL_TO_PERSON_M)
    high = np.maximum(reach.max(0) + _WALL_TO_CAMERA_M, joints.max(0) + _WALL_TO_PERSON_M)
    spare_m = _SPARE_OUTDOORS_M if outdoors else _SPARE_INDOORS_M
    low, high = low - rng.uniform(*spare_m, 3), high + rng.uniform(*spare_m, 3)
    ceiling_m = _SKY_M if outdoors else rng.uniform(*_CEILING_M)
    low[1], high[1] = 0, max(ceiling_m, reach[:, 1].max() + _WALL_TO_CAMERA_M, joints[:, 1].max() + _HEADROOM_M)
    return low, high


class _FloorPlan:
    """Finds free places on the floor. Each prop takes up a disc. Places are x and z, in metres."""

    def __init__(self, low: np.ndarray, high: np.ndarray, visited: np.ndarray, rng: Rng) -> None:
        """`visited` (P, 3) is wherever people and cameras get to."""
        self._low, self._high, self._rng = low[::2], high[::2], rng
        footprints = _on_grid(visited[:, ::2])
        self._taken = np.column_stack([footprints, np.full(len(footprints), _PROP_CLEARANCE_M)])

    def _inside(self, place: np.ndarray, radius_m: float) -> np.ndarray:
        return place.clip(self._low + radius_m, self._high - radius_m)

    def _take(self, place: np.ndarray, radius_m: float) -> bool:
        """Take a disc if it is free, and say whether it was."""
        if is_free := _is_clear(place, radius_m, self._taken):
            self._taken = np.vstack([self._taken, [*place, radius_m]])
        return is_free

    def _spots(self, prop: Prop, radius_m: float, back_m: float) -> Iterator[tuple[np.ndarray, float]]:
        """Places and headings to try: anywhere, or with the prop's back to a wall."""
        rng = self._rng
        for _ in range(_TRIES_PER_PROP):
            place = self._inside(rng.uniform(self._low, self._high), radius_m)
            if not prop.needs_wall and rng.random() > _AT_WALL_SHARE:
                yield place, rng.uniform(0, 2 * np.pi)
                continue
            axis, inwards, facing = rng.integers(2), rng.choice([-1, 1]), np.zeros(2)
            wall_m = (self._low if inwards > 0 else self._high)[axis]
            place[axis], facing[axis] = wall_m + inwards * (back_m + _PROP_TO_WALL_M), inwards
            yield place, float(np.arctan2(*facing))

    def place_out_of_sight(self, prop: Prop, sight: np.ndarray) -> Prop | None:
        """The prop in a free place that is clear of these discs, or None if none is found."""
        footprint = prop.footprint()
        radius_m = float(np.linalg.norm(footprint, axis=1).max())
        if 2 * radius_m > (self._high - self._low).min():
            return None
        for place, heading_rad in self._spots(prop, radius_m, back_m=-footprint[:, 1].min()):
            if _is_clear(place, radius_m, sight) and self._take(place, radius_m):
                return prop.placed(place, heading_rad)
        return None

    def place_occluders(self, count: int, person: np.ndarray, camera: np.ndarray) -> list[Prop]:
        """Up to so many occluders, in free places near the line between these two."""
        rng, occluders = self._rng, []
        for _ in range(count * _TRIES_PER_PROP):
            prop = furniture.occluder(rng)
            radius_m = float(np.linalg.norm(prop.footprint(), axis=1).max())
            place = self._inside(person + (camera - person) * rng.uniform(0.2, 0.7) + rng.normal(0, 0.15, 2), radius_m)
            if self._take(place, radius_m):
                occluders.append(prop.placed(place, rng.uniform(0, np.pi)))
            if len(occluders) == count:
                break
        return occluders


def draw_layout(
    config: SceneConfig, draws: Draws, actions: Sequence[Action], reach: np.ndarray, models: Sequence[Shape]
) -> Layout:
    """The room and its props. Only occluders hide the first person. `models` are the user's own."""
    rng, main = draws.generator("layout"), actions[0]
    outdoors = draws.chance("outdoors", config.panorama_share if config.panoramas else config.outdoor_share)
    joints = np.concatenate([action.joints.reshape(-1, 3) for action in actions])
    low, high = _draw_corners(rng, joints, reach, outdoors)
    room = Box(tuple((low + high) / 2), tuple(draws.note("size_m", (high - low).tolist())))
    occluder_count, prop_count = draws.count("occluders", config.occluders), draws.count("props", config.props)
    if occluder_count + prop_count == 0:
        return Layout(room, [], outdoors)

    plan = _FloorPlan(low, high, np.vstack([joints, reach]), rng)
    occluders = plan.place_occluders(occluder_count, main.pelvis[0, ::2], reach[0, ::2])
    sight, props = _sight_discs(main, reach), []
    for _ in range(2 * prop_count):  # One that does not fit leaves its turn to another.
        if prop := plan.place_out_of_sight(draw_prop(config, rng, outdoors, models, main.t_s[-1]), sight):
            props.append(prop)
        if len(props) == prop_count:
            break
    draws.note("occluders", len(occluders))
    draws.note("props", len(props))
    return Layout(room, occluders + props, outdoors)


def seats_for(actions: Sequence[Action]) -> list[Prop]:
    """A stool under each person who sits. Other props keep clear of people, and so of these."""
    seats = [seat_under(action.joints) for action in actions]
    return [furniture.stool(seat) for seat in seats if seat is not None]
