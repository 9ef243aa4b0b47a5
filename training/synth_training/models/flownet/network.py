"""FlowNet, the encoder-decoder from event frames to flow."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from synth_training.layers.backbones import channels_last, conv_unit

USUAL_FLOW_SHARE = 1 / 48  # of the image's side: the unit in which networks take and give flow


def resized(flow: Tensor, side_px: int) -> Tensor:
    """The same flow values, on a grid of another size."""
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
        """The flow (N, 2, s, s) at each scale, from coarse to fine, for event frames (N, C, S, S)."""
        unit_px, skips = events.shape[-1] * USUAL_FLOW_SHARE, [channels_last(events)]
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
        """The full-size flow (B, T, 2, S, S) for sequences of event frames (B, T, C, S, S)."""
        return resized(self(events.flatten(0, 1))[-1], events.shape[-1]).unflatten(0, events.shape[:2])
