"""Painting and lighting textures, and packing their pyramids, with a thread for each texel."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import mix
from synth_core.gpu.kernel import GpuKernel, divide
from synth_core.kernels import rule
from synth_core.lanes import load, to_float
from synth_renderers.kernels import painting
from synth_renderers.kernels.optics import irradiance
from synth_renderers.kernels.vectors import add_scaled, row


class FaceLight(NamedTuple):
    """The job that makes a coarse image of the light on a face."""

    lights: Buffer
    face: Buffer  # (4, 3): its corner, its two edges and its normal
    levels: Buffer


class LayerPainting(NamedTuple):
    """The job that paints a `Layer` into a pyramid's finest level."""

    left: int
    top: int
    columns: int
    padded_columns: int
    tile: Buffer
    row_starts: Buffer  # (rows, 2): from `find_row_starts`
    u_step: np.float32
    v_step: np.float32
    stains: Buffer
    covered: Buffer  # (L, 4) int32: the left, top, columns and rows of each later layer
    light: Buffer  # a coarse image of the whole face
    texels: Buffer  # (H, W) uint16


class Levels(NamedTuple):
    """The job that halves a level, or packs it with the next."""

    fine: Buffer
    coarse: Buffer
    pairs: Buffer  # (H, W, 2) int32: the fine level's part of `Shot.texels`


@GpuKernel
def light_probe(job: FaceLight, item: int) -> None:
    """The light at the middle of one cell."""
    rows, columns = job.levels.shape
    y, x = divide(item, columns)
    u, v = (to_float(x) + f32(0.5)) / to_float(columns), (to_float(y) + f32(0.5)) / to_float(rows)
    point = add_scaled(add_scaled(row(job.face, 0), row(job.face, 1), u), row(job.face, 2), v)
    job.levels[y, x] = irradiance(job.lights, point, row(job.face, 3))


@rule
def _stretched(grid: Buffer, y: int, x: int, rows: int, columns: int) -> f32:
    """A texel of a coarse image that is stretched to this size."""
    above, below, down = painting.between_cells(to_float(y) + f32(0.5), to_float(grid.shape[0]), to_float(rows))
    left, right, across = painting.between_cells(to_float(x) + f32(0.5), to_float(grid.shape[1]), to_float(columns))
    upper = mix(load(grid, (above, left)), load(grid, (above, right)), across)
    return mix(upper, mix(load(grid, (below, left)), load(grid, (below, right)), across), down)


@GpuKernel
def paint_texel(job: LayerPainting, item: int) -> None:
    """Paint and light a texel, unless a later layer has it."""
    own_y, own_x = divide(item, job.columns)
    y, x, (rows, columns) = job.top + own_y, job.left + own_x, job.texels.shape
    is_shown = x < columns
    for layer in range(len(job.covered)):
        dx, dy = x - job.covered[layer, 0], y - job.covered[layer, 1]
        is_shown &= not (0 <= dx < job.covered[layer, 2] and 0 <= dy < job.covered[layer, 3])
    if is_shown:
        u = job.row_starts[own_y, 0] + job.u_step * to_float(own_x)
        v = job.row_starts[own_y, 1] + job.v_step * to_float(own_x)
        stain = _stretched(job.stains, own_y, own_x, len(job.row_starts), job.padded_columns)
        albedo = painting.stained(painting.tile_value(job.tile, u, v), stain)
        job.texels[y, x] = painting.texel_of(albedo * _stretched(job.light, y, x, rows, columns))


@rule
def _texel(fine: Buffer, y: int, x: int) -> int:
    return np.int32(load(fine, (painting.mirrored(y, fine.shape[0]), painting.mirrored(x, fine.shape[1]))))  # type: ignore[return-value]


@rule
def _filtered_down(fine: Buffer, y: int, x: int) -> int:
    before = _texel(fine, y - 2, x), _texel(fine, y - 1, x)
    after = _texel(fine, y + 1, x), _texel(fine, y + 2, x)
    return painting.halving_filter(before[0], before[1], _texel(fine, y, x), after[0], after[1])


@GpuKernel
def halve_texel(job: Levels, item: int) -> None:
    """Fill in a texel of the coarse level."""
    coarse_y, coarse_x = divide(item, job.coarse.shape[1])
    fine, y, x = job.fine, 2 * coarse_y, 2 * coarse_x
    before = _filtered_down(fine, y, x - 2), _filtered_down(fine, y, x - 1)
    after = _filtered_down(fine, y, x + 1), _filtered_down(fine, y, x + 2)
    total = painting.halving_filter(before[0], before[1], _filtered_down(fine, y, x), after[0], after[1])
    job.coarse[coarse_y, coarse_x] = painting.halved_texel(total)


@rule
def _packed(job: Levels, y: int, x: int) -> int:
    coarse, (rows, columns) = job.coarse, job.coarse.shape
    top, bottom, left, right = y >> 1, min((y + 1) >> 1, rows - 1), x >> 1, min((x + 1) >> 1, columns - 1)
    upper = _texel(coarse, top, left) + _texel(coarse, top, right)
    lower = _texel(coarse, bottom, left) + _texel(coarse, bottom, right)
    return painting.packed_texel(_texel(job.fine, y, x), upper + lower)


@GpuKernel
def pack_texel(job: Levels, item: int) -> None:
    """Pack a texel of the fine level, with the one below it. The last row is paired with itself."""
    rows, columns = job.fine.shape
    y, x = divide(item, columns)
    job.pairs[y, x, 0], job.pairs[y, x, 1] = _packed(job, y, x), _packed(job, min(y + 1, rows - 1), x)
