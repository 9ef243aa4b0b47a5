"""The lens: from the pixels of a pinhole with the same K to the image's, by formula, and back, by a table."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core import projection
from synth_core.backend import Buffer
from synth_core.fast_math import clamp, mix
from synth_core.kernels import rule
from synth_core.lanes import Float, broadcast, load_quad, select, sqrt, to_float, to_int

PINHOLE, RADIAL_TANGENTIAL, FISHEYE = range(3)


class Lens(NamedTuple):
    """`synth_core.projection.Lens`, as kernels take it."""

    model: int
    fx: np.float32
    fy: np.float32
    cx: np.float32
    cy: np.float32
    k1: np.float32
    k2: np.float32
    k3: np.float32
    k4: np.float32
    p1: np.float32
    p2: np.float32
    widest_ray: np.float32
    pinhole_pixels: Buffer  # (H, 2 W): x and y for each pixel's centre; empty for a pinhole


def from_host(lens: projection.Lens, pinhole_pixels: Buffer) -> Lens:
    """A lens and its table, for kernels."""
    model = PINHOLE if lens.is_pinhole else FISHEYE if lens.fisheye else RADIAL_TANGENTIAL
    (fx, _, cx), (_, fy, cy), _ = lens.K.astype(np.float32)
    k1, k2, k3, k4, p1, p2 = np.array([*lens.radial, *lens.tangential], np.float32)
    return Lens(model, fx, fy, cx, cy, k1, k2, k3, k4, p1, p2, f32(lens.widest_ray), pinhole_pixels)


@rule
def _arctangent(value: Float) -> Float:
    """For values of zero or more, within 2e-7: formula 4.4.49 of Abramowitz and Stegun."""
    x = min(value, f32(1) / max(value, f32(1)))
    x2 = x * x
    tail = f32(-0.07528964) + x2 * (f32(0.0429096138) + x2 * (f32(-0.0161657367) + x2 * f32(0.0028662257)))
    middle = f32(0.1999355085) + x2 * (f32(-0.1420889944) + x2 * (f32(0.1065626393) + x2 * tail))
    angle = x * (f32(1) + x2 * (f32(-0.3333314528) + x2 * middle))
    return select(value > f32(1), f32(np.pi / 2) - angle, angle)


@rule
def distort(lens: Lens, pinhole_x: Float, pinhole_y: Float) -> tuple[Float, Float]:
    """Where a pinhole's pixel is seen, as `projection.Lens.distorted` has it."""
    x, y = (pinhole_x - lens.cx) / lens.fx, (pinhole_y - lens.cy) / lens.fy
    radius2 = x * x + y * y
    radius = max(sqrt(radius2), f32(1e-12))
    held_radius = min(radius, lens.widest_ray)
    held = held_radius / radius
    angle = held_radius
    if lens.model == FISHEYE:
        angle = _arctangent(held_radius)
    angle2 = angle * angle
    polynomial = f32(1) + angle2 * (lens.k1 + angle2 * (lens.k2 + angle2 * (lens.k3 + angle2 * lens.k4)))
    scale = angle / held_radius * polynomial
    shift_x = f32(2) * lens.p1 * x * y + lens.p2 * (radius2 + f32(2) * x * x)
    shift_y = f32(2) * lens.p2 * x * y + lens.p1 * (radius2 + f32(2) * y * y)
    return (x * scale + held * shift_x) * lens.fx + lens.cx, (y * scale + held * shift_y) * lens.fy + lens.cy


@rule
def undistort(lens: Lens, x: Float, y: Float) -> tuple[Float, Float, Float]:
    """The pinhole's pixel that is seen at a point of the image, and how many such pixels one of the image's spans."""
    if lens.model == PINHOLE:
        return x, y, broadcast(f32(1), x)
    rows, twice_columns = lens.pinhole_pixels.shape
    left = to_int(clamp(x, f32(0), to_float((twice_columns >> 1) - 2)))
    top = to_int(clamp(y, f32(0), to_float(rows - 2)))
    across, down = x - to_float(left), y - to_float(top)
    upper = load_quad(lens.pinhole_pixels, (top, 2 * left))
    lower = load_quad(lens.pinhole_pixels, (top + 1, 2 * left))
    pinhole_x = mix(mix(upper[0], upper[2], across), mix(lower[0], lower[2], across), down)
    pinhole_y = mix(mix(upper[1], upper[3], across), mix(lower[1], lower[3], across), down)
    across_x, across_y, down_x, down_y = (
        upper[2] - upper[0],
        upper[3] - upper[1],
        lower[0] - upper[0],
        lower[1] - upper[1],
    )
    footprint2 = f32(0.5) * (across_x * across_x + across_y * across_y + down_x * down_x + down_y * down_y)
    return pinhole_x, pinhole_y, sqrt(footprint2)
