"""ShapeNet: from event frames and flow to changes of pose, on top of a start pose."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from synth_training.layers.backbones import channels_last, make_backbone
from synth_training.layers.body import BodyLayer, Pose, from_6d
from synth_training.layers.precision import full_precision
from synth_training.models.eventhpe.guide import Guide, observe
from synth_training.models.flownet.model import WithFlowNet
from synth_training.models.flownet.network import USUAL_FLOW_SHARE

_DELTA_SCALE = 0.1  # A step's change is small, and so should be that of one update of the head.


class ShapeConfig(WithFlowNet):
    """The `model` section of an EventHPE run."""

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
    """An image encoder and a GRU, whose output at each step is a change of pose."""

    def __init__(self, config: ShapeConfig, may_download: bool) -> None:
        super().__init__()
        channels = config.event_channels + (0 if config.flow == "none" else 2)
        pretrained = config.pretrained and may_download
        self.backbone, features = make_backbone(config.backbone, channels, config.side_px, pretrained)
        self.guide = Guide(channels, config.hidden) if config.guided else None
        self.gru = nn.GRUCell(features + (config.hidden if config.guided else 0), config.hidden)
        self.head = nn.Linear(config.hidden, 3 + 24 * 6)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, events: Tensor, flow: Tensor | None, start: Pose, K: Tensor, body: BodyLayer) -> Pose:
        """The pose at the end of each interval of `events` (B, T, C, S, S). `K` is for the start of each."""
        batch_and_steps, side_px = events.shape[:2], events.shape[-1]
        images = channels_last(events.flatten(0, 1))
        if flow is None:
            flow = images.new_zeros(1).expand(*batch_and_steps, 2, side_px, side_px)
        else:
            images = torch.cat([images, channels_last(flow.flatten(0, 1) / (USUAL_FLOW_SHARE * side_px))], 1)
        features = self.backbone(images).unflatten(0, batch_and_steps).unbind(1)
        feature_maps = self.guide.local(images).unflatten(0, batch_and_steps).unbind(1) if self.guide else ()

        rotations, pelvis, state = [start.rotations[:, 0]], [start.pelvis[:, 0]], None
        for step, inputs in enumerate(features):
            if self.guide:
                so_far = Pose(start.betas, rotations[-1].detach()[:, None], pelvis[-1].detach()[:, None])
                observation = observe(body, so_far, K[:, step], feature_maps[step], flow[:, step])
                part_features, summary = self.guide.read(observation)
                inputs = torch.cat([inputs, summary], 1)
            state = self.gru(inputs, state)
            deltas = _DELTA_SCALE * self.head(state).float()
            if self.guide:
                deltas = deltas + self.guide.steer(observation, part_features, state)
            pelvis.append(pelvis[-1] + deltas[:, :3])
            rotations.append(_rotated(rotations[-1], deltas[:, 3:]))
        return Pose(start.betas, torch.stack(rotations[1:], 1), torch.stack(pelvis[1:], 1))


@full_precision
def _rotated(rotations: Tensor, deltas_6d: Tensor) -> Tensor:
    return from_6d(deltas_6d) @ rotations
