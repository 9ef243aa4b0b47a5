"""Painting textures, and packing them into the pyramids that `sample_texture` reads. The loops here are the CPU's.

A `grid` (G, W) is a coarse image that is already stretched to a texture's width. It is interpolated down the rows.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, mix
from synth_core.kernels import cpu_kernel, rule
from synth_core.lanes import LANES, Float, Int, consecutive, load, load_quad, store, to_float, to_int
from synth_renderers.kernels.optics import TEXEL_WHITE, TEXTURE_LEVELS

DARKEST_ALBEDO, BRIGHTEST_ALBEDO = 0.01, 0.95
_BRIGHTEST_TEXEL = 0xFFFF


@rule
def between_cells(centre: Any, cells: Any, texels: Any) -> tuple[int, int, f32]:
    """A grid's cells before and after a texel's centre, and the later one's share, as `cv2.resize` has them.

    It works in the precision of its arguments: 64 bits on the CPU, and 32 on a GPU.
    """
    place = max(centre * cells / texels - f32(0.5), f32(0))
    before = int(place)
    return before, min(before + 1, int(cells) - 1), f32(place - to_float(before))


@rule
def _fraction(value: Float) -> Float:
    """What follows the point, for a value of zero or more."""
    return value - to_float(to_int(value))


@rule
def _row_start(to_tile: Buffer, axis: int, y: int, columns: int) -> f32:
    """Where a row starts along one axis of the tile. Whole tiles are added, so that no place in the row is negative."""
    return f32((to_tile[axis, 1] * y + to_tile[axis, 2]) % 1 + np.ceil(abs(f32(to_tile[axis, 0])) * columns))


@cpu_kernel
def find_row_starts(to_tile: Buffer, columns: int, starts: Buffer) -> None:
    """Fill `starts` (H, 2) with the u and v at which `lay_tile` would start each row."""
    for y in range(len(starts)):
        starts[y, 0], starts[y, 1] = _row_start(to_tile, 0, y, columns), _row_start(to_tile, 1, y, columns)


@rule
def tile_value(tile: Buffer, u: Float, v: Float) -> Float:
    """A repeating tile at a place of zero or more, which is counted in whole tiles."""
    tile_rows, tile_columns = to_float(len(tile)), to_float((tile.shape[1] >> 1) - 1)
    across = clamp(_fraction(u) * tile_columns, f32(0), tile_columns - f32(1e-3))
    down = clamp(_fraction(v) * tile_rows, f32(0), tile_rows - f32(1e-3))
    left, top = to_float(to_int(across)), to_float(to_int(down))
    around = load_quad(tile, (to_int(top), 2 * to_int(left)))
    west, east = mix(around[0], around[1], down - top), mix(around[2], around[3], down - top)
    return mix(west, east, across - left)


@rule
def stained(albedo: Float, stain: Float) -> Float:
    """An albedo times a factor, within what real surfaces have."""
    return clamp(albedo * stain, f32(DARKEST_ALBEDO), f32(BRIGHTEST_ALBEDO))


@cpu_kernel
def lay_tile(tile: Buffer, to_tile: Buffer, grid: Buffer, albedo: Buffer) -> None:
    """Fill `albedo` (H, whole lanes) with a repeating tile, times a grid.

    `tile` (rows, 2 (columns + 1)) holds each texel with the one below it, and repeats its first column.
    `to_tile` (2, 3) takes a texel's x, y and 1 to a place that is counted in whole tiles.
    """
    rows, columns = albedo.shape
    u_step, v_step = f32(to_tile[0, 0]), f32(to_tile[1, 0])
    for y in range(rows):
        u_start, v_start = _row_start(to_tile, 0, y, columns), _row_start(to_tile, 1, y, columns)
        above, below, share = between_cells(y + 0.5, len(grid), rows)
        for start in range(0, columns, LANES):
            x = consecutive(start)
            value = tile_value(tile, u_start + u_step * to_float(x), v_start + v_step * to_float(x))
            store(albedo, (y, x), stained(value, mix(load(grid, (above, x)), load(grid, (below, x)), share)))


@rule
def texel_of(radiance: Float) -> Int:
    """Radiance as a whole number of 16 bits."""
    return to_int(clamp(radiance * f32(TEXEL_WHITE) + f32(0.5), f32(0), f32(_BRIGHTEST_TEXEL)))


@cpu_kernel
def light_texels(image: Buffer, grid: Buffer, texels: Buffer) -> None:
    """An image times a grid, as whole numbers in `texels` (H, W) uint16."""
    rows, columns = image.shape
    for y in range(rows):
        above, below, share = between_cells(y + 0.5, len(grid), rows)
        for x in range(columns):
            radiance = load(image, (y, x)) * mix(load(grid, (above, x)), load(grid, (below, x)), share)
            store(texels, (y, x), texel_of(radiance))


@rule
def mirrored(index: int, size: int) -> int:
    """An index up to two past either end, reflected about the end."""
    return max(min(abs(index), 2 * (size - 1) - abs(index)), 0)


@rule
def halving_filter(far_before: int, before: int, centre: int, after: int, far_after: int) -> np.int32:
    """32 times a mean that is as sharp as that of two texels, and centred on one."""
    return np.int32(18 * centre + 8 * (before + after) - np.int32(far_before + far_after))


@rule
def halved_texel(filtered_twice: Int) -> Int:
    """A coarser level's texel, from `halving_filter` down the columns and then along the row."""
    return min(max(np.int32((filtered_twice + 512) >> 10), np.int32(0)), np.int32(_BRIGHTEST_TEXEL))


@rule
def packed_texel(fine: Int, sum_of_four_coarse: Int) -> Int:
    """A level's value in the low half, and the next coarser level, interpolated, in the high half."""
    return fine | (((sum_of_four_coarse + 2) >> 2) << 16)


@rule
def _halve(fine: Buffer, coarse: Buffer, line: Buffer) -> None:
    """Coarse texels sit on fine ones, so that the fine grid can hold the coarse level exactly."""
    rows, columns = fine.shape
    for y in range(len(coarse)):
        a, b, c = fine[mirrored(2 * y - 2, rows)], fine[mirrored(2 * y - 1, rows)], fine[2 * y]
        d, e = fine[mirrored(2 * y + 1, rows)], fine[mirrored(2 * y + 2, rows)]
        for x in range(columns):  # `line` has two more on each side.
            store(line, x + 2, halving_filter(load(a, x), load(b, x), load(c, x), load(d, x), load(e, x)))
        for x in (-2, -1, columns):
            line[x + 2] = line[mirrored(x, columns) + 2]
        for x in range(coarse.shape[1]):
            before = load(line, 2 * x), load(line, 2 * x + 1)
            after = load(line, 2 * x + 3), load(line, 2 * x + 4)
            total = halving_filter(before[0], before[1], load(line, 2 * x + 2), after[0], after[1])
            store(coarse, (y, x), halved_texel(total))


@rule
def _pack_row(fine: Buffer, coarse: Buffer, y: int, sums: Buffer, packed: Buffer) -> None:
    rows, columns = coarse.shape
    upper, lower = coarse[y >> 1], coarse[min((y + 1) >> 1, rows - 1)]
    for x in range(columns):
        store(sums, x, load(upper, x) + load(lower, x))
    sums[columns] = sums[columns - 1]
    for x in range(columns):
        on_coarse, between = 2 * load(sums, x), load(sums, x) + load(sums, x + 1)
        store(packed, 2 * x, packed_texel(load(fine, (y, 2 * x)), on_coarse))
        store(packed, 2 * x + 1, packed_texel(load(fine, (y, 2 * x + 1)), between))


@rule
def _pack_level(fine: Buffer, coarse: Buffer, lines: Buffer, pairs: Buffer) -> None:
    """Each packed texel with the one below it. The last row is paired with itself."""
    rows, columns = fine.shape
    _pack_row(fine, coarse, 0, lines[2], lines[0])
    for y in range(rows):
        here, below = lines[y & 1], lines[(y + 1) & 1]
        _pack_row(fine, coarse, min(y + 1, rows - 1), lines[2], below)
        row = pairs[2 * y * columns :]
        for x in range(columns):
            store(row, 2 * x, load(here, x))
            store(row, 2 * x + 1, load(below, x))


@cpu_kernel
def pack_pyramid(levels: tuple[Buffer, ...], lines: Buffer, texels: Buffer) -> None:
    """Fill the coarser `levels` from the first, and pack all into `texels`. `lines` (3, W + 4) int32 is scratch."""
    for level in range(TEXTURE_LEVELS - 1):
        fine, coarse = levels[level], levels[level + 1]
        _halve(fine, coarse, lines[0])
        _pack_level(fine, coarse, lines, texels[2 * fine.size :])
