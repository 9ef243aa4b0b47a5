"""The CPU's loops for labels. Images are at least 16 pixels wide, and a row's last run overlaps the one before it."""

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32 as f32

from synth_core.kernels import cpu_kernel
from synth_core.lanes import LANES, any_lane, consecutive, lane_bits, load, store
from synth_renderers.kernels import labels
from synth_renderers.kernels.cpu import _one_triangle


@cpu_kernel
def label(hits: labels.Hits) -> None:
    """Label every pixel."""
    geometry = hits.geometry
    frames, rows, columns = hits.w.shape
    for frame in range(frames):
        for first in range(0, geometry.corners.shape[1], LANES):
            triangles = labels.set_up(geometry, frame, consecutive(first), f32(0))
            showing = lane_bits(triangles.top < triangles.bottom)
            while showing:
                lane = trailing_zeros(showing)
                showing &= showing - 1
                triangle = _one_triangle(triangles, lane)
                for y in range(triangle.top, triangle.bottom):
                    for x in range(triangle.left, triangle.right):
                        key = labels.pixel_key(triangle, first + lane, y, x)
                        hits.keys[frame, y, x] = max(hits.keys[frame, y, x], key)
        for y in range(rows):
            for x in range(0, columns, LANES):
                xs = consecutive(min(x, columns - LANES))
                store(hits.w, (frame, y, xs), labels.boxes_w(geometry, frame, y, xs))
            for x in range(columns):
                labels.label_face(hits, (frame, y, x), y, x)


@cpu_kernel
def probe(job: labels.Probes) -> None:
    """Label a few pixels of each frame."""
    geometry, keys = job.hits.geometry, job.hits.keys
    frames, count, _ = job.pixels.shape
    for frame in range(frames):
        for first in range(0, geometry.corners.shape[1], LANES):
            triangles = labels.set_up(geometry, frame, consecutive(first), f32(0))
            for place in range(count if any_lane(triangles.top < triangles.bottom) else 0):
                x, y = load(job.pixels, (frame, place, 0)), load(job.pixels, (frame, place, 1))
                near = lane_bits(labels.spans(triangles, y, x))
                while near:
                    lane = trailing_zeros(near)
                    near &= near - 1
                    key = labels.pixel_key(_one_triangle(triangles, lane), first + lane, y, x)
                    keys[frame, 0, place] = max(keys[frame, 0, place], key)
        for place in range(count):
            labels.label_probe(job, frame, place)


@cpu_kernel
def flow(job: labels.Flow) -> None:
    """Follow every pixel, and find whether it stays visible."""
    pairs, rows, columns = job.first_landed.shape
    for pair in range(pairs):
        for y in range(rows):
            for start in range(0, columns, LANES):
                x = min(start, columns - LANES)
                labels.follow_still(job, pair, y, consecutive(x), consecutive(y * columns + x))
            for x in range(columns):
                labels.follow_face(job, pair, y, x, y * columns + x)
        for point in range(0, rows * columns, LANES):
            labels.check_view(job, pair, consecutive(min(point, rows * columns - LANES)))
        for point in range(rows * columns):
            if job.seen[pair, point]:
                y, x = labels.landing_pixel(job, pair, point)
                job.next_landed[pair, point], job.first_landed[pair, y, x] = job.first_landed[pair, y, x], point + 1
        for face in range(job.hits.geometry.corners.shape[1]):
            labels.hide_behind_face(job, pair, face)
