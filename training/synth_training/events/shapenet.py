"""ShapeNet: from event frames and flow to changes of pose, on top of a start pose."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from synth_training.backbones import channels_last, make_backbone
from synth_training.events.body_layer import BodyLayer, from_6d
from synth_training.events.flow_task import WithFlowNet
from synth_training.events.guide import Guide, look
from synth_training.task import Batch, full_precision

_DELTA_SCALE = 0.1  # A step's change is small, and so should be that of one update of the head.


class ShapeConfig(WithFlowNet):
    flow: Literal["predicted", "oracle", "none"] = Field(
        "predicted", description="the flow that it is trained on: FlowNet's, the true one, or none"
    )
    backbone: str = Field("resnet50", description="`tiny`, or any timm model")
    pretrained: bool = Field(False, description="download that backbone's ImageNet weights")
    hidden: int = Field(2048, ge=2, le=8192, description="of the GRU")
    steps: int = Field(16, ge=1, description="intervals in a sequence")
    guided: bool = Field(
        False, description="also show the GRU its pose so far, and the input at its joints, unlike the paper"
    )
    start_noise_deg: float = Field(
        0.0, ge=0, le=90, description="on each joint of the start pose in training, with 1 cm a degree"
    )
    pose_loss: Literal["geodesic", "euclidean"] = Field(
        "geodesic", description="`euclidean` compares the matrices' entries"
    )
    relative_joints: bool = Field(
        False, description="compare 3D joints about the pelvis, by distance and not its square"
    )
    pose_weight: float = Field(20.0, ge=0, description="of the pose loss")
    translation_weight: float = Field(10.0, ge=0, description="of the translation loss")
    joints3d_weight: float = Field(1.0, ge=0, description="of the 3D joints' loss")
    joints2d_weight: float = Field(10.0, ge=0, description="of the 2D joints' loss")
    coherence_weight: float = Field(0.1, ge=0, description="of the flow coherence loss")
    vertex_step: int = Field(1, ge=1, le=100, description="that loss uses every so many vertices")


class ShapeNet(nn.Module):
    def __init__(self, config: ShapeConfig, fresh: bool) -> None:
        super().__init__()
        channels = config.event_channels + 2 * (config.flow != "none")
        self.backbone, features = make_backbone(config.backbone, channels, config.side_px, config.pretrained and fresh)
        self.guide = Guide(channels, config.hidden) if config.guided else None
        self.gru = nn.GRUCell(features + config.hidden * config.guided, config.hidden)
        self.head = nn.Linear(config.hidden, 24 * 6 + 3)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(
        self, events: Tensor, flow: Tensor | None, start: Batch, K: Tensor, body: BodyLayer
    ) -> tuple[Tensor, Tensor]:
        """Rotations (B, T, 24, 3, 3) and the pelvis (B, T, 3) at the end of each interval. `K` is for its start."""
        shape, side_px = events.shape[:2], events.shape[-1]
        images = channels_last(events.flatten(0, 1))
        if flow is not None:
            images = torch.cat([images, channels_last(flow.flatten(0, 1) * (48 / side_px))], 1)
        features = self.backbone(images).unflatten(0, shape).unbind(1)
        if self.guide:
            local = self.guide.local(images).unflatten(0, shape).unbind(1)
            flow = images.new_zeros(1).expand(*shape, 2, side_px, side_px) if flow is None else flow
        rotations, pelvis, state = [start["rotations"]], [start["pelvis"]], None
        for step in range(shape[1]):
            inputs = features[step]
            if self.guide and flow is not None:
                sight = look(
                    body,
                    start["betas"],
                    rotations[-1].detach(),
                    pelvis[-1].detach(),
                    K[:, step],
                    local[step],
                    flow[:, step],
                )
                parts, summary = self.guide.read(sight)
                inputs = torch.cat([inputs, summary], 1)
            state = self.gru(inputs, state)
            deltas = _DELTA_SCALE * self.head(state).float()
            if self.guide:
                deltas = deltas + self.guide.steer(sight, parts, state)
            rotations.append(_turned(rotations[-1], deltas[:, 3:]))
            pelvis.append(pelvis[-1] + deltas[:, :3])
        return torch.stack(rotations[1:], 1), torch.stack(pelvis[1:], 1)


@full_precision
def _turned(rotations: Tensor, deltas_6d: Tensor) -> Tensor:
    return from_6d(deltas_6d) @ rotations
