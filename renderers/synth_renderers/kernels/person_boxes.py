"""The box around as much of a person's surface as is in view, hidden or not."""

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.kernels import rule, unfused_rule
from synth_core.lanes import load, load_quad, store_quad, to_float
from synth_renderers.kernels.labels import Geometry
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.kernels.vectors import Quad

Point = tuple[f32, f32]
NO_BOX = (f32(np.inf), f32(np.inf), f32(-np.inf), f32(-np.inf))  # A box is its left, top, right and bottom.
_IN_VIEW, _BESIDE_VIEW, _BEHIND = range(3)


@rule
def _sight(geometry: Geometry, frame: int, vertex: int) -> tuple[int, Point]:
    """Whether a vertex is in view, beside it or behind it, and its pixel."""
    x, y, w, _ = load_quad(geometry.vertices, (frame, 4 * vertex))
    in_front, half = (w > f32(0)) & (w < f32(1 / NEAR_M)), f32(0.5)
    inside = (x > -half) & (x < to_float(geometry.columns) - half) & (y > -half) & (y < to_float(geometry.rows) - half)
    return (_IN_VIEW if inside else _BESIDE_VIEW) if in_front else _BEHIND, (x, y)


@rule
def joined(box: Quad, other: Quad) -> Quad:
    """The box around two."""
    return min(box[0], other[0]), min(box[1], other[1]), max(box[2], other[2]), max(box[3], other[3])


@rule
def box_of_vertices(geometry: Geometry, frame: int, first: int, end: int) -> tuple[Quad, int]:
    """The box around those of a run of vertices that are in view, and how many those are."""
    box, in_view = NO_BOX, 0
    for vertex in range(first, end):
        sight, (x, y) = _sight(geometry, frame, vertex)
        if sight == _IN_VIEW:
            box, in_view = joined(box, (x, y, x, y)), in_view + 1
    return box, in_view


@rule
def _share_inside(start: f32, end: f32, size: int) -> f32:
    """Along one axis, how much of a step from inside the image stays inside it."""
    last_inside = min(max(end, f32(-0.5)), to_float(size) - f32(0.5))
    return (last_inside - start) / (end - start) if end != start else f32(1)


@unfused_rule
def _part_way(start: f32, end: f32, share: f32) -> f32:
    return start + share * (end - start)


@rule
def with_exits(box: Quad, geometry: Geometry, frame: int, first: int, end: int) -> Quad:
    """A box, grown to where the edges of a run of faces leave the image."""
    for face in range(first, end):
        end_sight, outer = _sight(geometry, frame, load(geometry.corners, (2, face)))
        for corner in range(3):
            sight, inner = _sight(geometry, frame, load(geometry.corners, (corner, face)))
            if sight == _IN_VIEW and end_sight == _BESIDE_VIEW:
                across = _share_inside(inner[0], outer[0], geometry.columns)
                share = min(across, _share_inside(inner[1], outer[1], geometry.rows))
                x, y = _part_way(inner[0], outer[0], share), _part_way(inner[1], outer[1], share)
                box = joined(box, (x, y, x, y))
            end_sight, outer = sight, inner
    return box


@rule
def store_box(boxes: Buffer, frame: int, box: Quad) -> None:
    """Write a frame's box, or NaN if it holds nothing."""
    nothing = f32(np.nan)
    store_quad(boxes, (frame, 0), box if box[0] <= box[2] else (nothing, nothing, nothing, nothing))
