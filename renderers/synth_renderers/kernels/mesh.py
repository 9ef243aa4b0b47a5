"""The vertices and triangles of people and meshes."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp
from synth_core.kernels import rule
from synth_core.lanes import (
    Float,
    Index,
    Int,
    Mask,
    any_lane,
    broadcast,
    float_to_bits,
    load,
    load_quad,
    select,
    sqrt,
    store_quad,
    to_float,
    to_int,
)
from synth_renderers.kernels.lens import PINHOLE, Lens, distort
from synth_renderers.kernels.optics import NEAR_M, irradiance
from synth_renderers.kernels.vectors import Vector, add_scaled, affine, column, dot, rotate, row, scaled, transform

_FLATTEST_M = f32(1e-3)
_SEAM = f32(-2e-4)  # Neighbours overlap by this share, so that rounding opens no cracks between them.


class Skinning(NamedTuple):
    """The job that poses and projects vertices. N, the number of frames, is a multiple of 16."""

    rest: Buffer  # (V, 3)
    normals: Buffer  # (V, 3)
    bones: Buffer  # (V, K) int32, heaviest first
    weights: Buffer  # (V, K)
    lights: Buffer
    pose_offsets: Buffer  # (3 P, N), for the first P vertices, which may be none
    transforms: Buffer  # (bones * 12, N): rest pose to world
    projections: Buffer  # (12, N): world to homogeneous pixels
    lens: Lens
    vertices: Buffer  # (N, 4 V): x, y, w and shade of each


class Triangle(NamedTuple):
    """At (left + dx, top + dy), corner k's weight times w is `at_corner[k] + per_x[k] dx + per_y[k] dy`."""

    left: Int
    right: Int
    top: Int
    bottom: Int
    at_corner: Vector
    per_x: Vector
    per_y: Vector


@rule
def skin_vertex(job: Skinning, vertex: int, frame: Index) -> tuple[Vector, Vector]:
    """Position and normal in the world."""
    zero = broadcast(f32(0), frame)
    point = normal = (zero, zero, zero)
    rest = add_scaled(point, row(job.rest, vertex), f32(1))
    if 3 * vertex < len(job.pose_offsets):
        rest = add_scaled(rest, column(job.pose_offsets, 3 * vertex, frame), f32(1))
    for slot in range(job.bones.shape[1]):
        weight = load(job.weights, (vertex, slot))
        if weight == f32(0):
            break
        matrix = affine(job.transforms, 12 * load(job.bones, (vertex, slot)), frame)
        point = add_scaled(point, transform(matrix, rest), weight)
        normal = add_scaled(normal, rotate(matrix, row(job.normals, vertex)), weight)
    return point, scaled(normal, f32(1) / sqrt(dot(normal, normal) + f32(1e-12)))


@rule
def perspective(lens: Lens, point: Vector) -> Vector:
    """Homogeneous pixels to x, y and w."""
    if lens.model == PINHOLE:
        w = f32(1) / select(abs(point[2]) < _FLATTEST_M, _FLATTEST_M, point[2])
        return point[0] * w, point[1] * w, w
    # What is behind a lens has no place in its image, so it goes just in front, where the near plane cuts it off.
    w = f32(1) / max(point[2], _FLATTEST_M)
    behind_m = max(_FLATTEST_M - point[2], f32(0))
    x, y = distort(lens, (point[0] + lens.cx * behind_m) * w, (point[1] + lens.cy * behind_m) * w)
    return x, y, w


@rule
def project_vertex(job: Skinning, vertex: int, frame: Index) -> None:
    """Pose, light and project one vertex."""
    point, normal = skin_vertex(job, vertex, frame)
    x, y, w = perspective(job.lens, transform(affine(job.projections, 0, frame), point))
    store_quad(job.vertices, (frame, 4 * vertex), (x, y, w, irradiance(job.lights, point, normal)))


@rule
def vertex_values(vertices: Buffer, frame: int, numbers: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """x, y, w and shade, each at three vertices."""
    a, b = load_quad(vertices, (frame, 4 * numbers[0])), load_quad(vertices, (frame, 4 * numbers[1]))
    c = load_quad(vertices, (frame, 4 * numbers[2]))
    return (a[0], b[0], c[0]), (a[1], b[1], c[1]), (a[2], b[2], c[2]), (a[3], b[3], c[3])


@rule
def corner_values(vertices: Buffer, corners: Buffer, frame: int, face: Index) -> tuple[Vector, Vector, Vector, Vector]:
    """`vertex_values` at a face's corners. `corners` (3, T) int32 holds each face's vertices."""
    return vertex_values(vertices, frame, column(corners, 0, face))


@rule
def _pixel_span(values: Vector, reach: np.float32, size: int, whole: Mask) -> tuple[Float, Float]:
    """The pixels whose centre comes within `reach` of the values' range, as a half-open range."""
    low, high = min(min(values[0], values[1]), values[2]), max(max(values[0], values[1]), values[2])
    limit = to_float(size)
    first = limit - to_float(to_int(clamp(limit + reach - low, f32(0), limit)))
    last = to_float(to_int(clamp(high + reach + f32(1), f32(0), limit)))
    return select(whole, f32(0), first), select(whole, limit, last)


@rule
def _beside_view(values: Vector, w: Vector, reach: np.float32, size: int) -> Mask:
    """Whether a face lies wholly past one side of the view, along x or y. The sign of w unmirrors what is behind."""
    first, last = -reach, to_float(size) + reach
    past_first = max(max((values[0] - first) * w[0], (values[1] - first) * w[1]), (values[2] - first) * w[2])
    past_last = min(min((values[0] - last) * w[0], (values[1] - last) * w[1]), (values[2] - last) * w[2])
    return (past_first < f32(0)) | (past_last > f32(0))


@rule
def set_up_triangle(
    vertices: Buffer, corners: Buffer, frame: int, face: Index, size: tuple[int, int], reach: Float
) -> Triangle:
    """A face in the image, with no pixel if it faces away. It holds behind the camera too, so nothing is split."""
    x, y, w, _ = corner_values(vertices, corners, frame, face)
    area = (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])
    reaches_behind = min(min(w[0], w[1]), w[2]) < f32(0)
    left, right = _pixel_span(x, reach, size[1], reaches_behind)
    top, bottom = _pixel_span(y, reach, size[0], reaches_behind)
    shows = (area * w[0] * w[1] * w[2] < f32(0)) & (max(max(w[0], w[1]), w[2]) > f32(0)) & (left < right)
    shows &= min(min(w[0], w[1]), w[2]) < f32(1 / NEAR_M)
    if any_lane(reaches_behind):  # Such a face is tried in every pixel, so it pays to leave out those beside the view.
        is_beside = _beside_view(x, w, reach, size[1]) | _beside_view(y, w, reach, size[0])
        bottom = select(is_beside, top, bottom)
    x0, x1, x2 = x[0] - left, x[1] - left, x[2] - left
    y0, y1, y2 = y[0] - top, y[1] - top, y[2] - top
    a, b, c = scaled(w, f32(1) / area)
    at_corner = (x1 * y2 - x2 * y1) * a, (x2 * y0 - x0 * y2) * b, (x0 * y1 - x1 * y0) * c
    per_x = (y1 - y2) * a, (y2 - y0) * b, (y0 - y1) * c
    per_y = (x2 - x1) * a, (x0 - x2) * b, (x1 - x0) * c
    return Triangle(
        to_int(left), to_int(right), to_int(top), to_int(select(shows, bottom, top)), at_corner, per_x, per_y
    )


@rule
def hit_triangle(triangle: Triangle, dx: Float, dy: Float) -> tuple[Mask, Float, Vector]:
    """Whether a point is inside and beyond the near plane, its w, and its corners' weights times w."""
    weights = add_scaled(add_scaled(triangle.at_corner, triangle.per_y, dy), triangle.per_x, dx)
    w = weights[0] + weights[1] + weights[2]
    inside = (min(min(weights[0], weights[1]), weights[2]) > _SEAM * w) & (w < f32(1 / NEAR_M))
    return inside, w, weights


@rule
def face_key(w: Float, face: int) -> Int:
    """The `depth_key` of a face that is hit at this w."""
    return (np.int64(float_to_bits(w)) << 32) | face


@rule
def depth_key(triangle: Triangle, face: int, dx: Float, dy: Float) -> Int:
    """Zero for a miss. Of the keys of one sample, the largest is the nearest face's."""
    inside, w, _ = hit_triangle(triangle, dx, dy)
    return face_key(w, face) if inside else 0


@rule
def key_face(key: int) -> int:
    """The face of a `depth_key`."""
    return key & 0xFFFFFFFF
