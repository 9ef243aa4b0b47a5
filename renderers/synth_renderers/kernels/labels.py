"""Exact labels at pixel centres: depth, parts, flow, and whether a point is still seen in another frame."""

from typing import NamedTuple

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp
from synth_core.kernels import rule
from synth_core.lanes import Float, Index, broadcast, load, select, store, to_float
from synth_renderers.kernels import mesh
from synth_renderers.kernels.boxes import BoxViews, nearest_box
from synth_renderers.kernels.optics import NEAR_M, Lens, undistort
from synth_renderers.kernels.vectors import Vector, affine, dot, scaled, transform

_IN_FRONT = f32(1.0005)  # A surface hides a point if it is nearer by this factor: 1.5 mm at 3 m.
_LARGEST_FLOW_PX = f32(60_000)  # float16 ends at 65,504.
_FLOW_STEP_PX = 1 / 1024


class Geometry(NamedTuple):
    boxes: BoxViews
    lens: Lens
    vertices: Buffer  # (F or more, 4 V)
    corners: Buffer  # (3, T) int32
    vertex_parts: Buffer  # (V,) uint8
    keys: Buffer  # (F, H, W) int64, zero at first
    w: Buffer  # (F, H, W)
    parts: Buffer  # (F, H, W) uint8, zero at first: 1 + the joint, on the body


class Flow(NamedTuple):
    geometry: Geometry
    pairs: Buffer  # (P, 2) int32: from which frame to which
    motions: Buffer  # (12, P): homogeneous pixels of a still point, from one frame to the other
    targets: Buffer  # (P, 3, H * W): x, y and w in the other frame
    seen: Buffer  # (P, H * W) float32
    # The points that land on each pixel, as linked lists of 1 + their number.
    first_landed: Buffer  # (P, H, W) int32, zero at first
    next_landed: Buffer  # (P, H * W) int32
    flow: Buffer  # (P, H * W, 2)


@rule
def set_up(job: Geometry, frame: int, face: Index, reach: f32) -> mesh.Triangle:
    return mesh.set_up_triangle(job.vertices, job.corners, frame, face, (job.w.shape[1], job.w.shape[2]), reach)


@rule
def _body_point(job: Geometry, frame: int, y: int, x: int) -> tuple[int, f32, Vector]:
    """The face, w and corner weights of the body at a pixel that has a key."""
    face = mesh.key_face(job.keys[frame, y, x])
    triangle = set_up(job, frame, face, f32(0))
    _, w, weights = mesh.hit_triangle(triangle, to_float(x - triangle.left), to_float(y - triangle.top))
    return face, w, scaled(weights, f32(1) / w)


@rule
def label_boxes(job: Geometry, frame: int, y: int, x: Index) -> None:
    px, py = undistort(job.lens, to_float(x), broadcast(to_float(y), x))
    store(job.w, (frame, y, x), nearest_box(job.boxes, frame, px, py))


@rule
def label_body(job: Geometry, frame: int, y: int, x: int) -> None:
    if job.keys[frame, y, x]:
        face, w, weights = _body_point(job, frame, y, x)
        if w > job.w[frame, y, x]:
            corner = 0 if weights[0] >= max(weights[1], weights[2]) else 1 if weights[1] >= weights[2] else 2
            job.w[frame, y, x], job.parts[frame, y, x] = w, 1 + job.vertex_parts[job.corners[corner, face]]


@rule
def _displacement(target: Float, start: Float, w: Float) -> Float:
    """Zero behind the camera, and for mere rounding, so that a still room has no flow at all."""
    moves = (abs(target - start) > f32(_FLOW_STEP_PX)) & (w > f32(0))
    return select(moves, clamp(target - start, -_LARGEST_FLOW_PX, _LARGEST_FLOW_PX), f32(0))


@rule
def _store_target(job: Flow, pair: int, y: int, x: Index, point: Index, target: Vector) -> None:
    store(job.flow, (pair, point, 0), _displacement(target[0], to_float(x), target[2]))
    store(job.flow, (pair, point, 1), _displacement(target[1], to_float(y), target[2]))
    store(job.targets, (pair, 0, point), target[0])
    store(job.targets, (pair, 1, point), target[1])
    store(job.targets, (pair, 2, point), target[2])


@rule
def follow_still(job: Flow, pair: int, y: int, x: Index, point: Index) -> None:
    """Where the pixel's surface would be seen if it stood still. `point` is y * W + x."""
    geometry = job.geometry
    px, py = undistort(geometry.lens, to_float(x), broadcast(to_float(y), x))
    z = f32(1) / load(geometry.w, (job.pairs[pair, 0], y, x))
    moved = transform(affine(job.motions, 0, pair), (px * z, py * z, z))
    _store_target(job, pair, y, x, point, mesh.perspective(geometry.lens, moved))


@rule
def follow_body(job: Flow, pair: int, y: int, x: int, point: int) -> None:
    geometry = job.geometry
    frame, other = job.pairs[pair, 0], job.pairs[pair, 1]
    if geometry.parts[frame, y, x]:
        face, _, weights = _body_point(geometry, frame, y, x)
        xs, ys, ws, _ = mesh.corner_values(geometry.vertices, geometry.corners, other, face)
        depths = weights[0] / ws[0], weights[1] / ws[1], weights[2] / ws[2]
        w = f32(1) / (depths[0] + depths[1] + depths[2])
        _store_target(job, pair, y, x, point, (dot(xs, depths) * w, dot(ys, depths) * w, w))


@rule
def check_view(job: Flow, pair: int, point: Index) -> None:
    """Mark the point as seen if it lands in the image, with no box in front of it."""
    geometry = job.geometry
    x, y, w = (
        load(job.targets, (pair, 0, point)),
        load(job.targets, (pair, 1, point)),
        load(job.targets, (pair, 2, point)),
    )
    _, rows, columns = geometry.w.shape
    half = f32(0.5)
    seen = (x > -half) & (x < to_float(columns) - half) & (y > -half) & (y < to_float(rows) - half)
    px, py = undistort(geometry.lens, x, y)
    seen &= (
        (w > f32(0)) & (w < f32(1 / NEAR_M)) & (nearest_box(geometry.boxes, job.pairs[pair, 1], px, py) < w * _IN_FRONT)
    )
    store(job.seen, (pair, point), select(seen, f32(1), f32(0)))


@rule
def landing_pixel(job: Flow, pair: int, point: int) -> tuple[int, int]:
    _, rows, columns = job.first_landed.shape
    y, x = int(job.targets[pair, 1, point] + f32(0.5)), int(job.targets[pair, 0, point] + f32(0.5))
    return min(y, rows - 1), min(x, columns - 1)


@rule
def hide_behind_face(job: Flow, pair: int, face: int) -> None:
    """Test the face against each point that lands near it, at the point's own position and not a pixel's centre."""
    triangle = set_up(job.geometry, job.pairs[pair, 1], face, f32(0.5))
    targets = job.targets[pair]
    for y in range(triangle.top, triangle.bottom):
        for x in range(triangle.left, triangle.right):
            point = job.first_landed[pair, y, x] - 1
            while point >= 0:
                dx, dy = targets[0, point] - to_float(triangle.left), targets[1, point] - to_float(triangle.top)
                inside, w, _ = mesh.hit_triangle(triangle, dx, dy)
                if inside and w > targets[2, point] * _IN_FRONT:
                    job.seen[pair, point] = f32(0)
                point = job.next_landed[pair, point] - 1
