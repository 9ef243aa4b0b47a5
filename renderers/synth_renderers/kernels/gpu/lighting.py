"""What shading needs to know of each frame: its depth scale and texture levels, and the floor's shadows."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.fast_math import LOG2_E, log, saturate
from synth_core.gpu.kernel import GpuKernel, divide
from synth_core.kernels import rule
from synth_core.lanes import float_to_bits, sqrt, store_quad, to_float
from synth_renderers.kernels import shading
from synth_renderers.kernels.capsules import FADE_IN_M, FloorLook, reflection_size, shadow_size
from synth_renderers.kernels.gpu.poses import Frames
from synth_renderers.kernels.optics import NEAR_M
from synth_renderers.kernels.person_boxes import NO_BOX, joined
from synth_renderers.kernels.vectors import Quad, Vector, add_scaled, affine, cross, dot, row, transform


class Scaling(NamedTuple):
    """The job that fills in the `Shot` fields of these names, as `NativeRenderer` does on the CPU."""

    frames: Frames
    texels_per_m: Buffer  # (S,): each surface's, times the aperture
    smooth_bits_px: np.float32  # `NativeSetup.smooth_bits` at a focal length of 1
    depth_bits: int  # that a sample's key has room for
    texture_levels: Buffer
    floor_forms: Buffer
    farthest_bits: Buffer
    depth_shifts: Buffer
    smooth_steps: Buffer


class FloorCapsules(NamedTuple):
    """The job that fills in a `Floor`'s capsules, as `FloorEffects` does on the CPU."""

    frames: Frames
    floor: shading.Floor
    limbs: Buffer  # (C, 2) int32: the joints at each capsule's ends
    radii_m: Buffer  # (C,)
    floor_frame: Buffer  # (3, 3): the floor's corner, and unit vectors along its edges
    lamp: Buffer  # (1, 3)
    look: FloorLook
    cx: np.float32
    cy: np.float32


@GpuKernel
def scale_frame(job: Scaling, frame: int) -> None:
    """Fit one frame's depth steps and texture levels to where the cast is."""
    frames = job.frames
    projection = affine(frames.projections, 0, frame)
    camera, focal_px = row(frames.cameras, frame), frames.cameras[frame, 3]
    nearest_m, farthest_m = f32(np.inf), f32(-np.inf)
    for surface in range(len(frames.spheres)):
        centre, radius_m = row(frames.spheres[surface], frame), frames.spheres[surface, frame, 3]
        depth_m, offset = transform(projection, centre)[2], add_scaled(centre, camera, f32(-1))
        nearest_m, farthest_m = min(nearest_m, depth_m - radius_m), max(farthest_m, depth_m + radius_m)
        texels_per_pixel = sqrt(dot(offset, offset)) / focal_px * job.texels_per_m[surface]
        job.texture_levels[frame, surface] = log(max(texels_per_pixel, f32(1))) * LOG2_E

    nearest_m = max(nearest_m, f32(NEAR_M))
    farthest_bits, shift = float_to_bits(f32(1) / max(farthest_m, f32(1.01) * nearest_m)), 0
    while float_to_bits(f32(1) / nearest_m) - farthest_bits > 1 << (job.depth_bits + shift):
        shift += 1
    job.farthest_bits[frame], job.depth_shifts[frame] = farthest_bits, shift
    job.smooth_steps[frame] = job.smooth_bits_px / focal_px / to_float(1 << shift)

    # The second row of the projection's inverse gives a pixel's rise for each metre of depth.
    rise = cross(projection[2], projection[0])
    per_height = f32(-1) / (dot(rise, projection[1]) * camera[1])
    forms = job.floor_forms[frame]
    forms[0], forms[1], forms[2] = rise[0] * per_height, rise[1] * per_height, rise[2] * per_height


@rule
def _store_capsule(
    capsules: shading.Capsules, index: tuple[int, int, int], start: Vector, end: Vector, radius: f32, opacity: f32
) -> Quad:
    """Gives the box around it. Only the first two values of `start` and `end` count."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    capsules.starts[index][0], capsules.starts[index][1] = start[0], start[1]
    capsules.axes[index][0], capsules.axes[index][1] = dx, dy
    capsules.per_length2[index] = f32(1) / (dx * dx + dy * dy + f32(1e-9))
    capsules.per_radius2[index], capsules.opacities[index] = f32(1) / (radius * radius), opacity
    left, top, right, bottom = joined((start[0], start[1], start[0], start[1]), (end[0], end[1], end[0], end[1]))
    return left - radius, top - radius, right + radius, bottom + radius


@rule
def _shadow_of(job: FloorCapsules, joint: Vector) -> Vector:
    """Where a joint's shadow falls along the floor's edges, and the joint's height."""
    height_m, lamp = max(joint[1], f32(0)), row(job.lamp, 0)
    from_corner = add_scaled(add_scaled(joint, lamp, -height_m / lamp[1]), row(job.floor_frame, 0), f32(-1))
    return dot(from_corner, row(job.floor_frame, 1)), dot(from_corner, row(job.floor_frame, 2)), height_m


@rule
def _reflection_of(job: FloorCapsules, frame: int, joint: Vector) -> Vector:
    """The pinhole's pixel of a joint that is mirrored in the floor, and its depth."""
    x, y, z = transform(affine(job.frames.projections, 0, frame), (joint[0], -joint[1], joint[2]))
    depth_m = max(z, f32(NEAR_M))
    return (x + job.cx * (depth_m - z)) / depth_m, (y + job.cy * (depth_m - z)) / depth_m, depth_m


@rule
def _cast_shadow(job: FloorCapsules, frame: int, person: int) -> None:
    joints, box = job.frames.joints[person, frame], NO_BOX
    for limb in range(len(job.limbs)):
        start, end = _shadow_of(job, row(joints, job.limbs[limb, 0])), _shadow_of(job, row(joints, job.limbs[limb, 1]))
        radius_m, opacity = shadow_size(job.look, job.radii_m[limb], start[2])
        box = joined(box, _store_capsule(job.floor.shadows, (frame, person, limb), start, end, radius_m, opacity))
    store_quad(job.floor.shadows.extents, (frame, person, 0), (box[0], box[2], box[1], box[3]))


@rule
def _reflect(job: FloorCapsules, frame: int, person: int) -> None:
    joints, box = job.frames.joints[person, frame], NO_BOX
    for limb in range(len(job.limbs)):
        first, second = row(joints, job.limbs[limb, 0]), row(joints, job.limbs[limb, 1])
        start, end = _reflection_of(job, frame, first), _reflection_of(job, frame, second)
        nearer_m = min(start[2], end[2])
        in_front = saturate((nearer_m - f32(NEAR_M)) / f32(FADE_IN_M))
        radius_m, opacity = reflection_size(job.look, job.radii_m[limb], max(first[1], f32(0)), in_front)
        radius_px = radius_m * job.frames.cameras[frame, 3] / nearer_m
        box = joined(box, _store_capsule(job.floor.reflections, (frame, person, limb), start, end, radius_px, opacity))
    store_quad(job.floor.reflections.extents, (frame, person, 0), (box[0], box[2], box[1], box[3]))


@GpuKernel
def place_capsules(job: FloorCapsules, item: int) -> None:
    """One person's shadow and reflection in one frame, where the floor has them."""
    person, frame = divide(item, len(job.frames.t_us))
    if job.floor.shadows.starts.shape[1]:
        _cast_shadow(job, frame, person)
    if job.floor.reflections.starts.shape[1]:
        _reflect(job, frame, person)
