"""The CPU's loops over vertices, boxes and whole images. Images are at least 16 pixels wide."""

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import (
    LANES,
    broadcast,
    consecutive,
    lane_value,
    load,
    store,
    sums_of_eight,
)
from synth_renderers.kernels import boxes, mesh, optics, steps
from synth_renderers.kernels.vectors import Vector, row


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
def one_triangle(triangles: mesh.Triangle, lane: int) -> mesh.Triangle:
    """The triangle in one lane."""
    left, right, top = (
        lane_value(triangles.left, lane),
        lane_value(triangles.right, lane),
        lane_value(triangles.top, lane),
    )
    forms = _lane_of(triangles.at_corner, lane), _lane_of(triangles.per_x, lane), _lane_of(triangles.per_y, lane)
    return mesh.Triangle(left, right, top, lane_value(triangles.bottom, lane), forms[0], forms[1], forms[2])


@cpu_kernel
def bisect(job: steps.Bisection) -> None:
    """Interpolate the tiles that were not drawn, and test those that were."""
    _, tile_rows, tile_columns = job.tiles.shape
    for tile_y in range(tile_rows):
        for span in range(len(job.spans)):
            frame, is_last = job.spans[span, steps.MIDDLE], job.spans[span, steps.SECOND_HALF] == steps.NO_FRAME
            for tile_x in range(tile_columns):
                left, top, bottom = steps.tile_bounds(job.frames, tile_y, tile_x)
                xs = consecutive(left)
                if not load(job.tiles, (frame, tile_y, tile_x)):
                    for y in range(top, bottom):
                        steps.interpolate(job, span, y, xs)
                elif not is_last:
                    errors = broadcast(f32(0), xs)
                    for y in range(top, bottom):
                        errors += steps.squared_error(job, span, y, xs)
                    halves = sums_of_eight(errors)
                    steps.refine(job, span, tile_y, tile_x, lane_value(halves, 0) + lane_value(halves, 8))


@cpu_kernel
def blur(frames: Buffer, taps: Buffer, transmission: Buffer, between: Buffer) -> None:
    """Filter down the columns and along the rows, and scale by `transmission`, in place. The border repeats.

    `taps` (R + 1,) run from the centre outwards. `between` (H, W + 2 R) is working memory.
    """
    count, rows, columns = frames.shape
    reach = len(taps) - 1
    for frame in range(count):
        for y in range(rows):
            for start in range(0, columns, LANES):
                x = min(start, columns - LANES)
                store(between, (y, consecutive(reach + x)), optics.blurred_down(frames, taps, frame, y, consecutive(x)))
            for step in range(reach):
                between[y, step], between[y, reach + columns + step] = (
                    between[y, reach],
                    between[y, reach + columns - 1],
                )
        for y in range(rows):
            for start in range(0, columns, LANES):
                x = min(start, columns - LANES)
                total = optics.blurred_across(between, taps, y, consecutive(reach + x))
                store(frames, (frame, y, consecutive(x)), total * load(transmission, (y, consecutive(x))))
