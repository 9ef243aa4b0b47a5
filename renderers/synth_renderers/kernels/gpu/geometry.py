"""Vertices and boxes in each frame's view."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from synth_core.backend import Buffer
from synth_core.gpu.kernel import GpuKernel, divide
from synth_core.kernels import rule
from synth_renderers.kernels import boxes, mesh
from synth_renderers.kernels.vectors import add_scaled, row, scaled

_STEPS_PER_M = f32(2**16)


class ListedSkinning(NamedTuple):
    """The job that projects the vertices of some of a `Skinning`'s frames."""

    skinning: mesh.Skinning
    listed: Buffer  # (M,) int32


class BoxOrdering(NamedTuple):
    """The job that fills in a `BoxViews`, with its `order`."""

    views: boxes.BoxViews
    numbers: Buffer  # (B,) int32: the room, and the props that may be in view
    centres: Buffer  # (B, 3): of those
    cameras: Buffer  # (N, 3 or more): the positions


@GpuKernel
def project_vertex(job: ListedSkinning, item: int) -> None:
    """Pose, light and project one vertex in one frame."""
    place, vertex = divide(item, len(job.skinning.rest))
    mesh.project_vertex(job.skinning, vertex, job.listed[place])


@rule
def _distance2(job: BoxOrdering, frame: int, box: int) -> int:
    """In integers: a float could round otherwise for a box's own thread than for another's, and two share a slot."""
    offset = scaled(add_scaled(row(job.centres, box), row(job.cameras, frame), f32(-1)), _STEPS_PER_M)
    x, y, z = np.int64(offset[0]), np.int64(offset[1]), np.int64(offset[2])
    return int(x * x + y * y + z * z)


@GpuKernel
def view_box(job: BoxOrdering, item: int) -> None:
    """Find one box's faces in one frame. Its slot counts the boxes behind it, of which the room is always one."""
    frame, box = divide(item, len(job.numbers))
    slot, own2 = min(box, 1), _distance2(job, frame, box)
    for other in range(1, len(job.numbers) if box else 0):
        other2 = _distance2(job, frame, other)
        if other != box and (other2 > own2 or (other2 == own2 and other < box)):
            slot += 1
    job.views.order[frame, slot] = job.numbers[box]
    boxes.view_box(job.views, frame, slot)
