"""The radiance of a pixel: boxes with exact edge coverage, and over them people and meshes, from eight samples."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, mix, saturate
from synth_core.kernels import rule
from synth_core.lanes import (
    Float,
    Index,
    Int,
    any_lane,
    broadcast,
    float_to_bits,
    load,
    load_quad,
    select,
    store,
    to_float,
    to_int,
)
from synth_renderers.kernels import boxes as box
from synth_renderers.kernels.lens import Lens, undistort
from synth_renderers.kernels.mesh import Triangle, hit_triangle, vertex_values
from synth_renderers.kernels.optics import halves, rough_log2, sample_texture
from synth_renderers.kernels.vectors import Vector, cross, dot, scaled

SAMPLES = 8
# No two share a row or column, so that even an upright edge passes through eight steps.
SAMPLE_OFFSETS = np.array([[1, -1, 5, -3, -5, -7, 3, 7], [-3, 3, 1, -5, 5, -1, 7, -7]], np.float32) / 16
SAMPLE_REACH = f32(7 / 16)
UV_STEPS = 0xFFFF
CAST_TEXTURE = -1  # counted from the end, after one for each face of a box


class Shadows(NamedTuple):
    """C capsules for each of P people in N frames. Places are on the floor, in metres along its two edges."""

    starts: Buffer  # (N, P, C, 2)
    axes: Buffer  # (N, P, C, 2)
    per_length2: Buffer  # (N, P, C): 1 / length^2
    per_radius2: Buffer  # (N, P, C)
    on_floor: Buffer  # (N, P, 4): the extent of each person's shadow
    in_image: Buffer  # (N, 4): the extent of all of them, in the pinhole's pixels
    floor_size_m: Buffer  # (2,)
    depth: np.float32


class Shot(NamedTuple):
    """The job that renders N frames."""

    lens: Lens
    boxes: box.BoxViews
    shadows: Shadows
    texels: Buffer
    textures: Buffer
    vertices: Buffer  # (N or more, 4 V)
    corners: Buffer  # (3, T) int32
    faces: Buffer  # (8 T,) int32: each one's vertices, its surface, their u and v in 16 bits each, and a gap
    face_bits: np.int32  # of a sample's key, which leaves the rest of 31 for its depth
    sample_offsets: Buffer  # (2, 16): of two pixels side by side
    gains: Buffer  # (N,): scales all light
    texture_levels: Buffer  # (N, surfaces): the pyramid level at which a texel is as large as a pixel
    floor_forms: Buffer  # (N, 3): the floor's w, as a linear form of the pinhole's pixel
    farthest_bits: Buffer  # (N,) int32: the bits of the w at which a key's depth starts
    steps_per_bit: Buffer  # (N,)
    frames: Buffer  # (N, H, W)


class Lookup(NamedTuple):
    """What one sample needs from its face. All is zero where it missed, or is under the floor."""

    w: Float
    u: Float
    v: Float
    level: Float
    shade: Float


@rule
def sample_key(shot: Shot, frame: int, triangle: Triangle, face: int, dx: Float, dy: Float) -> Int:
    """A face's claim on a sample: zero for a miss, and of all claims the largest is the nearest face's."""
    inside, w, _ = hit_triangle(triangle, dx, dy)
    bits = float_to_bits(max(w, f32(0))) - load(shot.farthest_bits, frame)
    steps = to_float(bits) * load(shot.steps_per_bit, frame)
    depth = to_int(clamp(steps, f32(1), to_float((1 << (31 - shot.face_bits)) - 2)))
    return select(inside, (depth << shot.face_bits) | face, 0)


@rule
def sample_lookup(shot: Shot, frame: int, x: Float, y: Float, key: Int) -> Lookup:
    """Interpolate the face that won a sample."""
    record = 8 * (key & ((1 << shot.face_bits) - 1))
    numbers, uv = load_quad(shot.faces, record), load_quad(shot.faces[4:], record)
    xs, ys, ws, shades = vertex_values(shot.vertices, frame, (numbers[0], numbers[1], numbers[2]))
    areas = cross((xs[0] - x, xs[1] - x, xs[2] - x), (ys[0] - y, ys[1] - y, ys[2] - y))
    total = dot(areas, ws)
    w = total / (areas[0] + areas[1] + areas[2])
    pinhole_x, pinhole_y, _ = undistort(shot.lens, x, y)
    floor_w = box.linear_form(shot.floor_forms[frame], 0, pinhole_x, pinhole_y)
    seen = (key > 0) & (w > max(floor_w, f32(0)))
    weights = scaled((areas[0] * ws[0], areas[1] * ws[1], areas[2] * ws[2]), select(seen, f32(1) / total, f32(0)))
    a, b, c = halves(uv[0]), halves(uv[1]), halves(uv[2])
    u, v = dot(weights, (a[0], b[0], c[0])), dot(weights, (a[1], b[1], c[1]))
    level = broadcast(load(shot.texture_levels, (frame, 0)), x)
    if shot.texture_levels.shape[1] > 1:
        level = load(shot.texture_levels, (frame, numbers[3]))
    return Lookup(select(seen, w, f32(0)), u * f32(1 / UV_STEPS), v * f32(1 / UV_STEPS), level, dot(weights, shades))


@rule
def shade_sample(shot: Shot, lookup: Lookup) -> Vector:
    """One sample's part in its pixel's coverage, radiance and w."""
    texture = len(shot.textures) + CAST_TEXTURE
    albedo = sample_texture(shot.texels, shot.textures, texture, lookup.u, lookup.v, lookup.level)
    share = select(lookup.w > f32(0), f32(1 / SAMPLES), f32(0))
    return share, share * albedo * lookup.shade, share * lookup.w


@rule
def _shadow(shadows: Shadows, frame: int, x_m: Float, y_m: Float) -> Float:
    """The share of the light that reaches a point of the floor."""
    darkest = broadcast(f32(0), x_m)
    for person in range(shadows.starts.shape[1]):
        if not box.within(shadows.on_floor[frame, person], x_m, y_m):
            continue
        for capsule in range(shadows.starts.shape[2]):
            start, axis = shadows.starts[frame, person, capsule], shadows.axes[frame, person, capsule]
            dx, dy = x_m - start[0], y_m - start[1]
            along = saturate((dx * axis[0] + dy * axis[1]) * load(shadows.per_length2, (frame, person, capsule)))
            dx, dy = dx - along * axis[0], dy - along * axis[1]
            darkest = max(darkest, f32(1) - (dx * dx + dy * dy) * load(shadows.per_radius2, (frame, person, capsule)))
    return f32(1) - shadows.depth * darkest * darkest * (f32(3) - f32(2) * darkest)


@rule
def face_lookup(shot: Shot, view: Buffer, uw: Float, vw: Float, w: Float, footprint_px: Float) -> Vector:
    """u, v, and the pyramid level at which a texel is as large as the pixel."""
    face = int(view[box.FACE_NUMBER])
    z = f32(1) / max(w, f32(1e-4))
    u, v = uw * z, vw * z
    columns, rows = to_float(load(shot.textures, (face, 1))), to_float(load(shot.textures, (face, 2)))
    du_dx, du_dy = (view[0] - u * view[box.W_FORM]) * columns, (view[1] - u * view[box.W_FORM + 1]) * columns
    dv_dx = (view[box.V_FORM] - v * view[box.W_FORM]) * rows
    dv_dy = (view[box.V_FORM + 1] - v * view[box.W_FORM + 1]) * rows
    reach = z * (shot.boxes.aperture * footprint_px)
    footprint = max(du_dx * du_dx + dv_dx * dv_dx, du_dy * du_dy + dv_dy * dv_dy) * reach * reach
    return u, v, f32(0.5) * rough_log2(footprint)


@rule
def face_radiance(shot: Shot, frame: int, view: Buffer, u: Float, v: Float, level: Float) -> Float:
    """A box face's radiance, in any shadow that falls on it."""
    face = int(view[box.FACE_NUMBER])
    radiance = sample_texture(shot.texels, shot.textures, face, u, v, level)
    if face == box.FLOOR and shot.shadows.depth > f32(0):
        size_m = shot.shadows.floor_size_m
        radiance *= _shadow(shot.shadows, frame, u * size_m[0], v * size_m[1])
    return radiance


@rule
def store_radiance(shot: Shot, frame: int, y: int, x: Index, radiance: Float) -> None:
    """Finish a pixel with its frame's gain."""
    store(shot.frames, (frame, y, x), max(radiance, f32(0)) * load(shot.gains, frame))


@rule
def shade_pixel(shot: Shot, frame: int, y: int, x: Index, cast: Vector) -> None:
    """Shade a pixel's boxes, and lay the cast among them. `cast` sums its samples' coverage, radiance and w."""
    boxes = shot.boxes
    px, py, footprint_px = undistort(shot.lens, to_float(x), broadcast(to_float(y), x))
    per_footprint = f32(1) / footprint_px
    cast_cover, cast_light, cast_w_sum = cast
    zero = broadcast(f32(0), px)
    radiance = behind_cast = nearest = zero
    cast_showing = zero + f32(1)
    for slot in range(boxes.extents.shape[1]):
        extent = boxes.extents[frame, slot]
        if slot > 0 and not box.within(extent, px, py):
            continue
        # The faces of one box share the pixel, so they add up. Boxes cover one another.
        cover = light = w_sum = zero
        for face in range(int(extent[box.FACES_IN_VIEW])):
            view = boxes.faces[frame, slot, face]
            share, uw, vw, w = box.meet_face(view, px, py, per_footprint)
            if any_lane(share > f32(0)):
                cover += share
                u, v, level = face_lookup(shot, view, uw, vw, w, footprint_px)
                light += share * face_radiance(shot, frame, view, u, v, level)
                w_sum += share * w
        per_cover = f32(1) / max(cover, f32(1e-12))
        if slot == 0:
            radiance = behind_cast = light * per_cover
        else:
            light, w = light * per_cover, w_sum * per_cover
            cover = select(w > nearest, min(cover, f32(1)), f32(0))
            nearest = select(cover > f32(0.999), w, nearest)
            radiance = mix(radiance, light, cover)
            hides_cast = select(w * cast_cover > cast_w_sum, cover, f32(0))
            cast_showing *= f32(1) - hides_cast
            behind_cast = mix(behind_cast, light, cover - hides_cast)
    store_radiance(shot, frame, y, x, radiance + cast_showing * (cast_light - cast_cover * behind_cast))
