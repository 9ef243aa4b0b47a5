"""Where people, meshes and cameras are in each frame, from their keyframes, with a thread for each frame."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.gpu.kernel import GpuKernel, divide
from synth_core.kernels import rule
from synth_core.keyframes import Cubics
from synth_core.lanes import load, load_quad, sqrt, store, store_quad, to_float
from synth_renderers.kernels.vectors import (
    Affine,
    Vector,
    add_scaled,
    affine,
    column,
    dot,
    rotate,
    row,
    scaled,
    transform,
)

Place = tuple[int, f32]  # on a curve: a piece, and the seconds since its middle
_FIRST_QUAT = 3  # A motion's channels are a position, and then its quaternions.


class Frames(NamedTuple):
    """What the kernels here fill in for N frames, of a cast with P people among its S surfaces."""

    t_us: Buffer  # (N,) int32
    transforms: Buffer  # (bones * 12, N), as `Skinning` has them
    joints: Buffer  # (P, N, 24, 3), in the world
    spheres: Buffer  # (S, N, 4): a centre and a radius that hold each surface
    projections: Buffer  # (12, N)
    cameras: Buffer  # (N, 4): the position, and the focal length in pixels


class PersonMotion(NamedTuple):
    """The job that poses a person."""

    frames: Frames
    person: int
    first_bone: int
    motion: Cubics
    swing: Cubics
    rest_joints: Buffer  # (24, 3)
    parents: Buffer  # (24,) int32
    skin_reach_m: np.float32


class MeshMotion(NamedTuple):
    """The job that places a mesh."""

    frames: Frames
    surface: int
    bone: int
    motion: Cubics
    sphere: Buffer  # (1, 4), in its own frame


class CameraMotion(NamedTuple):
    """The job that places a camera."""

    frames: Frames
    motion: Cubics
    zoom: Cubics
    K: Buffer  # (3, 3)


class BlendShapes(NamedTuple):
    """The job that finds one person's rows of `Skinning.pose_offsets`, in some of the frames."""

    transforms: Buffer
    first_bone: int
    parents: Buffer
    directions: Buffer  # (V, 3, 207). Any vertices after these are of a skirt or hair, which have none.
    listed: Buffer  # (M,) int32: the frames
    offsets: Buffer  # (3 V or more, N)


@rule
def _place_on(curve: Cubics, t_us: int) -> Place:
    edges_us = curve.edges_us
    low, high = 0, len(edges_us) - 1
    t_us = min(max(t_us, load(edges_us, low)), load(edges_us, high))
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if load(edges_us, middle) <= t_us else (low, middle)
    return low, to_float(t_us - ((load(edges_us, low) + load(edges_us, high)) >> 1)) * f32(1e-6)


@rule
def _value(curve: Cubics, place: Place, channel: int) -> f32:
    piece, t_s = place
    constant, linear, square, cube = load_quad(curve.coefficients, (piece, 4 * channel))
    return constant + t_s * (linear + t_s * (square + t_s * cube))


@rule
def _vector(curve: Cubics, place: Place, first: int) -> Vector:
    return _value(curve, place, first), _value(curve, place, first + 1), _value(curve, place, first + 2)


@rule
def _rotation(motion: Cubics, place: Place, number: int) -> Affine:
    """The matrix of one of a motion's quaternions, which need not be of unit length."""
    first = _FIRST_QUAT + 4 * number
    (x, y, z), w = _vector(motion, place, first), _value(motion, place, first + 3)
    s, one = f32(2) / (x * x + y * y + z * z + w * w), f32(1)
    return (
        (one - s * (y * y + z * z), s * (x * y + z * w), s * (x * z - y * w)),
        (s * (x * y - z * w), one - s * (x * x + z * z), s * (y * z + x * w)),
        (s * (x * z + y * w), s * (y * z - x * w), one - s * (x * x + y * y)),
        (f32(0), f32(0), f32(0)),
    )


@rule
def _unrotate(rotation: Affine, direction: Vector) -> Vector:
    """A direction through a rotation's inverse."""
    return dot(rotation[0], direction), dot(rotation[1], direction), dot(rotation[2], direction)


@rule
def _store_column(array: Buffer, first: int, frame: int, values: Vector) -> None:
    store(array, (first, frame), values[0])
    store(array, (first + 1, frame), values[1])
    store(array, (first + 2, frame), values[2])


@rule
def _store_affine(array: Buffer, number: int, frame: int, linear: Affine, translation: Vector) -> None:
    _store_column(array, 12 * number, frame, linear[0])
    _store_column(array, 12 * number + 3, frame, linear[1])
    _store_column(array, 12 * number + 6, frame, linear[2])
    _store_column(array, 12 * number + 9, frame, translation)


@GpuKernel
def pose_person(job: PersonMotion, frame: int) -> None:
    """Each bone carries its joint to where the parent's bone puts it. The swings follow, as bones that only shift."""
    frames, count = job.frames, len(job.rest_joints)
    place, joints = _place_on(job.motion, frames.t_us[frame]), frames.joints[job.person, frame]
    pelvis, farthest2 = _vector(job.motion, place, 0), f32(0)
    for joint in range(count):
        rest, position = row(job.rest_joints, joint), pelvis
        if joint > 0:
            position = transform(affine(frames.transforms, 12 * (job.first_bone + job.parents[joint]), frame), rest)
        rotation = _rotation(job.motion, place, joint)
        translation = add_scaled(position, rotate(rotation, rest), f32(-1))
        _store_affine(frames.transforms, job.first_bone + joint, frame, rotation, translation)
        joints[joint, 0], joints[joint, 1], joints[joint, 2] = position
        from_pelvis = add_scaled(position, pelvis, f32(-1))
        farthest2 = max(farthest2, dot(from_pelvis, from_pelvis))
    radius_m = sqrt(farthest2) + job.skin_reach_m
    store_quad(frames.spheres, (job.person, frame, 0), (pelvis[0], pelvis[1], pelvis[2], radius_m))

    place, zero = _place_on(job.swing, frames.t_us[frame]), (f32(0), f32(0), f32(0))
    swings, _ = divide(job.swing.coefficients.shape[1], 4 * 3)
    for swing in range(swings):
        shift = _vector(job.swing, place, 3 * swing)
        _store_affine(frames.transforms, job.first_bone + count + swing, frame, (zero, zero, zero, zero), shift)


@GpuKernel
def place_mesh(job: MeshMotion, frame: int) -> None:
    """Set a mesh's one bone."""
    place = _place_on(job.motion, job.frames.t_us[frame])
    rotation, position = _rotation(job.motion, place, 0), _vector(job.motion, place, 0)
    _store_affine(job.frames.transforms, job.bone, frame, rotation, position)
    x, y, z = add_scaled(position, rotate(rotation, row(job.sphere, 0)), f32(1))
    store_quad(job.frames.spheres, (job.surface, frame, 0), (x, y, z, job.sphere[0, 3]))


@rule
def _to_pixels(job: CameraMotion, zoom: f32, R_world_camera: Affine, direction: Vector) -> Vector:
    """A direction in the world, in homogeneous pixels."""
    x, y, z = _unrotate(R_world_camera, direction)
    zoomed = x * zoom, y * zoom, z
    return dot(row(job.K, 0), zoomed), dot(row(job.K, 1), zoomed), z


@GpuKernel
def place_camera(job: CameraMotion, frame: int) -> None:
    """Set a frame's projection."""
    t_us, zero, one = job.frames.t_us[frame], f32(0), f32(1)
    place, zoom = _place_on(job.motion, t_us), _value(job.zoom, _place_on(job.zoom, t_us), 0)
    rotation, position = _rotation(job.motion, place, 0), _vector(job.motion, place, 0)
    projection = (
        _to_pixels(job, zoom, rotation, (one, zero, zero)),
        _to_pixels(job, zoom, rotation, (zero, one, zero)),
        _to_pixels(job, zoom, rotation, (zero, zero, one)),
        _to_pixels(job, zoom, rotation, scaled(position, -one)),
    )
    _store_affine(job.frames.projections, 0, frame, projection, projection[3])
    store_quad(job.frames.cameras, (frame, 0), (position[0], position[1], position[2], zoom * job.K[0, 0]))


@rule
def _with_features(offset: Vector, directions: Buffer, first: int, features: Vector) -> Vector:
    """An offset, plus three of a vertex's blend shapes (3, 207), from `first` on, times their features."""
    offset = add_scaled(offset, column(directions, 0, first), features[0])
    offset = add_scaled(offset, column(directions, 0, first + 1), features[1])
    return add_scaled(offset, column(directions, 0, first + 2), features[2])


@GpuKernel
def blend_shapes(job: BlendShapes, item: int) -> None:
    """One vertex's offset in one frame. It is linear in each joint's rotation against its parent, less the identity."""
    vertex, place = divide(item, len(job.listed))
    frame, offset, one = job.listed[place], (f32(0), f32(0), f32(0)), f32(1)
    for joint in range(1, len(job.parents) if vertex < len(job.directions) else 0):
        directions, first = job.directions[vertex], 9 * (joint - 1)
        own = affine(job.transforms, 12 * (job.first_bone + joint), frame)
        parent = affine(job.transforms, 12 * (job.first_bone + job.parents[joint]), frame)
        top, middle, bottom = _unrotate(own, parent[0]), _unrotate(own, parent[1]), _unrotate(own, parent[2])
        offset = _with_features(offset, directions, first, (top[0] - one, top[1], top[2]))
        offset = _with_features(offset, directions, first + 3, (middle[0], middle[1] - one, middle[2]))
        offset = _with_features(offset, directions, first + 6, (bottom[0], bottom[1], bottom[2] - one))
    _store_column(job.offsets, 3 * vertex, frame, offset)
