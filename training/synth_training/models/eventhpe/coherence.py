"""EventHPE's flow coherence loss: the mesh should move in the image as the flow says."""

import torch
from torch import Tensor

from synth_core.projection import project
from synth_training.events.inputs import sample_at

_CELL_M, _CELLS = 0.06, 48
_SKIN_DEPTH_M = 0.1
_MOVING_SHARE = 2 / 256  # of the image's side in an interval: EventHPE's 4 px over two frames
_SOFT_PX = 0.1  # A mesh at rest has no direction, and must not get an endless gradient for it.


def visible(vertices: Tensor, normals: Tensor) -> Tensor:
    """Which vertices (..., V, 3) of the camera's frame face it, with no other well in front of them."""
    depth = vertices[..., 2].clamp(0.05)
    on_plane = vertices[..., :2] / depth[..., None]
    offsets_m = (on_plane - on_plane.mean(-2, keepdim=True)) * depth.mean(-1)[..., None, None]
    x, y = (offsets_m / _CELL_M + _CELLS / 2).long().clamp(0, _CELLS - 1).unbind(-1)
    cells = y * _CELLS + x
    depth_buffer = depth.new_full((*depth.shape[:-1], _CELLS**2), torch.inf).scatter_reduce_(-1, cells, depth, "amin")
    faces_camera = (normals * vertices).sum(-1) < 0
    return faces_camera & (depth < depth_buffer.gather(-1, cells) + _SKIN_DEPTH_M)


def coherence_loss(
    vertices: Tensor, normals: Tensor | None, K: Tensor, flow: Tensor, step_intervals: int = 1
) -> Tensor:
    """1 - cosine between the moves of the vertices and the flow (B, T, 2, S, S), where that is fast enough.

    The mesh and K are at T + 1 moments. With no normals, it is a mean over all vertices, hidden and still ones too, as
    in the authors' code. With them, it is a mean over the visible ones that move.
    """
    pixels, side_px = project(vertices, K), flow.shape[-1]
    starts, mesh_flow = pixels[:, :-1].detach(), pixels.diff(dim=1)
    image_flow = sample_at(flow.flatten(0, 1), starts.flatten(0, 1), side_px).reshape(starts.shape)
    speed_px = image_flow.norm(dim=-1)
    counted = speed_px > _MOVING_SHARE * side_px * step_intervals
    counted &= ((starts > -0.5) & (starts < side_px - 0.5)).all(-1)
    mesh_speed_px = (mesh_flow.square().sum(-1) + _SOFT_PX**2).sqrt()
    cosine = (mesh_flow * image_flow).sum(-1) / (mesh_speed_px * speed_px.clamp(1e-6))
    if normals is None:
        return ((1 - cosine) * counted).mean()
    counted &= visible(vertices[:, :-1].detach(), normals[:, :-1])
    return ((1 - cosine) * counted).sum() / counted.sum().clamp(1)
