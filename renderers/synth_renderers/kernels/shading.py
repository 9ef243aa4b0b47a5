"""The radiance of a pixel: boxes with exact edge coverage, and over them the body, from eight samples."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import clamp, mix, saturate
from synth_core.kernels import rule
from synth_core.lanes import Float, Index, Int, any_lane, broadcast, load, load_quad, select, store, to_float, to_int
from synth_renderers.kernels import boxes as box
from synth_renderers.kernels.mesh import Triangle, hit_triangle, vertex_values
from synth_renderers.kernels.optics import halves, rough_log2, sample_texture
from synth_renderers.kernels.vectors import Quad, Vector, cross, dot, scaled

SAMPLES = 8
# No two share a row or column, so that even an upright edge passes through eight steps.
SAMPLE_OFFSETS = np.array([[1, -1, 5, -3, -5, -7, 3, 7], [-3, 3, 1, -5, 5, -1, 7, -7]], np.float32) / 16
SAMPLE_REACH = f32(7 / 16)
UV_STEPS = 0xFFFF
BODY_TEXTURE = -1  # counted from the end, after one for each face
# Columns of `Shot.per_frame`. The two rectangles bound the shadow, in the image and in metres on the floor.
GAIN, BODY_LEVEL, FLOOR_FORM, SHADOW_IN_IMAGE, SHADOW_ON_FLOOR, FARTHEST_W, STEPS_PER_W = 0, 1, 2, 5, 9, 13, 14


class Shot(NamedTuple):
    boxes: box.BoxViews
    texels: Buffer
    textures: Buffer
    vertices: Buffer  # (N or more, 4 V)
    corners: Buffer  # (3, T) int32
    faces: Buffer  # (8 T,) int32: each one's vertices, a gap, their u and v in 16 bits each, and a gap
    face_bits: np.int32  # of a sample's key, which leaves the rest of 31 for its depth
    sample_offsets: Buffer  # (2, 16): of two pixels side by side
    per_frame: Buffer  # (N, 15)
    shadows: Buffer  # (N, C, 6): on the floor, a capsule's end, its axis, 1 / length^2 and 1 / radius^2
    floor_m: Buffer  # (2,): the length of the floor's two edges
    shadow_depth: np.float32
    frames: Buffer  # (N, H, W)


@rule
def sample_key(shot: Shot, frame: int, triangle: Triangle, face: int, dx: Float, dy: Float) -> Int:
    """Zero for a miss. Of the keys of one sample, the largest is the nearest face's."""
    inside, w, _ = hit_triangle(triangle, dx, dy)
    steps = (w - load(shot.per_frame, (frame, FARTHEST_W))) * load(shot.per_frame, (frame, STEPS_PER_W))
    depth = to_int(clamp(steps, f32(1), to_float((1 << (31 - shot.face_bits)) - 2)))
    return select(inside, (depth << shot.face_bits) | face, 0)


@rule
def sample_lookup(shot: Shot, frame: int, x: Float, y: Float, key: Int) -> Quad:
    """w, u, v and shade. All are zero where the sample missed or is under the floor."""
    record = 8 * (key & ((1 << shot.face_bits) - 1))
    numbers, uv = load_quad(shot.faces, record), load_quad(shot.faces[4:], record)
    xs, ys, ws, shades = vertex_values(shot.vertices, frame, (numbers[0], numbers[1], numbers[2]))
    areas = cross((xs[0] - x, xs[1] - x, xs[2] - x), (ys[0] - y, ys[1] - y, ys[2] - y))
    total = dot(areas, ws)
    w = total / (areas[0] + areas[1] + areas[2])
    seen = (key > 0) & (w > max(box.linear_form(shot.per_frame[frame], FLOOR_FORM, x, y), f32(0)))
    weights = scaled((areas[0] * ws[0], areas[1] * ws[1], areas[2] * ws[2]), select(seen, f32(1) / total, f32(0)))
    a, b, c = halves(uv[0]), halves(uv[1]), halves(uv[2])
    u, v = dot(weights, (a[0], b[0], c[0])), dot(weights, (a[1], b[1], c[1]))
    return select(seen, w, f32(0)), u * f32(1 / UV_STEPS), v * f32(1 / UV_STEPS), dot(weights, shades)


@rule
def shade_sample(shot: Shot, frame: int, lookup: Quad) -> Vector:
    """One sample's part in a pixel's body coverage, radiance and w."""
    w, u, v, shade = lookup
    level = load(shot.per_frame, (frame, BODY_LEVEL))
    albedo = sample_texture(shot.texels, shot.textures, len(shot.textures) + BODY_TEXTURE, u, v, level)
    share = select(w > f32(0), f32(1 / SAMPLES), f32(0))
    return share, share * albedo * shade, share * w


@rule
def _shadow(shot: Shot, frame: int, x_m: Float, y_m: Float) -> Float:
    darkest = broadcast(f32(0), x_m)
    for index in range(shot.shadows.shape[1]):
        capsule = shot.shadows[frame, index]
        dx, dy = x_m - capsule[0], y_m - capsule[1]
        along = saturate((dx * capsule[2] + dy * capsule[3]) * capsule[4])
        dx, dy = dx - along * capsule[2], dy - along * capsule[3]
        darkest = max(darkest, f32(1) - (dx * dx + dy * dy) * capsule[5])
    return f32(1) - shot.shadow_depth * darkest * darkest * (f32(3) - f32(2) * darkest)


@rule
def face_lookup(shot: Shot, view: Buffer, uw: Float, vw: Float, w: Float) -> Vector:
    """u, v, and the pyramid level at which a texel is as large as the pixel."""
    face = int(view[box.FACE_NUMBER])
    z = f32(1) / max(w, f32(1e-4))
    u, v = uw * z, vw * z
    columns, rows = to_float(load(shot.textures, (face, 1))), to_float(load(shot.textures, (face, 2)))
    du_dx, du_dy = (view[0] - u * view[box.W_FORM]) * columns, (view[1] - u * view[box.W_FORM + 1]) * columns
    dv_dx = (view[box.V_FORM] - v * view[box.W_FORM]) * rows
    dv_dy = (view[box.V_FORM + 1] - v * view[box.W_FORM + 1]) * rows
    reach = z * shot.boxes.aperture
    footprint = max(du_dx * du_dx + dv_dx * dv_dx, du_dy * du_dy + dv_dy * dv_dy) * reach * reach
    return u, v, f32(0.5) * rough_log2(footprint)


@rule
def face_radiance(shot: Shot, frame: int, view: Buffer, u: Float, v: Float, level: Float) -> Float:
    face = int(view[box.FACE_NUMBER])
    radiance = sample_texture(shot.texels, shot.textures, face, u, v, level)
    if face == box.FLOOR and shot.shadow_depth > f32(0):
        x_m, y_m = u * shot.floor_m[0], v * shot.floor_m[1]
        if box.within(shot.per_frame[frame, SHADOW_ON_FLOOR:], x_m, y_m):
            radiance *= _shadow(shot, frame, x_m, y_m)
    return radiance


@rule
def store_radiance(shot: Shot, frame: int, y: int, x: Index, radiance: Float) -> None:
    store(shot.frames, (frame, y, x), max(radiance, f32(0)) * load(shot.per_frame, (frame, GAIN)))


@rule
def shade_pixel(shot: Shot, frame: int, y: int, x: Index, body: Vector) -> None:
    """`body` is the sum of the pixel's samples."""
    boxes, px, py = shot.boxes, to_float(x), to_float(y)
    zero = broadcast(f32(0), px)
    radiance = behind_body = nearest = zero
    body_showing = zero + f32(1)
    for slot in range(boxes.extents.shape[1]):
        extent = boxes.extents[frame, slot]
        if slot > 0 and not box.within(extent, px, py):
            continue
        # The faces of one box share the pixel, so they add up. Boxes cover one another.
        cover = light = w_sum = zero
        for face in range(int(extent[box.FACES_IN_VIEW])):
            view = boxes.faces[frame, slot, face]
            share, uw, vw, w = box.meet_face(view, px, py)
            if any_lane(share > f32(0)):
                cover += share
                u, v, level = face_lookup(shot, view, uw, vw, w)
                light += share * face_radiance(shot, frame, view, u, v, level)
                w_sum += share * w
        per_cover = f32(1) / max(cover, f32(1e-12))
        if slot == 0:
            radiance = behind_body = light * per_cover
        else:
            light, w = light * per_cover, w_sum * per_cover
            cover = select(w > nearest, min(cover, f32(1)), f32(0))
            nearest = select(cover > f32(0.999), w, nearest)
            radiance = mix(radiance, light, cover)
            hides_body = select(w * body[0] > body[2], cover, f32(0))
            body_showing *= f32(1) - hides_body
            behind_body = mix(behind_body, light, cover - hides_body)
    store_radiance(shot, frame, y, x, radiance + body_showing * (body[1] - body[0] * behind_body))
