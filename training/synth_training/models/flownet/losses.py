"""FlowNet's losses: against the true flow, or the paper's on gray frames alone."""

import torch
from torch import Tensor
from torch.nn import functional

from synth_training.events.inputs import sample_at
from synth_training.layers.precision import full_precision
from synth_training.models.flownet.model import FlowModel
from synth_training.recipe import Batch

_SMOOTHNESS_WEIGHT = 0.5
_QUIET_WEIGHT, _BODY_WEIGHT = 0.3, 8.0  # of a pixel in the supervised loss, beside 1 for having events


def warp_back(images: Tensor, flow: Tensor) -> Tensor:
    """The later images (N, C, S, S) on the earlier ones' grid."""
    steps = torch.arange(images.shape[-1], device=images.device)
    pixels = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1) + flow.movedim(1, -1)
    return sample_at(images, pixels, images.shape[-1]).movedim(-1, 1)


def _charbonnier(values: Tensor) -> Tensor:
    return (values.square() + 1e-6).pow(0.45).mean()


def photometric_loss(before: Tensor, after: Tensor, flow: Tensor) -> Tensor:
    """What warping leaves, in gray levels of 0 to 255 at the flow's scale, as the smoothness weight assumes."""
    shrink = before.shape[-1] // flow.shape[-1]
    before, after = (functional.avg_pool2d(images, shrink) for images in (before, after))
    return _charbonnier(before - warp_back(after, flow / shrink))


def smoothness_loss(flow: Tensor) -> Tensor:
    """How much the flow differs between neighbours, diagonal ones too."""
    top, bottom = flow[..., :-1, :], flow[..., 1:, :]
    steps = (
        top - bottom,
        flow[..., 1:] - flow[..., :-1],
        top[..., :-1] - bottom[..., 1:],
        top[..., 1:] - bottom[..., :-1],
    )
    return torch.stack([_charbonnier(step) for step in steps]).mean()


def endpoint_loss(flow: Tensor, true: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean distance from the true flow, at the predicted flow's own scale."""
    shrink = true.shape[-1] // flow.shape[-1]
    weights, weighted = functional.avg_pool2d(weights, shrink), functional.avg_pool2d(true * weights, shrink)
    error_px = ((flow - weighted / weights).square().sum(1, keepdim=True) + 1e-4).sqrt()
    return (error_px * weights).sum() / weights.sum()


@full_precision
def _weighted_terms(supervision: str, batch: Batch, flows: list[Tensor]) -> Batch:
    terms: dict[str, list[Tensor]] = {}
    if supervision != "unsupervised":
        weights = _QUIET_WEIGHT + batch["events"].amax(2) + _BODY_WEIGHT * batch.get("body", 0)
        true, weights = batch["flow"].flatten(0, 1), weights.flatten(0, 1)[:, None]
        terms["endpoint"] = [endpoint_loss(flow, true, weights) for flow in flows]
    if supervision != "supervised":
        before = batch["gray"][:, :-1].flatten(0, 1)[:, None].float()
        after = batch["gray"][:, 1:].flatten(0, 1)[:, None].float()
        in_own_pixels = [flow * (flow.shape[-1] / before.shape[-1]) for flow in flows]
        terms["photometric"] = [photometric_loss(before, after, flow) for flow in flows]
        terms["smoothness"] = [_SMOOTHNESS_WEIGHT * smoothness_loss(flow) for flow in in_own_pixels]
    return {name: torch.stack(scales).mean() for name, scales in terms.items()}


def losses(model: FlowModel, batch: Batch) -> Batch:
    """Each term, as its mean over the decoder's scales."""
    return _weighted_terms(model.config.supervision, batch, model.flownet(batch["events"].flatten(0, 1)))
