"""The room and its props, which are boxes: where their faces fall in the image, and what a pixel's ray meets."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import saturate
from synth_core.kernels import rule
from synth_core.lanes import Float, Mask, any_lane, broadcast, load, select, sqrt, to_float
from synth_renderers.kernels.vectors import Vector, add_scaled, affine, cross, dot, rotate, row, scaled, transform

FACES = 6
FLOOR = 0  # the first face of the first box
# A face in view is three linear forms of the pixel (u w, v w and w), the slopes of its edges, and its number.
U_FORM, V_FORM, W_FORM, EDGE_SCALES, FACE_NUMBER = 0, 3, 6, 9, 13
VIEW_SIZE = 14
LEFT, RIGHT, TOP, BOTTOM, FACES_IN_VIEW, EXTENT_SIZE = range(6)


class BoxViews(NamedTuple):
    """The boxes in N views. All pixels here are a pinhole's, before any distortion."""

    rectangles: Buffer  # (B * 6 * 3, 3): each face's corner and two edges, whose cross product points to its seen side
    projections: Buffer  # (12, N)
    order: Buffer  # (N, B) int32: the room, then the props that may be in view, from far to near
    left: np.float32  # These four bound what the camera sees.
    right: np.float32
    top: np.float32
    bottom: np.float32
    margin_px: np.float32  # how far beyond its outline a box can touch a pixel
    aperture: np.float32  # the width of a pixel's sensitive area
    faces: Buffer  # (N, B, 6, VIEW_SIZE), boxes in `order`
    extents: Buffer  # (N, B, EXTENT_SIZE)


@rule
def _edge_scale(line: Vector, aperture: np.float32) -> np.float32:
    return f32(1) / (aperture * sqrt(line[0] * line[0] + line[1] * line[1] + f32(1e-20)))


@rule
def view_box(job: BoxViews, frame: int, slot: int) -> None:
    """List the box's faces that can be seen, and bound them in the image."""
    projection = affine(job.projections, 0, frame)
    left, right, top, bottom, count = f32(1e9), f32(-1e9), f32(1e9), f32(-1e9), 0
    for face in range(FACES * job.order[frame, slot], FACES * (job.order[frame, slot] + 1)):
        corner = transform(projection, row(job.rectangles, 3 * face))
        along_u = rotate(projection, row(job.rectangles, 3 * face + 1))
        along_v = rotate(projection, row(job.rectangles, 3 * face + 2))
        volume = dot(cross(along_u, along_v), corner)
        beyond = 15  # One bit for each side of the view that all corners are beyond.
        x_low, x_high, y_low, y_high = left, right, top, bottom
        for k in range(4):
            x, y, z = add_scaled(add_scaled(corner, along_u, to_float(k & 1)), along_v, to_float(k >> 1))
            sides = (1 if x < job.left * z else 0) | (2 if x > job.right * z else 0)
            beyond &= sides | (4 if y < job.top * z else 0) | (8 if y > job.bottom * z else 0)
            if z > f32(1e-3):
                x_low, x_high = min(x_low, x / z), max(x_high, x / z)
                y_low, y_high = min(y_low, y / z), max(y_high, y / z)
            else:
                x_low, x_high, y_low, y_high = f32(-1e9), f32(1e9), f32(-1e9), f32(1e9)
        if volume > f32(-1e-4) or beyond:
            continue
        left, right, top, bottom = x_low, x_high, y_low, y_high
        u_form, v_form = (
            scaled(cross(along_v, corner), f32(1) / volume),
            scaled(cross(corner, along_u), f32(1) / volume),
        )
        w_form = scaled(cross(along_u, along_v), f32(1) / volume)
        view = job.faces[frame, slot, count]
        for k in range(3):
            view[U_FORM + k], view[V_FORM + k], view[W_FORM + k] = u_form[k], v_form[k], w_form[k]
        view[EDGE_SCALES] = _edge_scale(u_form, job.aperture)
        view[EDGE_SCALES + 1] = _edge_scale(add_scaled(w_form, u_form, f32(-1)), job.aperture)
        view[EDGE_SCALES + 2] = _edge_scale(v_form, job.aperture)
        view[EDGE_SCALES + 3] = _edge_scale(add_scaled(w_form, v_form, f32(-1)), job.aperture)
        view[FACE_NUMBER] = to_float(face)
        count += 1
    extent = job.extents[frame, slot]
    extent[LEFT], extent[RIGHT] = left - job.margin_px, right + job.margin_px
    extent[TOP], extent[BOTTOM] = top - job.margin_px, bottom + job.margin_px
    extent[FACES_IN_VIEW] = to_float(count)


@rule
def within(extent: Buffer, x: Float, y: Float) -> Mask:
    """Whether any lane lies in a rectangle of LEFT, RIGHT, TOP, BOTTOM."""
    return any_lane((y >= extent[TOP]) & (y <= extent[BOTTOM])) and any_lane((x >= extent[LEFT]) & (x <= extent[RIGHT]))


@rule
def near_prop(boxes: BoxViews, frame: int, x: Float, y: Float) -> Mask:
    """Whether any lane lies within the extent of a prop."""
    near = False
    for slot in range(1, boxes.extents.shape[1]):
        near |= within(boxes.extents[frame, slot], x, y)
    return near


@rule
def linear_form(values: Buffer, first: int, x: Float, y: Float) -> Float:
    """a x + b y + c, for the three values from `first` on."""
    return load(values, first) * x + (load(values, first + 1) * y + load(values, first + 2))


@rule
def face_forms(view: Buffer, x: Float, y: Float) -> Vector:
    """u w, v w and w."""
    return linear_form(view, U_FORM, x, y), linear_form(view, V_FORM, x, y), linear_form(view, W_FORM, x, y)


@rule
def _insets(view: Buffer, forms: Vector) -> tuple[Float, Float, Float, Float]:
    """How far inside each of the four edges a point lies, in apertures."""
    uw, vw, w = forms
    return (
        uw * view[EDGE_SCALES],
        (w - uw) * view[EDGE_SCALES + 1],
        vw * view[EDGE_SCALES + 2],
        (w - vw) * view[EDGE_SCALES + 3],
    )


@rule
def lone_face(boxes: BoxViews, frame: int, y: int, start: int, end: int) -> tuple[int, int]:
    """The room's face that alone fills the row's pixels from `start` on, and where that ends, if before `end`."""
    px, py, last = to_float(start), to_float(y), to_float(end - 1)
    for slot in range(1, boxes.extents.shape[1]):
        extent = boxes.extents[frame, slot]
        if extent[TOP] <= py <= extent[BOTTOM] and px <= extent[RIGHT]:
            last = min(last, max(extent[LEFT], px) - f32(1))
    for face in range(int(boxes.extents[frame, 0, FACES_IN_VIEW]) if last > px else 0):
        view = boxes.faces[frame, 0, face]
        here = _insets(view, face_forms(view, px, py))
        if min(min(here[0], here[1]), min(here[2], here[3])) >= f32(0.5):
            slopes = _insets(view, (view[U_FORM], view[V_FORM], view[W_FORM]))
            for edge in range(4):
                if slopes[edge] < f32(0):
                    last = min(last, px + (f32(0.5) - here[edge]) / slopes[edge])
            return face, int(last) + 1
    return 0, start


@rule
def meet_face(view: Buffer, x: Float, y: Float, per_footprint: Float) -> tuple[Float, Float, Float, Float]:
    """The share of the pixel that the face covers, and u w, v w and w at the pixel's centre."""
    uw, vw, w = forms = face_forms(view, x, y)
    insets, half = _insets(view, forms), f32(0.5)
    across = saturate(half + insets[0] * per_footprint) - saturate(half - insets[1] * per_footprint)
    down = saturate(half + insets[2] * per_footprint) - saturate(half - insets[3] * per_footprint)
    return max(across, f32(0)) * max(down, f32(0)), uw, vw, w


@rule
def nearest_box(boxes: BoxViews, frame: int, x: Float, y: Float) -> Float:
    """The w of the first surface on the ray through a point of the pinhole image."""
    nearest = broadcast(f32(0), x)
    for slot in range(boxes.extents.shape[1]):
        extent = boxes.extents[frame, slot]
        if slot == 0 or within(extent, x, y):
            for face in range(int(extent[FACES_IN_VIEW])):
                uw, vw, w = face_forms(boxes.faces[frame, slot, face], x, y)
                # From inside the room the nearest plane is the one that is hit, so its corners cannot leak.
                hit = (min(min(uw, w - uw), min(vw, w - vw)) >= f32(0)) | (slot == 0)
                nearest = max(nearest, select(hit, w, f32(0)))
    return nearest
