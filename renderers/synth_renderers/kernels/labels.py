"""Exact labels at pixel centres: depth, parts, flow, and whether a point is still seen in another frame."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp
from synth_core.kernels import rule
from synth_core.lanes import Float, Index, Mask, broadcast, load, select, store, to_float
from synth_renderers.kernels import mesh
from synth_renderers.kernels.boxes import BoxViews, nearest_box
from synth_renderers.kernels.lens import Lens, undistort
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.kernels.vectors import Vector, affine, dot, scaled, transform

_IN_FRONT = f32(1.0005)  # A surface hides a point if it is nearer by this factor: 1.5 mm at 3 m.
_LARGEST_FLOW_PX = f32(60_000)  # float16 ends at 65,504.
_FLOW_STEP_PX = 1 / 1024
_SIGN_BIT, _HALF_SIGN_BIT = 1 << 31, 1 << 15
_DROPPED_BITS = 13  # of a float32's mantissa, in a float16
_EXPONENT_SHIFT = (127 - 15) << 23  # from a float32's bias to a float16's


class Geometry(NamedTuple):
    """A scene in F views."""

    boxes: BoxViews
    lens: Lens
    rows: int
    columns: int
    vertices: Buffer  # (F or more, 4 V)
    corners: Buffer  # (3, T) int32
    vertex_parts: Buffer  # (V,) uint8
    vertex_instances: Buffer  # (V,) uint8


class Hits(NamedTuple):
    """What some rays meet: those of whole images (F, H, W), or of Q probed pixels (F, 1, Q)."""

    geometry: Geometry
    keys: Buffer  # int64, zero at first, and in the end unless a triangle is in front
    w: Buffer
    parts: Buffer  # uint8, zero at first: 1 + the joint, on a person
    instances: Buffer  # uint8, zero at first: 1 + the person


class Probes(NamedTuple):
    """The job that labels a few pixels of each frame."""

    hits: Hits
    pixels: Buffer  # (F, Q, 2) int32


class Sought(NamedTuple):
    """Q points of one person in F frames, and what the pixel of each must show for the point to count as seen."""

    pixels: Buffer  # (F, Q, 2) int32, inside the image
    instance: int
    own_parts: Buffer  # (F, Q) int32: a bit for each value of `parts` that will do, on that instance
    least_depths_m: Buffer  # (F, Q): anything that is further away will do too


class Flow(NamedTuple):
    """The job that follows every pixel from one frame to another."""

    hits: Hits
    pairs: Buffer  # (P, 2) int32: from which frame to which
    motions: Buffer  # (12, P): homogeneous pixels of a still point, from one frame to the other
    seen: Buffer  # (P, H * W) float32
    flow: Buffer  # (P, H * W, 2)
    # The rest is scratch, with a slot for each pair. The CPU takes the pairs in turn, in one slot that stays in cache.
    targets: Buffer  # (S, 3, H * W): x, y and w in the other frame
    # The points that land on each pixel, as linked lists of 1 + their number.
    first_landed: Buffer  # (S, H, W) int32, zero at first
    next_landed: Buffer  # (S, H * W) int32


@rule
def set_up(geometry: Geometry, frame: int, face: Index, reach: f32) -> mesh.Triangle:
    """A face in one frame, with the pixels whose centres come within `reach` of it."""
    size = geometry.rows, geometry.columns
    return mesh.set_up_triangle(geometry.vertices, geometry.corners, frame, face, size, reach)


@rule
def pixel_key(triangle: mesh.Triangle, face: int, y: int, x: int) -> int:
    """A face's `depth_key` at a pixel's centre."""
    return mesh.depth_key(triangle, face, to_float(x - triangle.left), to_float(y - triangle.top))


@rule
def spans(triangle: mesh.Triangle, y: int, x: int) -> Mask:
    """Whether a pixel lies in the rectangle around a face."""
    return (triangle.left <= x) & (triangle.right > x) & (triangle.top <= y) & (triangle.bottom > y)


@rule
def _point_on_face(geometry: Geometry, frame: int, key: int, y: int, x: int) -> tuple[int, f32, Vector]:
    """The face, w and corner weights at a pixel that has this key."""
    face = mesh.key_face(key)
    triangle = set_up(geometry, frame, face, f32(0))
    _, w, weights = mesh.hit_triangle(triangle, to_float(x - triangle.left), to_float(y - triangle.top))
    return face, w, scaled(weights, f32(1) / w)


@rule
def boxes_w(geometry: Geometry, frame: int, y: int, x: Index) -> Float:
    """The w of the nearest box at a pixel's centre."""
    pinhole_x, pinhole_y, _ = undistort(geometry.lens, to_float(x), broadcast(to_float(y), x))
    return nearest_box(geometry.boxes, frame, pinhole_x, pinhole_y)


@rule
def label_face(hits: Hits, place: tuple[int, int, int], y: int, x: int) -> None:
    """Label the pixel whose values lie at `place` by its nearest face, unless a box is in front of that."""
    if hits.keys[place]:
        geometry = hits.geometry
        face, w, weights = _point_on_face(geometry, place[0], hits.keys[place], y, x)
        if w > hits.w[place]:
            corner = select(weights[0] >= max(weights[1], weights[2]), 0, select(weights[1] >= weights[2], 1, 2))
            vertex = geometry.corners[corner, face]
            hits.w[place] = w
            hits.parts[place], hits.instances[place] = geometry.vertex_parts[vertex], geometry.vertex_instances[vertex]
        else:
            hits.keys[place] = 0


@rule
def label_probe(job: Probes, frame: int, probe: int) -> None:
    """Label one probed pixel, once every face has been drawn."""
    x, y = job.pixels[frame, probe, 0], job.pixels[frame, probe, 1]
    job.hits.w[frame, 0, probe] = boxes_w(job.hits.geometry, frame, y, x)
    label_face(job.hits, (frame, 0, probe), y, x)


@rule
def shows_point(found: tuple[int, int, f32], instance: int, own_parts: int, least_depth_m: f32) -> Mask:
    """Whether a pixel with this instance, part and depth shows a point of `Sought`. Its `py_func` takes arrays."""
    found_instance, part, depth_m = found
    return ((found_instance == instance) & ((own_parts >> part) & 1 == 1)) | (depth_m > least_depth_m)


@rule
def as_half(bits: int) -> int:
    """The bits of a float32 as those of the nearest float16, as NumPy has it. Flow is never subnormal or infinite."""
    magnitude = bits & (_SIGN_BIT - 1)
    to_nearest_even = (1 << (_DROPPED_BITS - 1)) - 1 + ((magnitude >> _DROPPED_BITS) & 1)
    rounded = max(np.int32(magnitude - _EXPONENT_SHIFT + to_nearest_even), np.int32(0)) >> _DROPPED_BITS
    return rounded | (_HALF_SIGN_BIT if bits < 0 else 0)  # type: ignore[return-value]


@rule
def _displacement(target: Float, start: Float, w: Float) -> Float:
    """Zero behind the camera, and for mere rounding, so that a still room has no flow at all."""
    moves = (abs(target - start) > f32(_FLOW_STEP_PX)) & (w > f32(0)) & (w < f32(1 / NEAR_M))
    return select(moves, clamp(target - start, -_LARGEST_FLOW_PX, _LARGEST_FLOW_PX), f32(0))


@rule
def _slot(job: Flow, pair: int) -> int:
    return min(pair, len(job.targets) - 1)


@rule
def _store_target(job: Flow, pair: int, y: int, x: Index, point: Index, target: Vector) -> None:
    store(job.flow, (pair, point, 0), _displacement(target[0], to_float(x), target[2]))
    store(job.flow, (pair, point, 1), _displacement(target[1], to_float(y), target[2]))
    store(job.targets, (_slot(job, pair), 0, point), target[0])
    store(job.targets, (_slot(job, pair), 1, point), target[1])
    store(job.targets, (_slot(job, pair), 2, point), target[2])


@rule
def follow_still(job: Flow, pair: int, y: int, x: Index, point: Index) -> None:
    """Where the pixel's surface would be seen if it stood still. `point` is y * W + x."""
    geometry = job.hits.geometry
    px, py, _ = undistort(geometry.lens, to_float(x), broadcast(to_float(y), x))
    z = f32(1) / load(job.hits.w, (job.pairs[pair, 0], y, x))
    moved = transform(affine(job.motions, 0, pair), (px * z, py * z, z))
    _store_target(job, pair, y, x, point, mesh.perspective(geometry.lens, moved))


@rule
def follow_face(job: Flow, pair: int, y: int, x: int, point: int) -> None:
    """Where the pixel's surface is seen, if it is a person's or a mesh's."""
    geometry = job.hits.geometry
    frame, other = job.pairs[pair, 0], job.pairs[pair, 1]
    if job.hits.keys[frame, y, x]:
        face, _, weights = _point_on_face(geometry, frame, job.hits.keys[frame, y, x], y, x)
        xs, ys, ws, _ = mesh.corner_values(geometry.vertices, geometry.corners, other, face)
        depths = weights[0] / ws[0], weights[1] / ws[1], weights[2] / ws[2]
        w = f32(1) / (depths[0] + depths[1] + depths[2])
        _store_target(job, pair, y, x, point, (dot(xs, depths) * w, dot(ys, depths) * w, w))


@rule
def check_view(job: Flow, pair: int, point: Index) -> None:
    """Mark the point as seen if it lands in the image, with no box in front of it."""
    geometry = job.hits.geometry
    x, y, w = (
        load(job.targets, (_slot(job, pair), 0, point)),
        load(job.targets, (_slot(job, pair), 1, point)),
        load(job.targets, (_slot(job, pair), 2, point)),
    )
    rows, columns = geometry.rows, geometry.columns
    half = f32(0.5)
    seen = (x > -half) & (x < to_float(columns) - half) & (y > -half) & (y < to_float(rows) - half)
    px, py, _ = undistort(geometry.lens, select(seen, x, f32(0)), select(seen, y, f32(0)))
    seen &= (
        (w > f32(0)) & (w < f32(1 / NEAR_M)) & (nearest_box(geometry.boxes, job.pairs[pair, 1], px, py) < w * _IN_FRONT)
    )
    store(job.seen, (pair, point), select(seen, f32(1), f32(0)))


@rule
def landing_pixel(job: Flow, pair: int, point: int) -> tuple[int, int]:
    """The row and column nearest to where a seen point lands."""
    _, rows, columns = job.first_landed.shape
    y, x = (
        int(job.targets[_slot(job, pair), 1, point] + f32(0.5)),
        int(job.targets[_slot(job, pair), 0, point] + f32(0.5)),
    )
    return min(y, rows - 1), min(x, columns - 1)


@rule
def set_up_hider(job: Flow, pair: int, face: Index) -> mesh.Triangle:
    """A face in the pair's second frame, with every pixel that it touches."""
    return set_up(job.hits.geometry, job.pairs[pair, 1], face, f32(0.5))


@rule
def hide_behind(job: Flow, pair: int, triangle: mesh.Triangle) -> None:
    """Test a face against each point that lands near it, at the point's own position and not a pixel's centre."""
    slot, targets = _slot(job, pair), job.targets
    for y in range(triangle.top, triangle.bottom):
        for x in range(triangle.left, triangle.right):
            point = load(job.first_landed, (slot, y, x)) - 1
            while point >= 0:
                dx = load(targets, (slot, 0, point)) - to_float(triangle.left)
                dy = load(targets, (slot, 1, point)) - to_float(triangle.top)
                inside, w, _ = mesh.hit_triangle(triangle, dx, dy)
                if inside & (w > load(targets, (slot, 2, point)) * _IN_FRONT):
                    store(job.seen, (pair, point), f32(0))
                point = load(job.next_landed, (slot, point)) - 1
