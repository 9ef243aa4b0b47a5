"""EventHPE as a model: a frozen FlowNet, and ShapeNet."""

from collections.abc import Iterable, Mapping
from typing import Any

import roma
import torch
from torch import Tensor

from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_motions.body import BodyModel
from synth_training.events.inputs import all_intervals, event_frames, view_of
from synth_training.layers.body import BodyLayer, Pose
from synth_training.models.eventhpe.network import ShapeConfig, ShapeNet
from synth_training.models.eventhpe.start import pose_from_smpl, pose_of_clip
from synth_training.models.flownet.model import FlowNetUser


class EventHpe(FlowNetUser):
    """Tracks an SMPL pose through events, from a start pose."""

    interval_us: Tensor

    def __init__(self, config: ShapeConfig, may_download: bool) -> None:
        super().__init__(config)
        self.network = ShapeNet(config, may_download)
        self.register_buffer("interval_us", torch.zeros((), dtype=torch.int64))

    @property
    def step_us(self) -> int:
        """The interval between the labels that it was trained on."""
        return int(self.interval_us)

    def use_body(self, body: BodyModel) -> None:
        """Skin its poses with this body model."""
        super().use_body(body)
        self.body = BodyLayer(body).to(self.device)

    def calibrate(self, clips: Iterable[Clip]) -> None:
        """Note the training clips' interval between labels."""
        self.interval_us.fill_(int(next(iter(clips)).t_us[1]))

    def track(self, events: Tensor, flow: Tensor | None, start: Pose, K: Tensor) -> Pose:
        """The pose at the end of each interval of `events` (B, T, C, S, S)."""
        return self.network(events, flow, start, K, self.body)

    def track_on(self, events: Tensor, earlier: Pose, K: Tensor) -> Pose:
        """Track one more sequence on FlowNet's flow, from where the earlier poses end."""
        events, K = events.to(self.device), K.to(self.device)
        last_rotations = roma.special_procrustes(earlier.rotations[:, -1:])  # Rounding adds up over a long recording.
        start = Pose(earlier.betas, last_rotations, earlier.pelvis[:, -1:])
        return self.track(events, self.predicted_flow({"events": events}), start, K)

    def predict_clip(self, clip: Clip, start: Mapping[str, Any] | None = None, **options: Any) -> dict[str, Tensor]:
        """`betas`, and `pose`, `transl` and `joints3d` for each frame, from `start` or else the clip's first pose."""
        assert self.body_model is not None
        if start is None and clip.pose is None:
            raise SynthError("EventHPE needs the first pose. Give start, with SMPL's betas, pose and transl.")
        first = pose_of_clip(clip, self.body_model) if start is None else pose_from_smpl(start, self.body_model)
        view = view_of(clip, self.config.side_px)
        events = view.sample(event_frames(clip, self.config, all_intervals(clip)))[None]
        poses, steps = [Pose(*(values.to(self.device) for values in first))], self.config.steps
        for sequence, K in zip(events.split(steps, 1), view.K(clip.K[:-1])[None].split(steps, 1)):
            poses.append(self.track_on(sequence, poses[-1], K))
        return self.body.smpl_outputs(joined(poses))


def joined(poses: list[Pose]) -> Pose:
    """Stretches of the same people's poses, one after another."""
    rotations = torch.cat([pose.rotations for pose in poses], 1)
    return Pose(poses[0].betas, rotations, torch.cat([pose.pelvis for pose in poses], 1))
