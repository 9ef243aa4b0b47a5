"""The radiance of a pixel: boxes with exact edge coverage, and over them the body, from eight samples."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from renderers.kernels import boxes as box
from renderers.kernels.mesh import SHADE, corner_values
from renderers.kernels.optics import rough_log2, sample_texture
from renderers.kernels.vectors import Vector, dot, row
from synth_core.backend import Buffer
from synth_core.fast_math import mix, saturate
from synth_core.kernels import rule
from synth_core.lanes import Index, Real, any_lane, load, select, spread, store, to_real

SAMPLES = 8
# No two share a row or column, so that even an upright edge passes through eight steps.
SAMPLE_OFFSETS = np.array([[1, -1, 5, -3, -5, -7, 3, 7], [-3, 3, 1, -5, 5, -1, 7, -7]], np.float32) / 16
SAMPLE_REACH = f32(7 / 16)
BODY_TEXTURE = -1  # counted from the end, after one for each face
# Columns of `Shot.per_frame`. The two rectangles bound the shadow, in the image and in metres on the floor.
GAIN, BODY_LEVEL, FLOOR_FORM, SHADOW_IN_IMAGE, SHADOW_ON_FLOOR = 0, 1, 2, 5, 9


class Shot(NamedTuple):
    boxes: box.BoxViews
    texels: Buffer
    textures: Buffer
    vertices: Buffer  # (N or more, 4, V)
    corners: Buffer  # (3, T) int32
    face_uv: Buffer  # (2 T, 3): u of a face's corners, then their v
    sample_offsets: Buffer  # (2, 8)
    per_frame: Buffer  # (N, 13)
    shadows: Buffer  # (N, C, 6): on the floor, a capsule's end, its axis, 1 / length^2 and 1 / radius^2
    floor_m: Buffer  # (2,): the length of the floor's two edges
    shadow_depth: np.float32
    frames: Buffer  # (N, H, W)


@rule
def face_attributes(shot: Shot, frame: int, face: int) -> tuple[Vector, Vector, Vector]:
    """u, v and shade at the three corners."""
    shades = corner_values(shot.vertices, shot.corners, frame, face, SHADE)
    return row(shot.face_uv, 2 * face), row(shot.face_uv, 2 * face + 1), shades


@rule
def interpolate(attributes: tuple[Vector, Vector, Vector], weights: Vector) -> Vector:
    return dot(attributes[0], weights), dot(attributes[1], weights), dot(attributes[2], weights)


@rule
def shade_sample(shot: Shot, frame: int, x: Real, y: Real, w: Real, attributes_w: Vector) -> Vector:
    """One sample's part in a pixel's body coverage, radiance and w. Zero where it missed or is under the floor."""
    per_frame = shot.per_frame[frame]
    seen = w > max(box.linear_form(per_frame, FLOOR_FORM, x, y), f32(0))
    z = f32(1) / select(seen, w, f32(1))
    texture = len(shot.textures) + BODY_TEXTURE
    u, v = select(seen, attributes_w[0] * z, f32(0)), select(seen, attributes_w[1] * z, f32(0))
    albedo = sample_texture(shot.texels, shot.textures, texture, u, v, per_frame[BODY_LEVEL])
    share = select(seen, f32(1 / SAMPLES), f32(0))
    return share, select(seen, share * albedo * attributes_w[2] * z, f32(0)), share * w


@rule
def _shadow(shot: Shot, frame: int, x_m: Real, y_m: Real) -> Real:
    darkest = spread(f32(0), x_m)
    for index in range(shot.shadows.shape[1]):
        capsule = shot.shadows[frame, index]
        dx, dy = x_m - capsule[0], y_m - capsule[1]
        along = saturate((dx * capsule[2] + dy * capsule[3]) * capsule[4])
        dx, dy = dx - along * capsule[2], dy - along * capsule[3]
        darkest = max(darkest, f32(1) - (dx * dx + dy * dy) * capsule[5])
    return f32(1) - shot.shadow_depth * darkest * darkest * (f32(3) - f32(2) * darkest)


@rule
def face_lookup(shot: Shot, view: Buffer, uw: Real, vw: Real, w: Real) -> Vector:
    """u, v, and the pyramid level at which a texel is as large as the pixel."""
    face = int(view[box.FACE_NUMBER])
    z = f32(1) / max(w, f32(1e-4))
    u, v = uw * z, vw * z
    columns, rows = to_real(load(shot.textures, (face, 1))), to_real(load(shot.textures, (face, 2)))
    du_dx, du_dy = (view[0] - u * view[box.W_FORM]) * columns, (view[1] - u * view[box.W_FORM + 1]) * columns
    dv_dx = (view[box.V_FORM] - v * view[box.W_FORM]) * rows
    dv_dy = (view[box.V_FORM + 1] - v * view[box.W_FORM + 1]) * rows
    reach = z * shot.boxes.aperture
    footprint = max(du_dx * du_dx + dv_dx * dv_dx, du_dy * du_dy + dv_dy * dv_dy) * reach * reach
    return u, v, f32(0.5) * rough_log2(footprint)


@rule
def face_radiance(shot: Shot, frame: int, view: Buffer, u: Real, v: Real, level: Real) -> Real:
    face = int(view[box.FACE_NUMBER])
    radiance = sample_texture(shot.texels, shot.textures, face, u, v, level)
    if face == box.FLOOR and shot.shadow_depth > f32(0):
        x_m, y_m = u * shot.floor_m[0], v * shot.floor_m[1]
        if box.within(shot.per_frame[frame, SHADOW_ON_FLOOR:], x_m, y_m):
            radiance *= _shadow(shot, frame, x_m, y_m)
    return radiance


@rule
def store_radiance(shot: Shot, frame: int, y: int, x: Index, radiance: Real) -> None:
    store(shot.frames, (frame, y, x), max(radiance, f32(0)) * load(shot.per_frame, (frame, GAIN)))


@rule
def shade_pixel(shot: Shot, frame: int, y: int, x: Index, body: Vector) -> None:
    """`body` is the sum of the pixel's samples."""
    boxes, px, py = shot.boxes, to_real(x), to_real(y)
    zero = spread(f32(0), px)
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
