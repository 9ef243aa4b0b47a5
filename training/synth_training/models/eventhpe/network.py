"""ShapeNet: from event frames and flow to changes of pose, on top of a start pose."""

from typing import Any

import torch
from torch import Tensor, nn

from synth_training.layers.backbones import channels_last, make_backbone
from synth_training.layers.body import BodyLayer, Pose, from_6d
from synth_training.layers.precision import full_precision
from synth_training.models.eventhpe.config import ShapeConfig
from synth_training.models.eventhpe.parts import POSE_FEATURES, pose_features
from synth_training.models.eventhpe.patch_guide import PatchGuide
from synth_training.models.eventhpe.point_guide import PointGuide
from synth_training.models.flownet.network import USUAL_FLOW_SHARE

_DELTA_SCALE = 0.1  # A step's change is small, and so should be that of one update of the head.


class ShapeNet(nn.Module):
    """An image encoder and a GRU, whose output at each step is a change of pose."""

    def __init__(self, config: ShapeConfig, may_download: bool) -> None:
        super().__init__()
        channels = config.step_intervals * config.event_channels + (0 if config.flow == "none" else 2)
        pretrained = config.pretrained and may_download
        self.backbone, features = make_backbone(config.backbone, channels, config.side_px, pretrained)
        self.guide: Any = None
        if config.guided and config.patches:
            self.guide = PatchGuide(channels, config.hidden, has_flow=config.flow != "none")
        elif config.guided:
            self.guide = PointGuide(channels, config.hidden)
        self.gru = nn.GRUCell(features + (config.hidden if config.guided else 0), config.hidden)
        self.head = nn.Linear(config.hidden, 3 + 24 * 6)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.shortcut: nn.Module | None = None
        if config.residual:
            self.shortcut = nn.Identity() if features == config.hidden else nn.Linear(features, config.hidden)
        # The authors start from the features out of which HMR regresses the first frame's pose. We have that pose.
        self.start_encoder = nn.Linear(POSE_FEATURES, config.hidden) if config.initial_state == "start_pose" else None

    def forward(self, events: Tensor, flow: Tensor | None, start: Pose, K: Tensor, body: BodyLayer) -> Pose:
        """The pose at the end of each step of `events` (B, T, C, S, S). `K` is for the start of each."""
        images = _network_input(events, flow)
        features = self.backbone(images).unflatten(0, events.shape[:2])
        state = self.start_encoder(_start_features(body, start)).tanh() if self.start_encoder else None
        if self.guide is None:
            return self._track(features, state, start)
        feature_maps = self.guide.maps(images).unflatten(0, events.shape[:2])
        if flow is None:
            flow = images.new_zeros(1).expand(*events.shape[:2], 2, *events.shape[-2:])
        return self._track_guided(features, state, start, feature_maps, flow, K, body)

    def _deltas(self, states: Tensor, features: Tensor) -> Tensor:
        """The changes of pose: 3 numbers of the pelvis, then 6 of each joint's rotation."""
        outputs = states + self.shortcut(features) if self.shortcut else states
        return _DELTA_SCALE * self.head(outputs).float()

    def _track(self, features: Tensor, state: Tensor | None, start: Pose) -> Pose:
        """As published. No step sees the pose so far, so all the changes are decoded at once."""
        states = []
        for step_features in features.unbind(1):
            state = self.gru(step_features, state)
            states.append(state)
        return _changed(start, self._deltas(torch.stack(states, 1), features))

    def _track_guided(
        self,
        features: Tensor,
        state: Tensor | None,
        start: Pose,
        feature_maps: Tensor,
        flow: Tensor,
        K: Tensor,
        body: BodyLayer,
    ) -> Pose:
        poses = [start]
        for step, (step_features, step_maps) in enumerate(zip(features.unbind(1), feature_maps.unbind(1))):
            reading, summary = self.guide.read(body, poses, K[:, step], step_maps, flow[:, step])
            state = self.gru(torch.cat([step_features, summary], 1), state)
            deltas = self._deltas(state, step_features) + self.guide.steer(reading, state)
            poses.append(_changed(poses[-1], deltas[:, None]))
        return joined(poses[1:])


def joined(poses: list[Pose]) -> Pose:
    """Stretches of the same people's poses, one after another."""
    rotations = torch.cat([pose.rotations for pose in poses], 1)
    return Pose(poses[0].betas, rotations, torch.cat([pose.pelvis for pose in poses], 1))


def _network_input(events: Tensor, flow: Tensor | None) -> Tensor:
    """The images (B * T, C, S, S) of all steps: the event frames, and then the flow."""
    images = events.flatten(0, 1)
    if flow is not None:
        images = torch.cat([images, flow.flatten(0, 1) / (USUAL_FLOW_SHARE * events.shape[-1])], 1)
    return channels_last(images)


@full_precision
def _start_features(body: BodyLayer, start: Pose) -> Tensor:
    return pose_features(start, body.skeleton(start))


@full_precision
def _changed(start: Pose, deltas: Tensor) -> Pose:
    """The poses that the changes (B, T, 147) lead to, one after another, from a pose of one moment."""
    rotations = [start.rotations[:, 0]]
    for change in from_6d(deltas[..., 3:]).unbind(1):
        rotations.append(change @ rotations[-1])
    return Pose(start.betas, torch.stack(rotations[1:], 1), start.pelvis + deltas[..., :3].cumsum(1))
