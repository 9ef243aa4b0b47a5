"""Light, textures and the lens."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, mix
from synth_core.kernels import rule
from synth_core.lanes import (
    Float,
    Index,
    Int,
    bits_to_float,
    broadcast,
    float_to_bits,
    load,
    load_quad,
    sqrt,
    store,
    to_float,
    to_int,
)
from synth_renderers.kernels.vectors import Vector, add_scaled, dot, row

TEXTURE_LEVELS = 6
TEXEL_WHITE = 16_000  # Texels are 16 bits, so they reach four times white.
NEAR_M = 0.05


class Lens(NamedTuple):
    """A pinhole pixel at radius r from the centre is seen at r (1 + bend r^2)."""

    centre_x: np.float32
    centre_y: np.float32
    bend: np.float32


class Warp(NamedTuple):
    lens: Lens
    pinhole: Buffer  # (N, H', W'), with the same focal length and centred on the same axis
    frames: Buffer  # (N, H, W)


@rule
def irradiance(lights: Buffer, point: Vector, normal: Vector) -> Float:
    """`lights` (1 + L, 4): the ambient level, then x, y, z and the strength at one metre of each point light."""
    total = lights[0, 3] * (f32(0.85) + f32(0.15) * normal[1])
    for light in range(1, len(lights)):
        towards = add_scaled(row(lights, light), point, f32(-1))
        squared = dot(towards, towards) + f32(0.05)
        total += lights[light, 3] * max(dot(towards, normal), f32(0)) / (squared * sqrt(squared))
    return total


@rule
def rough_log2(value: Float) -> Float:
    """Continuous, and within 0.09."""
    return to_float(float_to_bits(value)) * f32(2.0**-23) - f32(127)


@rule
def _doubled(coarse: Buffer, y: int, x: int) -> int:
    """A level, interpolated at a point of the finer level's grid."""
    top, bottom, left, right = y >> 1, (y + 1) >> 1, x >> 1, (x + 1) >> 1
    upper = load(coarse, (top, left)) + load(coarse, (top, right))
    return (upper + load(coarse, (bottom, left)) + load(coarse, (bottom, right)) + 2) >> 2


@rule
def pack_texel(fine: Buffer, coarse: Buffer, y: int, x: int) -> int:
    """A level's value in the low half, and the next coarser one's in the high half."""
    return load(fine, (y, x)) | (_doubled(coarse, y, x) << 16)


@rule
def halves(word: Int) -> tuple[Float, Float]:
    """The low and the high 16 bits."""
    return to_float(word & 0xFFFF), to_float((word >> 16) & 0xFFFF)


@rule
def _between_levels(texel: Int, coarseness: Float) -> Float:
    fine, coarse = halves(texel)
    return mix(fine, coarse, coarseness)


@rule
def sample_texture(texels: Buffer, textures: Buffer, texture: int, u: Float, v: Float, level: Float) -> Float:
    """Trilinear, in one load. `textures` (K, 3) int32 holds each one's start, width and height; u and v run to 1.

    `texels` holds pairs of int32: a packed texel and the one below it. A level of n pairs begins n after the start.
    """
    width, height = to_float(load(textures, (texture, 1))), to_float(load(textures, (texture, 2)))
    level = clamp(level, f32(0), f32(TEXTURE_LEVELS - 1.001))
    finer = to_int(level)
    shrink, coarseness = bits_to_float((127 - finer) << 23), level - to_float(finer)
    columns, rows = width * shrink, height * shrink
    x = clamp((u * width - f32(0.5)) * shrink, f32(0), columns - f32(1))
    y = clamp((v * height - f32(0.5)) * shrink, f32(0), rows - f32(1))
    left, top = to_float(to_int(x)), to_float(to_int(y))
    around = load_quad(texels, 2 * (to_int((rows + top) * columns + left) + load(textures, (texture, 0))))
    west = mix(_between_levels(around[0], coarseness), _between_levels(around[1], coarseness), y - top)
    east = mix(_between_levels(around[2], coarseness), _between_levels(around[3], coarseness), y - top)
    return mix(west, east, x - left) * f32(1 / TEXEL_WHITE)


@rule
def distort(lens: Lens, x: Float, y: Float) -> tuple[Float, Float]:
    if lens.bend == f32(0):
        return x, y
    dx, dy = x - lens.centre_x, y - lens.centre_y
    # Far outside the image the cubic would fold back, or explode.
    stretch = clamp(lens.bend * (dx * dx + dy * dy), f32(-1 / 3), f32(3))
    return x + dx * stretch, y + dy * stretch


@rule
def undistort(lens: Lens, x: Float, y: Float) -> tuple[Float, Float]:
    if lens.bend == f32(0):
        return x, y
    dx, dy = x - lens.centre_x, y - lens.centre_y
    bend = max(lens.bend * (dx * dx + dy * dy), f32(-0.14))
    scale = f32(1) - bend / (f32(1) + f32(3) * bend)
    for _ in range(4):
        cubic = bend * scale * scale
        scale -= (scale * (f32(1) + cubic) - f32(1)) / (f32(1) + f32(3) * cubic)
    return lens.centre_x + dx * scale, lens.centre_y + dy * scale


@rule
def warp_pixel(job: Warp, frame: int, y: int, x: Index) -> None:
    _, rows, columns = job.pinhole.shape
    px, py = undistort(job.lens, to_float(x), broadcast(to_float(y), x))
    px = clamp(px - job.lens.centre_x + f32(0.5) * to_float(columns - 1), f32(0), to_float(columns) - f32(1.001))
    py = clamp(py - job.lens.centre_y + f32(0.5) * to_float(rows - 1), f32(0), to_float(rows) - f32(1.001))
    left, top = to_int(px), to_int(py)
    across = px - to_float(left)
    upper = mix(load(job.pinhole, (frame, top, left)), load(job.pinhole, (frame, top, left + 1)), across)
    lower = mix(load(job.pinhole, (frame, top + 1, left)), load(job.pinhole, (frame, top + 1, left + 1)), across)
    store(job.frames, (frame, y, x), mix(upper, lower, py - to_float(top)))
