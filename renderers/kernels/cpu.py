"""The CPU's loops. Images are at least eight pixels wide, and a row's last run overlaps the one before it."""

from numpy import float32 as f32

from renderers.kernels import boxes, labels, mesh, optics, shading
from renderers.kernels.vectors import row
from synth_core.backend import Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import LANES, any_lane, lane_sum, load, run, select, store, to_real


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
def _draw_body(shot: shading.Shot, frame: int, samples: Buffer, spans: Buffer) -> None:
    _, rows, columns = shot.frames.shape
    lanes = run(0)
    offset_x, offset_y = load(shot.sample_offsets, (0, lanes)), load(shot.sample_offsets, (1, lanes))
    for face in range(len(shot.faces)):
        triangle = mesh.set_up_triangle(shot.vertices, shot.faces, frame, face, (rows, columns), shading.SAMPLE_REACH)
        if triangle.left >= triangle.right:
            continue
        attributes = shading.face_attributes(shot, frame, face)
        for y in range(triangle.top, triangle.bottom):
            store(spans, (y, 0), min(load(spans, (y, 0)), triangle.left))
            store(spans, (y, 1), max(load(spans, (y, 1)), triangle.right))
            dy = offset_y + to_real(y - triangle.top)
            for x in range(triangle.left, triangle.right):
                inside, w, weights = mesh.hit_triangle(triangle, offset_x + to_real(x - triangle.left), dy)
                first = 4 * (y * columns + x)
                nearest = load(samples, (first, lanes))
                inside &= w > nearest
                store(samples, (first, lanes), select(inside, w, nearest))
                values = shading.interpolate(attributes, weights)
                store(samples, (first + 1, lanes), select(inside, values[0], load(samples, (first + 1, lanes))))
                store(samples, (first + 2, lanes), select(inside, values[1], load(samples, (first + 2, lanes))))
                store(samples, (first + 3, lanes), select(inside, values[2], load(samples, (first + 3, lanes))))


@rule
def _resolve_body(shot: shading.Shot, frame: int, y: int, x: int, samples: Buffer, body: Buffer) -> None:
    lanes, first = run(0), 4 * (y * shot.frames.shape[2] + x)
    w = load(samples, (first, lanes))
    if any_lane(w > f32(0)):
        px, py = load(shot.sample_offsets, (0, lanes)) + to_real(x), load(shot.sample_offsets, (1, lanes)) + to_real(y)
        values = load(samples, (first + 1, lanes)), load(samples, (first + 2, lanes)), load(samples, (first + 3, lanes))
        cover, radiance, w_sum = shading.shade_sample(shot, frame, px, py, w, values)
        body[0, x], body[1, x], body[2, x] = lane_sum(cover), lane_sum(radiance), lane_sum(w_sum)
        store(samples, (first, lanes), f32(0))


@cpu_kernel
def render(shot: shading.Shot, samples: Buffer, spans: Buffer, body: Buffer, backdrop: Buffer) -> None:
    """Scratch space: `samples` (4 H W, 8) and `body` (3, W), both zero before and after, and `spans` (H, 2).

    `backdrop` is (H, W), the empty room under a camera that does not move, or else has no rows.
    """
    frames, rows, columns = shot.frames.shape
    for frame in range(frames):
        for y in range(rows):
            spans[y, 0], spans[y, 1] = columns, 0
        _draw_body(shot, frame, samples, spans)
        per_frame = shot.per_frame[frame]
        for y in range(rows):
            for x in range(spans[y, 0], spans[y, 1]):
                _resolve_body(shot, frame, y, x, samples, body)
            for start in range(0, columns, LANES):
                xs = run(min(start, columns - LANES))
                sums = load(body, (0, xs)), load(body, (1, xs)), load(body, (2, xs))
                if (
                    len(backdrop)
                    and not any_lane(sums[0] > f32(0))
                    and not boxes.within(per_frame[shading.SHADOW_IN_IMAGE :], to_real(xs), to_real(y))
                ):
                    store(shot.frames, (frame, y, xs), load(backdrop, (y, xs)) * per_frame[shading.GAIN])
                else:
                    shading.shade_pixel(shot, frame, y, xs, sums)
            for x in range(spans[y, 0], spans[y, 1]):
                body[0, x] = body[1, x] = body[2, x] = f32(0)


@cpu_kernel
def label(job: labels.Geometry) -> None:
    frames, rows, columns = job.w.shape
    for frame in range(frames):
        for face in range(len(job.faces)):
            triangle = labels.set_up(job, frame, face, f32(0))
            for y in range(triangle.top, triangle.bottom):
                for x in range(triangle.left, triangle.right):
                    key = mesh.depth_key(triangle, face, to_real(x - triangle.left), to_real(y - triangle.top))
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
        for face in range(len(job.geometry.faces)):
            labels.hide_behind_face(job, pair, face)
