"""The CPU's loops. Images are at least 16 pixels wide, and a row's last run overlaps the one before it."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from synth_core.backend import CPU, Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import (
    LANES,
    any_lane,
    broadcast,
    consecutive,
    lane_bits,
    lane_value,
    load,
    prefetch,
    select,
    store,
    sums_of_eight,
    to_float,
)
from synth_renderers.kernels import boxes, mesh, optics, shading
from synth_renderers.kernels.lens import PINHOLE, undistort
from synth_renderers.kernels.vectors import Vector, column, row

_BAND_ROWS = 16


class Scratch(NamedTuple):
    """Working memory for one image."""

    keys: Buffer  # (H, 8 W or more) int32, zero before and after
    touched: Buffer  # (H, W or more) uint8, likewise: set for the first of each pair of pixels that was drawn on
    pairs: Buffer  # those of one row
    sums: Buffer  # (3, W or more): the sums of a row's samples, zero before and after
    lookups: Buffer  # (5, 8 W or more): a row's `Lookup`s or `Footprint`s


def make_scratch(rows: int, columns: int) -> Scratch:
    """Working memory for an image of this size."""
    padded = columns - columns % LANES + 2 * LANES
    samples = shading.SAMPLES * (padded + 2)  # An odd number of cache lines, so that rows do not fight over sets.
    return Scratch(
        keys=CPU.zeros((rows, samples), np.int32),
        touched=np.zeros((rows, padded), np.uint8),
        pairs=np.zeros(padded, np.int64),
        sums=CPU.zeros((3, padded), np.float32),
        lookups=CPU.zeros((len(shading.Lookup._fields), samples), np.float32),
    )


@cpu_kernel
def project_vertices(job: mesh.Skinning) -> None:
    """Pose, light and project every vertex in every frame."""
    for frame in range(0, len(job.vertices), LANES):
        for vertex in range(len(job.rest)):
            mesh.project_vertex(job, vertex, consecutive(frame))


@cpu_kernel
def world_vertices(job: mesh.Skinning, points: Buffer, normals: Buffer) -> None:
    """Pose every vertex in every frame, into `points` and `normals` (N, V, 3)."""
    for frame in range(len(points)):
        for vertex in range(len(job.rest)):
            point, normal = mesh.skin_vertex(job, vertex, frame)
            for axis in range(3):
                points[frame, vertex, axis], normals[frame, vertex, axis] = point[axis], normal[axis]


@cpu_kernel
def light_points(lights: Buffer, points: Buffer, normals: Buffer, levels: Buffer) -> None:
    """The irradiance at each point, into `levels`."""
    for index in range(len(points)):
        levels[index] = optics.irradiance(lights, row(points, index), row(normals, index))


@cpu_kernel
def view_boxes(job: boxes.BoxViews) -> None:
    """Find each box's faces in each view."""
    for frame in range(job.order.shape[0]):
        for slot in range(job.order.shape[1]):
            boxes.view_box(job, frame, slot)


@rule
def _lane_of(vector: Vector, lane: int) -> Vector:
    return lane_value(vector[0], lane), lane_value(vector[1], lane), lane_value(vector[2], lane)


@rule
def _one_triangle(triangles: mesh.Triangle, lane: int) -> mesh.Triangle:
    left, right, top = (
        lane_value(triangles.left, lane),
        lane_value(triangles.right, lane),
        lane_value(triangles.top, lane),
    )
    forms = _lane_of(triangles.at_corner, lane), _lane_of(triangles.per_x, lane), _lane_of(triangles.per_y, lane)
    return mesh.Triangle(left, right, top, lane_value(triangles.bottom, lane), forms[0], forms[1], forms[2])


@rule
def _draw_triangle(shot: shading.Shot, frame: int, face: int, triangle: mesh.Triangle, scratch: Scratch) -> None:
    """Two pixels at a time. One loop for rows and columns leaves the CPU one branch to mispredict."""
    left, keys = triangle.left & ~1, scratch.keys
    x, y = left, triangle.top
    across, down = load(shot.sample_offsets, (0, consecutive(0))), load(shot.sample_offsets, (1, consecutive(0)))
    for _ in range((triangle.bottom - triangle.top) * ((triangle.right - left + 1) >> 1)):
        dx, dy = across + to_float(x - triangle.left), down + to_float(y - triangle.top)
        samples = y, consecutive(shading.SAMPLES * x)
        store(keys, samples, max(load(keys, samples), shading.sample_key(shot, frame, triangle, face, dx, dy)))
        store(scratch.touched, (y, x), 1)
        wraps = x + 2 >= triangle.right
        x, y = select(wraps, left, x + 2), y + wraps


@rule
def _draw_cast(shot: shading.Shot, frame: int, scratch: Scratch) -> tuple[int, int, int, int]:
    """Gives the left, right, top and bottom of what was drawn."""
    size = shot.frames.shape[1], shot.frames.shape[2]
    left, right, top, bottom = size[1], 0, size[0], 0
    for first in range(0, shot.corners.shape[1], LANES):
        for line in range(2 * first, 2 * first + 2 * LANES, LANES):  # A mesh has half as many vertices as faces.
            prefetch(shot.vertices, (frame + 1, line))
        triangles = mesh.set_up_triangle(
            shot.vertices, shot.corners, frame, consecutive(first), size, shading.SAMPLE_REACH
        )
        showing = lane_bits(triangles.top < triangles.bottom)
        while showing:
            lane = trailing_zeros(showing)
            showing &= showing - 1
            triangle = _one_triangle(triangles, lane)
            _draw_triangle(shot, frame, first + lane, triangle, scratch)
            left, right = min(left, triangle.left), max(right, triangle.right)
            top, bottom = min(top, triangle.top), max(bottom, triangle.bottom)
    return left & ~1, right, top, bottom


@rule
def _resolve_row(shot: shading.Shot, frame: int, y: int, count: int, scratch: Scratch) -> None:
    """Shade the samples of a row's touched pairs. Short passes keep more lookups in flight than one long one."""
    lookups = scratch.lookups
    across = load(shot.sample_offsets, (0, consecutive(0)))
    down = load(shot.sample_offsets, (1, consecutive(0))) + to_float(y)
    for pair in range(count):
        x = load(scratch.pairs, pair)
        samples = y, consecutive(shading.SAMPLES * x)
        lookup = shading.sample_lookup(shot, frame, across + to_float(x), down, load(scratch.keys, samples))
        store(scratch.keys, samples, 0)
        store(scratch.touched, (y, x), 0)
        prefetch(shot.frames, (frame, y, x))
        prefetch(scratch.keys, (y + 1, shading.SAMPLES * x))
        for channel in range(len(lookup)):
            store(lookups, (channel, consecutive(LANES * pair)), lookup[channel])
    for pair in range(count):
        x, places = load(scratch.pairs, pair), consecutive(LANES * pair)
        w, u, v = column(lookups, 0, places)
        parts = shading.shade_sample(
            shot, shading.Lookup(w, u, v, load(lookups, (3, places)), load(lookups, (4, places)))
        )
        for channel in range(3):
            sums = sums_of_eight(parts[channel])
            store(scratch.sums, (channel, x), lane_value(sums, 0))
            store(scratch.sums, (channel, x + 1), lane_value(sums, shading.SAMPLES))


@rule
def _lay_cast_over_row(shot: shading.Shot, frame: int, y: int, left: int, right: int, row_sums: Buffer) -> None:
    columns = shot.frames.shape[2]
    for x in range(left, right, LANES):
        xs = consecutive(min(x, columns - LANES))
        sums, room = column(row_sums, 0, xs), load(shot.frames, (frame, y, xs))
        cover, light = sums[0], sums[1]
        if not any_lane(cover > f32(0)):
            continue
        pinhole_x, pinhole_y, _footprint = undistort(shot.lens, to_float(xs), broadcast(to_float(y), xs))
        if boxes.near_prop(shot.boxes, frame, pinhole_x, pinhole_y):
            shading.shade_pixel(shot, frame, y, xs, sums)
            shaded = load(shot.frames, (frame, y, xs))
        else:
            shaded = max(room + (light * load(shot.gains, frame) - cover * room), f32(0))
        store(shot.frames, (frame, y, xs), select(cover > f32(0), shaded, room))
        for channel in range(3):
            store(row_sums, (channel, xs), f32(0))


@cpu_kernel
def render_cast(shot: shading.Shot, scratch: Scratch) -> None:
    """Draw people and meshes over frames that show the boxes. With a pass for each, its textures stay in cache."""
    for frame in range(len(shot.frames)):
        left, right, top, bottom = _draw_cast(shot, frame, scratch)
        for y in range(top, bottom):
            count = 0
            for x in range(left, right, 2):
                store(scratch.pairs, count, x)
                count += load(scratch.touched, (y, x))
            if count:
                _resolve_row(shot, frame, y, count, scratch)
                first, last = scratch.pairs[0], scratch.pairs[count - 1]
                _lay_cast_over_row(shot, frame, y, first - first % LANES, last + 2, scratch.sums)


@rule
def _shade_lone_face(
    shot: shading.Shot, frame: int, y: int, start: int, end: int, view: Buffer, lookups: Buffer
) -> None:
    """Most of a row shows one wall or the floor."""
    for x in range(start, end, LANES):
        forms = boxes.face_forms(view, to_float(consecutive(x)), to_float(y))
        footprint = shading.face_footprint(shot, frame, view, forms, f32(1))
        for channel in range(len(footprint)):
            store(lookups, (channel, consecutive(x)), footprint[channel])
    for x in range(start, end, LANES):
        xs = consecutive(x)
        u, v, level = column(lookups, 0, xs)
        footprint = shading.Footprint(u, v, level, load(lookups, (3, xs)), load(lookups, (4, xs)))
        light = shading.face_radiance(shot, frame, view, footprint, to_float(xs), broadcast(to_float(y), xs))
        shading.store_radiance(shot, frame, y, consecutive(x), light)


@rule
def _shade_row(shot: shading.Shot, frame: int, y: int, lookups: Buffer, empty_room: Buffer) -> None:
    columns, start = shot.frames.shape[2], 0
    while start < columns:
        xs, end, face = consecutive(min(start, columns - LANES)), start, 0
        if len(empty_room):
            pinhole_x, pinhole_y, _ = undistort(shot.lens, to_float(xs), broadcast(to_float(y), xs))
            if not shading.may_change(shot, frame, pinhole_x, pinhole_y):
                store(shot.frames, (frame, y, xs), load(empty_room, (y, xs)) * load(shot.gains, frame))
                start += LANES
                continue
        if shot.lens.model == PINHOLE:  # Through a lens, a row is no straight line on a wall.
            last = min(columns, start + LANES) if len(empty_room) else columns
            face, end = boxes.lone_face(shot.boxes, frame, y, start, last)
            end -= (end - start) % LANES
        if end > start:
            _shade_lone_face(shot, frame, y, start, end, shot.boxes.faces[frame, 0, face], lookups)
            start = end
        else:
            zero = broadcast(f32(0), xs)
            shading.shade_pixel(shot, frame, y, xs, (zero, zero, zero))
            start += LANES


@cpu_kernel
def render_room(shot: shading.Shot, scratch: Scratch, empty_room: Buffer) -> None:
    """Draw the boxes. `empty_room` (H, W) has them with no people, if the camera is still; else it has no rows."""
    frames, rows, _ = shot.frames.shape
    for top in range(0, rows, _BAND_ROWS):  # A band's texels stay in cache from frame to frame.
        for frame in range(frames):
            for y in range(top, min(top + _BAND_ROWS, rows)):
                _shade_row(shot, frame, y, scratch.lookups, empty_room)
