"""The GPU's loops. Triangles race for a sample with an atomic maximum of their depth keys."""

from typing import NamedTuple

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.cuda_backend import cuda, cuda_kernel
from synth_core.kernels import rule
from synth_core.lanes import to_float
from synth_renderers.kernels import boxes, labels, mesh, shading


class Sampled(NamedTuple):
    """A shot, with the keys of its samples."""

    shot: shading.Shot
    keys: Buffer  # (N or more, H, W, 8) int32, zero before and after
    touched: Buffer  # (N or more, H, W) uint8, likewise: spares most pixels from reading their keys


@rule
def _unravel(item: int, rows: int, columns: int) -> tuple[int, int, int]:
    return item // (rows * columns), item // columns % rows, item % columns


@rule
def _sample_place(shot: shading.Shot, y: int, x: int, sample: int) -> tuple[f32, f32]:
    return shot.sample_offsets[0, sample] + to_float(x), shot.sample_offsets[1, sample] + to_float(y)


@rule
def _resolve_and_shade(job: Sampled, frame: int, y: int, x: int) -> None:
    shot = job.shot
    cover = radiance = w_sum = f32(0)
    for sample in range(shading.SAMPLES if job.touched[frame, y, x] else 0):
        key, job.keys[frame, y, x, sample] = job.keys[frame, y, x, sample], 0
        if key:
            px, py = _sample_place(shot, y, x, sample)
            part = shading.shade_sample(shot, shading.sample_lookup(shot, frame, px, py, key))
            cover, radiance, w_sum = cover + part[0], radiance + part[1], w_sum + part[2]
    job.touched[frame, y, x] = 0
    shading.shade_pixel(shot, frame, y, x, (cover, radiance, w_sum))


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
    for item in range(cuda.grid(1), len(shot.frames) * shot.corners.shape[1], cuda.gridsize(1)):
        frame, face = item // shot.corners.shape[1], item % shot.corners.shape[1]
        triangle = mesh.set_up_triangle(shot.vertices, shot.corners, frame, face, size, shading.SAMPLE_REACH)
        for y in range(triangle.top, triangle.bottom):
            for x in range(triangle.left, triangle.right):
                for sample in range(shading.SAMPLES):
                    dx, dy = _sample_place(shot, y - triangle.top, x - triangle.left, sample)
                    key = shading.sample_key(shot, frame, triangle, face, dx, dy)
                    if key:
                        cuda.atomic.max(job.keys, (frame, y, x, sample), key)
                        job.touched[frame, y, x] = 1


@cuda_kernel
def shade(job: Sampled) -> None:
    """A thread for each pixel shades it."""
    frames = job.shot.frames
    for item in range(cuda.grid(1), frames.size, cuda.gridsize(1)):
        _resolve_and_shade(job, *_unravel(item, frames.shape[1], frames.shape[2]))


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
