"""Drawing frames. Triangles race for a sample with an atomic maximum of their depth keys."""

from typing import NamedTuple

from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.gpu.atomics import atomic_max
from synth_core.gpu.kernel import GpuKernel, divide, unravel
from synth_core.kernels import rule
from synth_core.lanes import load, store, to_float
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS
from synth_renderers.kernels import mesh, shading, steps
from synth_renderers.kernels.vectors import Vector, add_scaled

_ROW_BITS, _COLUMN_BITS = TILE_ROWS.bit_length() - 1, TILE_COLUMNS.bit_length() - 1  # Shifts stand for divisions.


class FirstTiles(NamedTuple):
    """The job that sets the tiles which are drawn whatever the bisection finds."""

    is_whole: Buffer  # (N,) uint8
    lamp_tiles: Buffer  # (N, rows, columns) uint8, or no frames
    tiles: Buffer


class Drawing(NamedTuple):
    """The job that draws the set tiles of the frames in `shot.drawn`, and interpolates their other tiles."""

    shot: shading.Shot
    bisection: steps.Bisection  # with a span for each of those frames, unless all their tiles are set
    keys: Buffer  # (C, H, W, 8) int32, zero before and after: for the first C of those frames, which have the cast
    touched: Buffer  # (C, H, W) uint8, likewise: spares most pixels from reading their keys


@GpuKernel
def set_first_tile(job: FirstTiles, item: int) -> None:
    """Set or clear one tile."""
    place = unravel(item, job.tiles.shape[1], job.tiles.shape[2])
    job.tiles[place] = job.is_whole[place[0]] | (job.lamp_tiles[place] if len(job.lamp_tiles) else 0)


@rule
def _tile_of(frame: int, y: int, x: int) -> tuple[int, int, int]:
    return frame, y >> _ROW_BITS, x >> _COLUMN_BITS


@rule
def _sample_place(shot: shading.Shot, y: int, x: int, sample: int) -> tuple[f32, f32]:
    return load(shot.sample_offsets, (0, sample)) + to_float(x), load(shot.sample_offsets, (1, sample)) + to_float(y)


@GpuKernel
def draw_face(job: Drawing, item: int) -> None:
    """One face in one frame claims the samples that it covers."""
    shot = job.shot
    place, face = divide(item, shot.corners.shape[1])
    frame, size = shot.drawn[place], (shot.frames.shape[1], shot.frames.shape[2])
    triangle = mesh.set_up_triangle(
        shot.vertices, shot.corners, shot.vertex_rows[frame], face, size, shading.SAMPLE_REACH
    )
    scale = shading.depth_scale(shot, frame)
    for y in range(triangle.top, triangle.bottom):
        for x in range(triangle.left, triangle.right):
            if not load(shot.tiles, _tile_of(frame, y, x)):
                continue
            for sample in range(shading.SAMPLES):
                dx, dy = _sample_place(shot, y - triangle.top, x - triangle.left, sample)
                key = shading.sample_key(scale, triangle, face, dx, dy)
                if key:
                    atomic_max(job.keys, (place, y, x, sample), key)
                    store(job.touched, (place, y, x), 1)


@rule
def _samples_to_shade(shot: shading.Shot, frame: int, keys: Buffer) -> int:
    for sample in range(shading.SAMPLES):
        if not shading.on_same_surface(shot, frame, load(keys, sample), load(keys, 0)):
            return shading.SAMPLES
    return shading.SMOOTH_SAMPLES


@rule
def _resolve(shot: shading.Shot, frame: int, y: int, x: int, keys: Buffer) -> Vector:
    """The mean of a pixel's shaded samples. It clears their keys."""
    cast, count = (f32(0), f32(0), f32(0)), _samples_to_shade(shot, frame, keys)
    for sample in range(count):
        if load(keys, sample):
            px, py = _sample_place(shot, y, x, sample)
            shaded = shading.shade_sample(shot, shading.sample_lookup(shot, frame, px, py, load(keys, sample)))
            cast = add_scaled(cast, shaded, f32(1) / to_float(count))
    for sample in range(shading.SAMPLES):
        store(keys, sample, 0)
    return cast


@GpuKernel
def finish_pixel(job: Drawing, item: int) -> None:
    """Shade a pixel if its tile is set, and interpolate it if not."""
    shot = job.shot
    place, y, x = unravel(item, shot.frames.shape[1], shot.frames.shape[2])
    frame, cast = load(shot.drawn, place), (f32(0), f32(0), f32(0))
    if not load(shot.tiles, _tile_of(frame, y, x)):
        steps.interpolate(job.bisection, place, y, x)
        return
    if place < len(job.touched) and load(job.touched, (place, y, x)):
        cast = _resolve(shot, frame, y, x, job.keys[place, y, x])
        store(job.touched, (place, y, x), 0)
        store(shot.tiles, _tile_of(frame, y, x), steps.SHOWS_CAST)
    shading.shade_pixel(shot, frame, y, x, cast)


@GpuKernel
def refine_tile(job: steps.Bisection, item: int) -> None:
    """Test a tile that was drawn. One thread adds up its errors, so that they round the same way every time."""
    span, tile_y, tile_x = unravel(item, job.tiles.shape[1], job.tiles.shape[2])
    if job.spans[span, steps.SECOND_HALF] == steps.NO_FRAME:
        return
    if job.tiles[job.spans[span, steps.MIDDLE], tile_y, tile_x]:
        left, top, bottom = steps.tile_bounds(job.frames, tile_y, tile_x)
        errors = f32(0)
        for y in range(top, bottom):
            for x in range(left, left + TILE_COLUMNS):
                errors += steps.squared_error(job, span, y, x)
        steps.refine(job, span, tile_y, tile_x, errors)
