"""FlowNet, the encoder-decoder from event frames to flow, and its losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from synth_training.backbones import channels_last, conv_unit
from synth_training.events.inputs import sample_at


def resized(flow: Tensor, side_px: int) -> Tensor:
    return flow if flow.shape[-1] == side_px else functional.interpolate(flow, (side_px, side_px), mode="bilinear")


class FlowNet(nn.Module):
    """Four stages down and `scales` up. Each head adds to the coarser flow, which is always in full-size pixels."""

    def __init__(self, channels: int, width: int, scales: int) -> None:
        super().__init__()
        widths = [width << stage for stage in range(4)]
        self.down = nn.ModuleList(
            nn.Sequential(conv_unit(a, b, 2), conv_unit(b, b)) for a, b in zip([channels, *widths], widths)
        )
        self.middle = nn.Sequential(conv_unit(widths[-1], widths[-1]), conv_unit(widths[-1], widths[-1]))
        self.up, self.heads = nn.ModuleList(), nn.ModuleList()
        for stage, skip in enumerate(widths[::-1][:scales]):
            grow = nn.ConvTranspose2d(2 * skip + 2 * (stage > 0), skip // 2, 3, 2, 1, 1, bias=False)
            self.up.append(
                nn.Sequential(grow, nn.BatchNorm2d(skip // 2), nn.ReLU(True), conv_unit(skip // 2, skip // 2))
            )
            self.heads.append(head := nn.Conv2d(skip // 2, 2, 1, bias=False))
            nn.init.zeros_(head.weight)

    def forward(self, events: Tensor) -> list[Tensor]:
        """(N, C, S, S) to flow (N, 2, s, s), from coarse to fine."""
        unit_px, skips = events.shape[-1] / 48, [channels_last(events)]
        for stage in self.down:
            skips.append(stage(skips[-1]))
        features = skips[-1] + self.middle(skips[-1])
        flows: list[Tensor] = []
        for stage, head in zip(self.up, self.heads):
            coarser = [flow.to(features.dtype) / unit_px for flow in flows[-1:]]
            features = stage(torch.cat([features, skips.pop(), *coarser], 1))
            flows.append(unit_px * head(features).float() + (resized(flows[-1], features.shape[-1]) if flows else 0))
        return flows

    def predict(self, events: Tensor) -> Tensor:
        """(B, T, C, S, S) to (B, T, 2, S, S)."""
        return resized(self(events.flatten(0, 1))[-1], events.shape[-1]).unflatten(0, events.shape[:2])


def warp_back(images: Tensor, flow: Tensor) -> Tensor:
    """The later images (N, C, S, S) on the earlier ones' grid."""
    steps = torch.arange(images.shape[-1], device=images.device)
    pixels = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1) + flow.movedim(1, -1)
    return sample_at(images, pixels, images.shape[-1]).movedim(-1, 1)


def _charbonnier(values: Tensor) -> Tensor:
    return (values.square() + 1e-6).pow(0.45).mean()


def photometric_loss(before: Tensor, after: Tensor, flow: Tensor) -> Tensor:
    """On gray levels from 0 to 255, at the flow's own scale. The weight of the smoothness loss assumes both."""
    shrink = before.shape[-1] // flow.shape[-1]
    before, after = (functional.avg_pool2d(images, shrink) for images in (before, after))
    return _charbonnier(before - warp_back(after, flow / shrink))


def smoothness_loss(flow: Tensor) -> Tensor:
    top, bottom = flow[..., :-1, :], flow[..., 1:, :]
    steps = (
        top - bottom,
        flow[..., 1:] - flow[..., :-1],
        top[..., :-1] - bottom[..., 1:],
        top[..., 1:] - bottom[..., :-1],
    )
    return torch.stack([_charbonnier(step) for step in steps]).mean()


def endpoint_loss(flow: Tensor, true: Tensor, weights: Tensor) -> Tensor:
    shrink = true.shape[-1] // flow.shape[-1]
    weights, weighted = functional.avg_pool2d(weights, shrink), functional.avg_pool2d(true * weights, shrink)
    error_px = ((flow - weighted / weights).square().sum(1, keepdim=True) + 1e-4).sqrt()
    return (error_px * weights).sum() / weights.sum()
