"""The CPU's loops. Images are at least eight pixels wide, and a row's last run overlaps the one before it."""

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from renderers.kernels import boxes, labels, mesh, optics, shading
from renderers.kernels.vectors import Vector, row
from synth_core.backend import Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import LANES, Flag, Real, any_lane, lane_bits, lane_sum, load, pick, run, select, store, to_real


@cpu_kernel
def project_vertices(job: mesh.Skinning) -> None:
    for frame in range(0, len(job.vertices), LANES):
        for vertex in range(len(job.rest)):
            mesh.project_vertex(job, vertex, run(frame))


@cpu_kernel
def world_vertices(job: mesh.Skinning, points: Buffer, normals: Buffer) -> None:
    for frame in range(len(points)):
        for vertex in range(len(job.rest)):
            point, normal = mesh.skin_vertex(job, vertex, frame)
            for axis in range(3):
                points[frame, vertex, axis], normals[frame, vertex, axis] = point[axis], normal[axis]


@cpu_kernel
def light_points(lights: Buffer, points: Buffer, normals: Buffer, levels: Buffer) -> None:
    for index in range(len(points)):
        levels[index] = optics.irradiance(lights, row(points, index), row(normals, index))


@cpu_kernel
def view_boxes(job: boxes.BoxViews) -> None:
    for frame in range(job.order.shape[0]):
        for slot in range(job.order.shape[1]):
            boxes.view_box(job, frame, slot)


@cpu_kernel
def warp(job: optics.Warp) -> None:
    frames, rows, columns = job.frames.shape
    for frame in range(frames):
        for y in range(rows):
            for x in range(0, columns, LANES):
                optics.warp_pixel(job, frame, y, run(min(x, columns - LANES)))


@rule
def _lane_of(vector: Vector, lane: int) -> Vector:
    return pick(vector[0], lane), pick(vector[1], lane), pick(vector[2], lane)


@rule
def _one_triangle(triangles: mesh.Triangle, lane: int) -> mesh.Triangle:
    left, right, top = pick(triangles.left, lane), pick(triangles.right, lane), pick(triangles.top, lane)
    forms = _lane_of(triangles.at_corner, lane), _lane_of(triangles.per_x, lane), _lane_of(triangles.per_y, lane)
    return mesh.Triangle(left, right, top, pick(triangles.bottom, lane), forms[0], forms[1], forms[2])


@rule
def _overwrite(samples: Buffer, index: int, where: Flag, value: Real) -> None:
    """LLVM turns a plain select into a masked store, which takes dozens of cycles on AMD's cores."""
    kept = select(where, f32(0), load(samples, run(index)))
    store(samples, run(index), kept + select(where, value, f32(0)))


@rule
def _draw_triangle(
    shot: shading.Shot, frame: int, face: int, triangle: mesh.Triangle, samples: Buffer, touched: Buffer
) -> None:
    attributes = shading.face_attributes(shot, frame, face)
    dy = load(shot.sample_offsets, (1, run(0)))
    for y in range(triangle.top, triangle.bottom):
        dx = load(shot.sample_offsets, (0, run(0)))
        for pixel in range(y * shot.frames.shape[2] + triangle.left, y * shot.frames.shape[2] + triangle.right):
            inside, w, weights = mesh.hit_triangle(triangle, dx, dy)
            first = 4 * LANES * pixel
            inside &= w > load(samples, run(first))
            values = shading.interpolate(attributes, weights)
            _overwrite(samples, first, inside, w)
            _overwrite(samples, first + LANES, inside, values[0])
            _overwrite(samples, first + 2 * LANES, inside, values[1])
            _overwrite(samples, first + 3 * LANES, inside, values[2])
            store(touched, pixel, 1)
            dx += f32(1)
        dy += f32(1)


@rule
def _draw_body(shot: shading.Shot, frame: int, samples: Buffer, touched: Buffer) -> None:
    size = shot.frames.shape[1], shot.frames.shape[2]
    for first in range(0, shot.corners.shape[1], LANES):
        triangles = mesh.set_up_triangle(shot.vertices, shot.corners, frame, run(first), size, shading.SAMPLE_REACH)
        showing = lane_bits(triangles.top < triangles.bottom)
        while showing:
            lane = trailing_zeros(showing)
            showing &= showing - 1
            _draw_triangle(shot, frame, first + lane, _one_triangle(triangles, lane), samples, touched)


@rule
def _resolve_body(shot: shading.Shot, frame: int, y: int, x: int, samples: Buffer, body: Buffer) -> None:
    first = 4 * LANES * (y * shot.frames.shape[2] + x)
    px, py = load(shot.sample_offsets, (0, run(0))) + to_real(x), load(shot.sample_offsets, (1, run(0))) + to_real(y)
    values = (
        load(samples, run(first + LANES)),
        load(samples, run(first + 2 * LANES)),
        load(samples, run(first + 3 * LANES)),
    )
    cover, radiance, w_sum = shading.shade_sample(shot, frame, px, py, load(samples, run(first)), values)
    store(body, (0, x), lane_sum(cover))
    store(body, (1, x), lane_sum(radiance))
    store(body, (2, x), lane_sum(w_sum))
    store(samples, run(first), f32(0))


@rule
def _shade_row(shot: shading.Shot, frame: int, y: int, body: Buffer, backdrop: Buffer, lookups: Buffer) -> None:
    columns = shot.frames.shape[2]
    per_frame = shot.per_frame[frame]
    start = 0
    while start < columns:
        xs = run(min(start, columns - LANES))
        sums = load(body, (0, xs)), load(body, (1, xs)), load(body, (2, xs))
        if len(backdrop):
            in_shadow = boxes.within(per_frame[shading.SHADOW_IN_IMAGE :], to_real(xs), to_real(y))
            if not in_shadow and not any_lane(sums[0] > f32(0)):
                store(shot.frames, (frame, y, xs), load(backdrop, (y, xs)) * per_frame[shading.GAIN])
                start += LANES
                continue
        face, end = boxes.lone_face(
            shot.boxes, frame, y, start, min(columns, start + LANES) if len(backdrop) else columns
        )
        end -= (end - start) % LANES
        if end > start:
            _shade_lone_face(shot, frame, y, start, end, shot.boxes.faces[frame, 0, face], body, lookups)
            start = end
        else:
            shading.shade_pixel(shot, frame, y, xs, sums)
            start += LANES


@rule
def _shade_lone_face(
    shot: shading.Shot, frame: int, y: int, start: int, end: int, view: Buffer, body: Buffer, lookups: Buffer
) -> None:
    """Most of a row shows one wall or the floor. Short passes over it keep more lookups in flight than one long one."""
    for x in range(start, end, LANES):
        u, v, level = shading.face_lookup(shot, view, *boxes.face_forms(view, to_real(run(x)), to_real(y)))
        store(lookups, (0, run(x)), u)
        store(lookups, (1, run(x)), v)
        store(lookups, (2, run(x)), level)
    for x in range(start, end, LANES):
        xs = run(x)
        light = shading.face_radiance(
            shot, frame, view, load(lookups, (0, xs)), load(lookups, (1, xs)), load(lookups, (2, xs))
        )
        shading.store_radiance(shot, frame, y, xs, light + (load(body, (1, xs)) - load(body, (0, xs)) * light))


@cpu_kernel
def render(
    shot: shading.Shot, samples: Buffer, touched: Buffer, body: Buffer, lookups: Buffer, backdrop: Buffer
) -> None:
    """Scratch: `samples` (H W 32,), `touched` (H W,) uint8, `body` (3, W), zero before and after; `lookups` (3, W).

    `backdrop` is (H, W), the empty room under a camera that does not move, or else has no rows.
    """
    frames, rows, columns = shot.frames.shape
    for frame in range(frames):
        _draw_body(shot, frame, samples, touched)
        for y in range(rows):
            left, right = columns, 0
            for x in range(columns):
                if load(touched, y * columns + x):
                    left, right = min(left, x), x + 1
                    store(touched, y * columns + x, 0)
                    _resolve_body(shot, frame, y, x, samples, body)
            _shade_row(shot, frame, y, body, backdrop, lookups)
            for x in range(left, right):
                for channel in range(3):
                    store(body, (channel, x), f32(0))


@cpu_kernel
def label(job: labels.Geometry) -> None:
    frames, rows, columns = job.w.shape
    for frame in range(frames):
        for first in range(0, job.corners.shape[1], LANES):
            triangles = labels.set_up(job, frame, run(first), f32(0))
            showing = lane_bits(triangles.top < triangles.bottom)
            while showing:
                lane = trailing_zeros(showing)
                showing &= showing - 1
                triangle = _one_triangle(triangles, lane)
                for y in range(triangle.top, triangle.bottom):
                    for x in range(triangle.left, triangle.right):
                        key = mesh.depth_key(
                            triangle, first + lane, to_real(x - triangle.left), to_real(y - triangle.top)
                        )
                        job.keys[frame, y, x] = max(job.keys[frame, y, x], key)
        for y in range(rows):
            for x in range(0, columns, LANES):
                labels.label_boxes(job, frame, y, run(min(x, columns - LANES)))
            for x in range(columns):
                labels.label_body(job, frame, y, x)


@cpu_kernel
def flow(job: labels.Flow) -> None:
    pairs, rows, columns = job.first_landed.shape
    for pair in range(pairs):
        for y in range(rows):
            for start in range(0, columns, LANES):
                x = min(start, columns - LANES)
                labels.follow_still(job, pair, y, run(x), run(y * columns + x))
            for x in range(columns):
                labels.follow_body(job, pair, y, x, y * columns + x)
        for point in range(0, rows * columns, LANES):
            labels.check_view(job, pair, run(min(point, rows * columns - LANES)))
        for point in range(rows * columns):
            if job.seen[pair, point]:
                y, x = labels.landing_pixel(job, pair, point)
                job.next_landed[pair, point], job.first_landed[pair, y, x] = job.first_landed[pair, y, x], point + 1
        for face in range(job.geometry.corners.shape[1]):
            labels.hide_behind_face(job, pair, face)
