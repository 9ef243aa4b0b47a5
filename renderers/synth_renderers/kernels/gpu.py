"""The GPU's loops. Triangles race for a sample with an atomic maximum of their depth keys."""

from typing import NamedTuple

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.cuda_backend import cuda, cuda_kernel
from synth_core.kernels import rule
from synth_core.lanes import to_float
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS
from synth_renderers.kernels import boxes, labels, mesh, shading, steps
from synth_renderers.kernels.vectors import add_scaled


class Sampled(NamedTuple):
    """A shot, with the keys of its samples."""

    shot: shading.Shot
    keys: Buffer  # (N or more, H, W, 8) int32, zero before and after
    touched: Buffer  # (N or more, H, W) uint8, likewise: spares most pixels from reading their keys


@rule
def _unravel(item: int, rows: int, columns: int) -> tuple[int, int, int]:
    return item // (rows * columns), item // columns % rows, item % columns


@rule
def _is_drawn(shot: shading.Shot, frame: int, y: int, x: int) -> bool:
    return shot.tiles[frame, y // TILE_ROWS, x // TILE_COLUMNS] != 0


@rule
def _sample_place(shot: shading.Shot, y: int, x: int, sample: int) -> tuple[f32, f32]:
    return shot.sample_offsets[0, sample] + to_float(x), shot.sample_offsets[1, sample] + to_float(y)


@rule
def _samples_to_shade(job: Sampled, frame: int, y: int, x: int) -> int:
    keys = job.keys[frame, y, x]
    for sample in range(shading.SAMPLES):
        if not shading.on_same_surface(job.shot, frame, keys[sample], keys[0]):
            return shading.SAMPLES
    return shading.SMOOTH_SAMPLES


@rule
def _resolve_and_shade(job: Sampled, frame: int, y: int, x: int) -> None:
    shot, cast = job.shot, (f32(0), f32(0), f32(0))
    if job.touched[frame, y, x]:
        count = _samples_to_shade(job, frame, y, x)
        for sample in range(shading.SAMPLES):
            key, job.keys[frame, y, x, sample] = job.keys[frame, y, x, sample], 0
            if key and sample < count:
                px, py = _sample_place(shot, y, x, sample)
                shaded = shading.shade_sample(shot, shading.sample_lookup(shot, frame, px, py, key))
                cast = add_scaled(cast, shaded, f32(1) / to_float(count))
        job.touched[frame, y, x] = 0
        shot.tiles[frame, y // TILE_ROWS, x // TILE_COLUMNS] = steps.SHOWS_CAST
    shading.shade_pixel(shot, frame, y, x, cast)


@cuda_kernel
def project_vertices(job: mesh.Skinning) -> None:
    """A thread for each vertex in each frame."""
    for item in range(cuda.grid(1), len(job.vertices) * len(job.rest), cuda.gridsize(1)):
        mesh.project_vertex(job, item % len(job.rest), item // len(job.rest))


@cuda_kernel
def view_boxes(job: boxes.BoxViews) -> None:
    """A thread for each box in each frame."""
    for item in range(cuda.grid(1), job.order.size, cuda.gridsize(1)):
        boxes.view_box(job, item // job.order.shape[1], item % job.order.shape[1])


@cuda_kernel
def draw_samples(job: Sampled) -> None:
    """A thread for each face in each frame claims the samples that it covers."""
    shot = job.shot
    size = shot.frames.shape[1], shot.frames.shape[2]
    for item in range(cuda.grid(1), len(shot.drawn) * shot.corners.shape[1], cuda.gridsize(1)):
        frame, face = shot.drawn[item // shot.corners.shape[1]], item % shot.corners.shape[1]
        if shot.vertex_rows[frame] == steps.NO_FRAME:
            continue
        triangle = mesh.set_up_triangle(
            shot.vertices, shot.corners, shot.vertex_rows[frame], face, size, shading.SAMPLE_REACH
        )
        for y in range(triangle.top, triangle.bottom):
            for x in range(triangle.left, triangle.right):
                for sample in range(shading.SAMPLES if _is_drawn(shot, frame, y, x) else 0):
                    dx, dy = _sample_place(shot, y - triangle.top, x - triangle.left, sample)
                    key = shading.sample_key(shading.depth_scale(shot, frame), triangle, face, dx, dy)
                    if key:
                        cuda.atomic.max(job.keys, (frame, y, x, sample), key)
                        job.touched[frame, y, x] = 1


@cuda_kernel
def shade(job: Sampled) -> None:
    """A thread for each pixel shades it."""
    shot = job.shot
    _, rows, columns = shot.frames.shape
    for item in range(cuda.grid(1), len(shot.drawn) * rows * columns, cuda.gridsize(1)):
        place, y, x = _unravel(item, rows, columns)
        if _is_drawn(shot, shot.drawn[place], y, x):
            _resolve_and_shade(job, shot.drawn[place], y, x)


@cuda_kernel
def bisect(job: steps.Bisection) -> None:
    """A thread for each tile of each span interpolates it, or tests it if it was drawn."""
    _, tile_rows, tile_columns = job.tiles.shape
    for item in range(cuda.grid(1), len(job.spans) * tile_rows * tile_columns, cuda.gridsize(1)):
        span, tile_y, tile_x = _unravel(item, tile_rows, tile_columns)
        left, top, bottom = steps.tile_bounds(job.frames, tile_y, tile_x)
        was_drawn, errors = job.tiles[job.spans[span, steps.MIDDLE], tile_y, tile_x], f32(0)
        for y in range(top, bottom):
            for x in range(left, left + TILE_COLUMNS):
                if was_drawn:
                    errors += steps.squared_error(job, span, y, x)
                else:
                    steps.interpolate(job, span, y, x)
        steps.refine(job, span, tile_y, tile_x, errors)


@cuda_kernel
def draw_centres(hits: labels.Hits) -> None:
    """A thread for each face in each frame claims the pixels whose centres it covers."""
    faces = hits.geometry.corners.shape[1]
    for item in range(cuda.grid(1), len(hits.w) * faces, cuda.gridsize(1)):
        frame, face = item // faces, item % faces
        triangle = labels.set_up(hits.geometry, frame, face, f32(0))
        for y in range(triangle.top, triangle.bottom):
            for x in range(triangle.left, triangle.right):
                key = labels.pixel_key(triangle, face, y, x)
                if key:
                    cuda.atomic.max(hits.keys, (frame, y, x), key)


@cuda_kernel
def label(hits: labels.Hits) -> None:
    """A thread for each pixel labels it."""
    for item in range(cuda.grid(1), hits.w.size, cuda.gridsize(1)):
        frame, y, x = _unravel(item, hits.w.shape[1], hits.w.shape[2])
        hits.w[frame, y, x] = labels.boxes_w(hits.geometry, frame, y, x)
        labels.label_face(hits, (frame, y, x), y, x)


@cuda_kernel
def draw_probes(job: labels.Probes) -> None:
    """A thread for each face in each frame claims the probed pixels that it covers."""
    faces = job.hits.geometry.corners.shape[1]
    for item in range(cuda.grid(1), len(job.pixels) * faces, cuda.gridsize(1)):
        frame, face = item // faces, item % faces
        triangle = labels.set_up(job.hits.geometry, frame, face, f32(0))
        for probe in range(job.pixels.shape[1] if triangle.top < triangle.bottom else 0):
            x, y = job.pixels[frame, probe, 0], job.pixels[frame, probe, 1]
            if labels.spans(triangle, y, x):
                cuda.atomic.max(job.hits.keys, (frame, 0, probe), labels.pixel_key(triangle, face, y, x))


@cuda_kernel
def label_probes(job: labels.Probes) -> None:
    """A thread for each probed pixel labels it."""
    frames, count, _ = job.pixels.shape
    for item in range(cuda.grid(1), frames * count, cuda.gridsize(1)):
        labels.label_probe(job, item // count, item % count)


@cuda_kernel
def follow(job: labels.Flow) -> None:
    """A thread for each pixel follows it, and lists it where it lands."""
    _, rows, columns = job.first_landed.shape
    for item in range(cuda.grid(1), job.first_landed.size, cuda.gridsize(1)):
        pair, y, x = _unravel(item, rows, columns)
        point = y * columns + x
        labels.follow_still(job, pair, y, x, point)
        labels.follow_face(job, pair, y, x, point)
        labels.check_view(job, pair, point)
        if job.seen[pair, point]:
            y, x = labels.landing_pixel(job, pair, point)
            job.next_landed[pair, point] = cuda.atomic.exch(job.first_landed, (pair, y, x), point + 1)


@cuda_kernel
def hide_behind_faces(job: labels.Flow) -> None:
    """A thread for each face hides the points that land behind it."""
    faces = job.hits.geometry.corners.shape[1]
    for item in range(cuda.grid(1), len(job.pairs) * faces, cuda.gridsize(1)):
        labels.hide_behind_face(job, item // faces, item % faces)
