"""The CPU's loops that draw people and meshes: eight samples in a pixel, and two pixels at a time."""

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
from synth_core.tiles import TILE_COLUMNS, TILE_ROWS, tile_grid
from synth_renderers.kernels import boxes, mesh, shading
from synth_renderers.kernels.lens import undistort
from synth_renderers.kernels.steps import NO_FRAME, SHOWS_CAST
from synth_renderers.kernels.vectors import column

_ROW_BITS, _COLUMN_BITS = TILE_ROWS.bit_length() - 1, TILE_COLUMNS.bit_length() - 1  # Shifts stand for divisions.
_FIRST_PIXEL = (1 << shading.SAMPLES) - 1  # of `lane_bits`


class Scratch(NamedTuple):
    """Working memory for one image."""

    keys: Buffer  # (H, 8 W or more) int32, zero before and after
    touched: Buffer  # (H, W or more) uint8, likewise: set for the first of each pair of pixels that was drawn on
    pixels: Buffer  # (W or more, 2): those of one row that were hit, as x and the number of samples to shade
    listed_keys: Buffer  # (8 W or more,): of those samples
    drawn_on: Buffer  # (W or more,): the x of a row's pairs that were drawn on
    sample_x: Buffer  # (8 W or more,): of every sample in a row
    whole_numbers: Buffer  # (H,) float32: 0, 1, 2 and so on. A load is quicker than a conversion.
    bounds: Buffer  # (4, 16) int32 and
    forms: Buffer  # (9, 16): the fields of some `Triangle`s
    tile_counts: Buffer  # (rows + 1, columns + 1) of tiles: how many above and to the left are to be drawn
    sums: Buffer  # (3, W or more): the means of a row's samples, zero before and after
    lookups: Buffer  # (5, 8 W or more): a row's `Lookup`s


def make_scratch(rows: int, columns: int, sample_offsets: np.ndarray) -> Scratch:
    """Working memory for an image of this size. `sample_offsets` are the `Shot`'s."""
    padded = columns - columns % LANES + 2 * LANES
    samples = shading.SAMPLES * (padded + 2)  # An odd number of cache lines, so that rows do not fight over sets.
    sample_x = CPU.empty((samples,), np.float32)
    sample_x[:] = np.add.outer(np.arange(padded + 2), sample_offsets[0, : shading.SAMPLES]).ravel()
    return Scratch(
        keys=CPU.zeros((rows, samples), np.int32),
        touched=np.zeros((rows, padded), np.uint8),
        pixels=np.zeros((padded, 2), np.int64),
        listed_keys=CPU.zeros((samples,), np.int32),
        drawn_on=np.zeros(padded, np.int64),
        sample_x=sample_x,
        whole_numbers=np.arange(rows, dtype=np.float32),
        bounds=CPU.zeros((4, LANES), np.int32),
        forms=CPU.zeros((9, LANES), np.float32),
        tile_counts=np.zeros(np.add(tile_grid(rows, columns), 1), np.int32),
        sums=CPU.zeros((3, padded), np.float32),
        lookups=CPU.zeros((len(shading.Lookup._fields), samples), np.float32),
    )


@rule
def _draw_triangle(shot: shading.Shot, frame: int, face: int, triangle: mesh.Triangle, scratch: Scratch) -> None:
    """Two pixels at a time. One loop for rows and columns leaves the CPU one branch to mispredict."""
    keys, depth_scale = scratch.keys, shading.depth_scale(shot, frame)
    x, y = triangle.left, triangle.top
    for _ in range((triangle.bottom - triangle.top) * ((triangle.right - triangle.left + 1) >> 1)):
        dx = load(scratch.sample_x, consecutive(shading.SAMPLES * (x - triangle.left)))
        dy = load(shot.sample_offsets, (1, consecutive(0))) + load(scratch.whole_numbers, y - triangle.top)
        samples = y, consecutive(shading.SAMPLES * x)
        store(keys, samples, max(load(keys, samples), shading.sample_key(depth_scale, triangle, face, dx, dy)))
        store(scratch.touched, (y, x), 1)
        wraps = x + 2 >= triangle.right
        x, y = select(wraps, triangle.left, x + 2), y + wraps


@rule
def _count_tiles(tiles: Buffer, counts: Buffer) -> int:
    """Fill the summed-area table `counts`, and give the number of tiles that are set."""
    for tile_y in range(tiles.shape[0]):
        in_row = 0
        for tile_x in range(tiles.shape[1]):
            in_row += load(tiles, (tile_y, tile_x))
            store(counts, (tile_y + 1, tile_x + 1), load(counts, (tile_y, tile_x + 1)) + in_row)
    return counts[-1, -1]


@rule
def _meets_set_tile(counts: Buffer, triangle: mesh.Triangle) -> bool:
    left, right = triangle.left >> _COLUMN_BITS, (triangle.right + TILE_COLUMNS - 1) >> _COLUMN_BITS
    top, bottom = triangle.top >> _ROW_BITS, (triangle.bottom + TILE_ROWS - 1) >> _ROW_BITS
    above = load(counts, (top, right)) - load(counts, (top, left))
    return load(counts, (bottom, right)) - load(counts, (bottom, left)) > above


@rule
def _keep_triangles(triangles: mesh.Triangle, scratch: Scratch) -> None:
    """Once in memory, one lane is a plain load. Taken from the vectors, it would store them all again."""
    lanes = consecutive(0)
    for number, bound in enumerate((triangles.left, triangles.right, triangles.top, triangles.bottom)):
        store(scratch.bounds, (number, lanes), bound)
    for corner in range(3):
        store(scratch.forms, (corner, lanes), triangles.at_corner[corner])
        store(scratch.forms, (3 + corner, lanes), triangles.per_x[corner])
        store(scratch.forms, (6 + corner, lanes), triangles.per_y[corner])


@rule
def _kept_triangle(scratch: Scratch, lane: int) -> mesh.Triangle:
    left, right, top = column(scratch.bounds, 0, lane)
    forms = column(scratch.forms, 0, lane), column(scratch.forms, 3, lane), column(scratch.forms, 6, lane)
    return mesh.Triangle(left, right, top, load(scratch.bounds, (3, lane)), forms[0], forms[1], forms[2])


@rule
def _draw_cast(shot: shading.Shot, frame: int, scratch: Scratch) -> tuple[int, int, int, int]:
    """Gives the left, right, top and bottom of what was drawn."""
    size = shot.frames.shape[1], shot.frames.shape[2]
    left, right, top, bottom = size[1], 0, size[0], 0
    for first in range(0, shot.corners.shape[1], LANES):
        triangles = mesh.set_up_triangle(
            shot.vertices, shot.corners, load(shot.vertex_rows, frame), consecutive(first), size, shading.SAMPLE_REACH
        )
        _keep_triangles(triangles, scratch)
        showing = lane_bits(triangles.top < triangles.bottom)
        while showing:
            lane = trailing_zeros(showing)
            showing &= showing - 1
            triangle = _kept_triangle(scratch, lane)
            if not _meets_set_tile(scratch.tile_counts, triangle):
                continue
            _draw_triangle(shot, frame, first + lane, triangle, scratch)
            left, right = min(left, triangle.left), max(right, triangle.right)
            top, bottom = min(top, triangle.top), max(bottom, triangle.bottom)
    return left, right, top, bottom


@rule
def _list_samples(shot: shading.Shot, frame: int, y: int, left: int, right: int, scratch: Scratch) -> tuple[int, int]:
    """List a row's pixels that were hit and the samples to shade, and clear its keys. Gives the lengths of both."""
    pixels = samples = drawn_on = 0
    down = load(shot.sample_offsets, (1, consecutive(0))) + to_float(y)
    follows_pair = False
    for x in range(left, right):
        starts_pair = load(scratch.touched, (y, x)) != 0
        is_touched, follows_pair = starts_pair | follows_pair, starts_pair
        if not is_touched:
            continue
        own_samples = y, consecutive(shading.SAMPLES * x)
        keys = load(scratch.keys, own_samples)
        is_drawn = load(shot.tiles, (frame, y >> _ROW_BITS, x >> _COLUMN_BITS)) != 0
        is_wanted = is_drawn & (lane_bits(keys > 0) & _FIRST_PIXEL != 0)
        is_smooth = lane_bits(shading.on_same_surface(shot, frame, keys, lane_value(keys, 0))) & _FIRST_PIXEL
        count = select(is_smooth == _FIRST_PIXEL, shading.SMOOTH_SAMPLES, shading.SAMPLES)
        # All lanes are stored, and those not wanted are overwritten, which spares a branch that no CPU can predict.
        store(scratch.listed_keys, consecutive(samples), keys)
        store(scratch.lookups, (0, consecutive(samples)), load(scratch.sample_x, own_samples[1]))
        store(scratch.lookups, (1, consecutive(samples)), down)
        store(scratch.pixels, (pixels, 0), x)
        store(scratch.pixels, (pixels, 1), count)
        pixels, samples = pixels + is_wanted, samples + count * is_wanted
        store(scratch.touched, (y, x), 0)
        store(scratch.drawn_on, drawn_on, x)
        drawn_on += starts_pair
        prefetch(shot.frames, (frame, y, x))
        prefetch(scratch.keys, (y + 1, shading.SAMPLES * x))
    for pair in range(drawn_on):
        store(scratch.keys, (y, consecutive(shading.SAMPLES * load(scratch.drawn_on, pair))), 0)
    store(scratch.listed_keys, consecutive(samples), 0)
    return pixels, samples


@rule
def _shade_listed(shot: shading.Shot, frame: int, y: int, pixels: int, samples: int, scratch: Scratch) -> None:
    """Shade the listed samples into `scratch.sums`. Short passes keep more lookups in flight than one long one."""
    lookups = scratch.lookups
    for first in range(0, samples, LANES):
        places = consecutive(first)
        xs, ys = load(lookups, (0, places)), load(lookups, (1, places))
        lookup = shading.sample_lookup(shot, frame, xs, ys, load(scratch.listed_keys, places))
        for channel in range(len(lookup)):
            store(lookups, (channel, places), lookup[channel])
    for first in range(0, samples, LANES):
        places = consecutive(first)
        w, u, v = column(lookups, 0, places)
        lookup = shading.Lookup(w, u, v, load(lookups, (3, places)), load(lookups, (4, places)))
        shaded = shading.shade_sample(shot, lookup)
        for channel in range(3):
            store(lookups, (channel, places), shaded[channel])
    first = 0
    for pixel in range(pixels):
        pixel_x, count = load(scratch.pixels, (pixel, 0)), load(scratch.pixels, (pixel, 1))
        is_own = to_float(consecutive(0)) < to_float(count)
        for channel in range(3):
            own = select(is_own, load(lookups, (channel, consecutive(first))), f32(0))
            store(scratch.sums, (channel, pixel_x), lane_value(sums_of_eight(own), 0) / to_float(count))
        store(shot.tiles, (frame, y >> _ROW_BITS, pixel_x >> _COLUMN_BITS), SHOWS_CAST)
        first += count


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
    for frame in shot.drawn:
        if shot.vertex_rows[frame] == NO_FRAME or not _count_tiles(shot.tiles[frame], scratch.tile_counts):
            continue
        left, right, top, bottom = _draw_cast(shot, frame, scratch)
        for y in range(top, bottom):
            pixels, samples = _list_samples(shot, frame, y, left, right, scratch)
            if pixels:
                _shade_listed(shot, frame, y, pixels, samples, scratch)
                first, last = scratch.pixels[0, 0], scratch.pixels[pixels - 1, 0]
                _lay_cast_over_row(shot, frame, y, first - first % LANES, last + 1, scratch.sums)
