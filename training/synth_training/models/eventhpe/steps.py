"""Steps that span several intervals between labels, as the authors' test protocol has them.

Where the intervals do not divide evenly, the last step is a shorter one.
"""

import roma
import torch
from torch import Tensor
from torch.nn.functional import pad

from synth_training.layers.body import Pose
from synth_training.models.flownet.losses import warp_back


def step_bounds(intervals: int, step_intervals: int) -> list[int]:
    """The label frames that begin and end the steps."""
    return [*range(0, intervals, step_intervals), intervals]


def _by_step(images: Tensor, step_intervals: int) -> Tensor:
    """Images (..., T, C, S, S) as (..., steps, step_intervals, C, S, S), with zeros to fill the last step."""
    if missing := -images.shape[-4] % step_intervals:
        images = pad(images, (0, 0, 0, 0, 0, 0, 0, missing))
    return images.unflatten(-4, (-1, step_intervals))


def step_events(events: Tensor, step_intervals: int) -> Tensor:
    """Event frames (..., T, C, S, S) as one for each step, with all its intervals' time bins in order."""
    return _by_step(events, step_intervals).flatten(-4, -3)


def step_flow(flow: Tensor, step_intervals: int) -> Tensor:
    """Flow (..., T, 2, S, S) as one for each step, by following each pixel through the step's intervals."""
    total, *later = _by_step(flow, step_intervals).unbind(-4)
    for onward in later:
        total = total + warp_back(onward.flatten(0, -4), total.flatten(0, -4)).reshape(total.shape)
    return total


def interval_poses(at_bounds: Pose, bounds: list[int]) -> Pose:
    """The pose at the end of each interval, interpolated between those at the steps' bounds."""
    rotations: list[Tensor] = []
    pelvis: list[Tensor] = []
    for step, (first, last) in enumerate(zip(bounds, bounds[1:])):
        shares = torch.arange(1, last - first + 1).to(at_bounds.pelvis) / (last - first)
        before, after = at_bounds.rotations[:, step], at_bounds.rotations[:, step + 1]
        rotations += [*roma.rotmat_slerp(before, after, shares[:-1]), after] if len(shares) > 1 else [after]
        pelvis += [at_bounds.pelvis[:, step].lerp(at_bounds.pelvis[:, step + 1], share) for share in shares]
    return Pose(at_bounds.betas, torch.stack(rotations, 1), torch.stack(pelvis, 1))
