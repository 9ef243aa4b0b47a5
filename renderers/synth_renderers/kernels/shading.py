"""The radiance of a pixel: boxes with exact edge coverage, and over them people and meshes, from eight samples."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import mix, saturate
from synth_core.kernels import rule
from synth_core.lanes import (
    Float,
    Index,
    Int,
    Mask,
    any_lane,
    broadcast,
    float_to_bits,
    load,
    load_quad,
    select,
    sqrt,
    store,
    to_float,
)
from synth_renderers.kernels import boxes as box
from synth_renderers.kernels.lens import Lens, undistort
from synth_renderers.kernels.mesh import Triangle, hit_triangle, vertex_values
from synth_renderers.kernels.optics import halves, rough_log2, sample_texture
from synth_renderers.kernels.vectors import Quad, Vector, cross, dot, scaled

SAMPLES = 8
SMOOTH_SAMPLES = 2  # Where all lie on one smooth surface, the first two stand for them: textures are filtered.
# No two share a row or column, so that even an upright edge passes through eight steps.
SAMPLE_OFFSETS = np.array([[1, -1, 5, -3, -5, -7, 3, 7], [-3, 3, 1, -5, 5, -1, 7, -7]], np.float32) / 16
SAMPLE_REACH = f32(7 / 16)
UV_STEPS = 0xFFFF
CAST_TEXTURE = -1  # counted from the end, after one for each face of a box
GAIN, WINDOW, WINDOW_U, WINDOW_V = range(4)  # of a box's state
# A lookup blurs by about two texels, as it interpolates within and between levels. With texels of half a pixel, it is
# as sharp as the mean over the pixel's area.
_LEVEL_BIAS = f32(-1)
_SQUARE_ENOUGH = f32(1.4**2)  # A footprint whose sides' squares differ by less takes one lookup.
_LONGEST_FOOTPRINT = f32(2.5**2)  # Two lookups cover this many widths, squared. A longer footprint is widened.


class Capsules(NamedTuple):
    """C flat, blurred capsules for each of P people in N frames."""

    starts: Buffer  # (N, P, C, 2)
    axes: Buffer  # (N, P, C, 2)
    per_length2: Buffer  # (N, P, C): 1 / length^2
    per_radius2: Buffer  # (N, P, C)
    opacities: Buffer  # (N, P, C): on the axis
    extents: Buffer  # (N, P, 4)


class Floor(NamedTuple):
    """What the floor shows of the people."""

    shadows: Capsules  # in metres along the floor's two edges
    reflections: Capsules  # in the pinhole's pixels
    reflected_radiances: Buffer  # (P,)
    in_image: Buffer  # (N, K, 4): extents that hold all of these, in the pinhole's pixels
    size_m: Buffer  # (2,)


class Footprint(NamedTuple):
    """A pixel in a face's texture: the mean of two lookups, which lie (du, dv) to either side of (u, v)."""

    u: Float
    v: Float
    level: Float
    du: Float
    dv: Float


class Shot(NamedTuple):
    """The job that renders N frames."""

    lens: Lens
    boxes: box.BoxViews
    floor: Floor
    box_states: Buffer  # (N, boxes, 4), by the box's number: as `Glow.states` gives them
    glowing_slots: Buffer  # (N, G) int32: where the boxes that glow are, in the order of `boxes`
    texels: Buffer
    textures: Buffer
    vertices: Buffer  # (C or more, 4 V), for the C frames in which the cast is drawn
    vertex_rows: Buffer  # (N,) int32: each frame's row of `vertices`, or -1
    corners: Buffer  # (3, T) int32
    faces: Buffer  # (8 T,) int32: each one's vertices, its surface, their u and v in 16 bits each, and a gap
    face_bits: np.int32  # of a sample's key, which leaves the rest of 31 for its depth
    sample_offsets: Buffer  # (2, 16): of two pixels side by side
    gains: Buffer  # (N,): scales all light
    texture_levels: Buffer  # (N, surfaces): the pyramid level at which a texel is as large as a pixel
    floor_forms: Buffer  # (N, 3): the floor's w, as a linear form of the pinhole's pixel
    farthest_bits: Buffer  # (N,) int32: the bits of the w at which a key's depth starts
    depth_shifts: Buffer  # (N,) int32: how many of those bits a key drops
    smooth_steps: Buffer  # (N,): two samples whose depths differ by less lie on one smooth surface
    frames: Buffer  # (N, H, W)
    drawn: Buffer  # (M,) int32: the frames to draw
    tiles: Buffer  # (N, rows, columns) uint8: set for the tiles to draw


class DepthScale(NamedTuple):
    """One frame's part of the `Shot` fields of these names, read once for many samples."""

    farthest_bits: np.int32
    shift: np.int32
    last_step: Int
    face_bits: np.int32


class Lookup(NamedTuple):
    """What one sample needs from its face. All is zero where it missed, or is under the floor."""

    w: Float
    u: Float
    v: Float
    level: Float
    shade: Float


@rule
def depth_scale(shot: Shot, frame: int) -> DepthScale:
    """How a frame's keys hold depth."""
    last_step = (1 << (31 - shot.face_bits)) - 1
    return DepthScale(load(shot.farthest_bits, frame), load(shot.depth_shifts, frame), last_step, shot.face_bits)


@rule
def sample_key(scale: DepthScale, triangle: Triangle, face: int, dx: Float, dy: Float) -> Int:
    """A face's claim on a sample: zero for a miss, and of all claims the largest is the nearest face's."""
    inside, w, _ = hit_triangle(triangle, dx, dy)
    depth = min(max((float_to_bits(abs(w)) - scale.farthest_bits) >> scale.shift, 1), scale.last_step)
    return select(inside, (depth << scale.face_bits) | face, 0)


@rule
def on_same_surface(shot: Shot, frame: int, key: Int, first_key: Int) -> Mask:
    """Whether a sample was hit, at nearly the depth of its pixel's first sample."""
    steps = to_float((key >> shot.face_bits) - (first_key >> shot.face_bits))
    return (key > 0) & (abs(steps) < load(shot.smooth_steps, frame))


@rule
def sample_lookup(shot: Shot, frame: int, x: Float, y: Float, key: Int) -> Lookup:
    """Interpolate the face that won a sample."""
    record = 8 * (key & ((1 << shot.face_bits) - 1))
    numbers, uv = load_quad(shot.faces, record), load_quad(shot.faces[4:], record)
    xs, ys, ws, shades = vertex_values(
        shot.vertices, load(shot.vertex_rows, frame), (numbers[0], numbers[1], numbers[2])
    )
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
    """One sample's coverage, radiance and w. A pixel has the mean of its samples'."""
    texture = len(shot.textures) + CAST_TEXTURE
    albedo = sample_texture(shot.texels, shot.textures, texture, lookup.u, lookup.v, lookup.level)
    is_seen = lookup.w > f32(0)
    return select(is_seen, f32(1), f32(0)), select(is_seen, albedo * lookup.shade, f32(0)), lookup.w


@rule
def _opacity(capsules: Capsules, frame: int, person: int, x: Float, y: Float) -> Float:
    """How much of a point one person's capsules cover."""
    most = broadcast(f32(0), x)
    if box.within(capsules.extents[frame, person], x, y):
        for capsule in range(capsules.starts.shape[2]):
            index = frame, person, capsule
            start, axis = capsules.starts[index], capsules.axes[index]
            dx, dy = x - start[0], y - start[1]
            along = saturate((dx * axis[0] + dy * axis[1]) * load(capsules.per_length2, index))
            dx, dy = dx - along * axis[0], dy - along * axis[1]
            inside = max(f32(1) - (dx * dx + dy * dy) * load(capsules.per_radius2, index), f32(0))
            most = max(most, inside * inside * (f32(3) - f32(2) * inside) * load(capsules.opacities, index))
    return most


@rule
def _with_people(floor: Floor, frame: int, radiance: Float, at: Footprint, px: Float, py: Float) -> Float:
    """The floor's radiance, with the people's shadows and reflections."""
    darkest = broadcast(f32(0), px)
    for person in range(floor.shadows.starts.shape[1]):
        darkest = max(darkest, _opacity(floor.shadows, frame, person, at.u * floor.size_m[0], at.v * floor.size_m[1]))
    radiance *= f32(1) - darkest
    for person in range(floor.reflections.starts.shape[1]):
        reflected = broadcast(load(floor.reflected_radiances, person), px)
        radiance = mix(radiance, reflected, _opacity(floor.reflections, frame, person, px, py))
    return radiance


@rule
def may_change(shot: Shot, frame: int, px: Float, py: Float) -> Mask:
    """Whether any lane may show a shadow, a reflection or a glow. For a still camera, other boxes' pixels stay."""
    changes = False
    for number in range(shot.floor.in_image.shape[1]):
        changes |= box.within(shot.floor.in_image[frame, number], px, py)
    for number in range(shot.glowing_slots.shape[1]):
        changes |= box.within(shot.boxes.extents[frame, shot.glowing_slots[frame, number]], px, py)
    return changes


@rule
def face_footprint(shot: Shot, frame: int, view: Buffer, forms: Vector, footprint_px: Float) -> Footprint:
    """Where a pixel lies in a face's texture. `forms` are u w, v w and w."""
    face = int(view[box.FACE_NUMBER])
    state = shot.box_states[frame, face // box.FACES]
    z = f32(1) / max(forms[2], f32(1e-4))
    u, v = forms[0] * z, forms[1] * z
    reach = z * (shot.boxes.aperture * state[WINDOW] * footprint_px)
    du_dx, du_dy = (view[0] - u * view[box.W_FORM]) * reach, (view[1] - u * view[box.W_FORM + 1]) * reach
    dv_dx = (view[box.V_FORM] - v * view[box.W_FORM]) * reach
    dv_dy = (view[box.V_FORM + 1] - v * view[box.W_FORM + 1]) * reach

    # The squares of the footprint's sides, in texels.
    columns, rows = to_float(load(shot.textures, (face, 1))), to_float(load(shot.textures, (face, 2)))
    across2 = du_dx * du_dx * (columns * columns) + dv_dx * dv_dx * (rows * rows)
    down2 = du_dy * du_dy * (columns * columns) + dv_dy * dv_dy * (rows * rows)
    length2 = max(max(across2, down2), f32(1e-12))
    width2 = max(min(min(across2, down2) * _SQUARE_ENOUGH, length2), length2 * (f32(1) / _LONGEST_FOOTPRINT))
    # Two lookups of that width, this far along the length, spread as much as the whole footprint does.
    offset = sqrt((length2 - width2) / (f32(12) * length2))
    return Footprint(
        u * state[WINDOW] + state[WINDOW_U],
        v * state[WINDOW] + state[WINDOW_V],
        f32(0.5) * rough_log2(width2) + _LEVEL_BIAS,
        select(across2 > down2, du_dx, du_dy) * offset,
        select(across2 > down2, dv_dx, dv_dy) * offset,
    )


@rule
def face_radiance(shot: Shot, frame: int, view: Buffer, at: Footprint, px: Float, py: Float) -> Float:
    """A box face's radiance at a pixel of the pinhole."""
    face = int(view[box.FACE_NUMBER])
    radiance = sample_texture(shot.texels, shot.textures, face, at.u + at.du, at.v + at.dv, at.level)
    if any_lane(abs(at.du) + abs(at.dv) > f32(0)):
        other_end = sample_texture(shot.texels, shot.textures, face, at.u - at.du, at.v - at.dv, at.level)
        radiance = f32(0.5) * (radiance + other_end)
    if face == box.FLOOR:
        radiance = _with_people(shot.floor, frame, radiance, at, px, py)
    return radiance * shot.box_states[frame, face // box.FACES, GAIN]


@rule
def store_radiance(shot: Shot, frame: int, y: int, x: Index, radiance: Float) -> None:
    """Finish a pixel with its frame's gain."""
    store(shot.frames, (frame, y, x), max(radiance, f32(0)) * load(shot.gains, frame))


@rule
def _box_layer(shot: Shot, frame: int, slot: int, px: Float, py: Float, footprint_px: Float) -> Vector:
    """A box's coverage of a pixel, its radiance and its w. Its faces share the pixel, so they add up."""
    per_footprint = f32(1) / footprint_px
    cover = light = w_sum = broadcast(f32(0), px)
    for face in range(int(shot.boxes.extents[frame, slot, box.FACES_IN_VIEW])):
        view = shot.boxes.faces[frame, slot, face]
        share, uw, vw, w = box.meet_face(view, px, py, per_footprint)
        if any_lane(share > f32(0)):
            at = face_footprint(shot, frame, view, (uw, vw, w), footprint_px)
            cover += share
            light += share * face_radiance(shot, frame, view, at, px, py)
            w_sum += share * w
    per_cover = f32(1) / max(cover, f32(1e-12))
    return min(cover, f32(1)), light * per_cover, w_sum * per_cover


@rule
def _lay_over(pixel: Quad, layer: Vector, cast: Vector) -> Quad:
    """Lay a prop over a pixel: its radiance, that behind the cast, how much of the cast shows, and its opaque w."""
    radiance, behind_cast, cast_showing, nearest = pixel
    cover, light, w = layer
    cast_cover, _, cast_w_sum = cast
    cover = select(w > nearest, cover, f32(0))
    hides_cast = select(w * cast_cover > cast_w_sum, cover, f32(0))
    return (
        mix(radiance, light, cover),
        mix(behind_cast, light, cover - hides_cast),
        cast_showing * (f32(1) - hides_cast),
        select(cover > f32(0.999), w, nearest),
    )


@rule
def _either(mask: Mask, a: Vector, b: Vector) -> Vector:
    return select(mask, a[0], b[0]), select(mask, a[1], b[1]), select(mask, a[2], b[2])


@rule
def shade_pixel(shot: Shot, frame: int, y: int, x: Index, cast: Vector) -> None:
    """Shade a pixel's boxes, and lay the cast among them. `cast` sums its samples' coverage, radiance and w."""
    px, py, footprint_px = undistort(shot.lens, to_float(x), broadcast(to_float(y), x))
    zero = broadcast(f32(0), px)
    pixel, front = (zero, zero, zero + f32(1), zero), (zero, zero, zero)
    for slot in range(shot.boxes.extents.shape[1]):
        if slot > 0 and not box.within(shot.boxes.extents[frame, slot], px, py):
            continue
        layer = _box_layer(shot, frame, slot, px, py, footprint_px)
        if slot == 0:
            pixel = layer[1], layer[1], pixel[2], pixel[3]
        else:
            # Boxes come in the order of their centres, which can be wrong for the parts of one piece of furniture.
            # So the nearest so far is held back, to be laid last.
            is_nearer = layer[2] > front[2]
            pixel = _lay_over(pixel, _either(is_nearer, front, layer), cast)
            front = _either(is_nearer, layer, front)
    radiance, behind_cast, cast_showing, _ = _lay_over(pixel, front, cast)
    cast_cover, cast_light, _ = cast
    store_radiance(shot, frame, y, x, radiance + cast_showing * (cast_light - cast_cover * behind_cast))
