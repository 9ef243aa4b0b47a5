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
from synth_training.models.eventhpe.config import ShapeConfig
from synth_training.models.eventhpe.network import ShapeNet, joined
from synth_training.models.eventhpe.start import pose_from_smpl, pose_of_clip
from synth_training.models.eventhpe.steps import interval_poses, step_bounds, step_events, step_flow
from synth_training.models.flownet.model import FlowNetUser
from synth_training.recipe import Batch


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

    def predicted_flow(self, batch: Batch) -> Tensor | None:
        """FlowNet's flow over each step, if it uses flow."""
        flow = super().predicted_flow(batch)
        return None if flow is None else step_flow(flow, self.config.step_intervals)

    def track(self, events: Tensor, flow: Tensor | None, start: Pose, K: Tensor) -> Pose:
        """The pose at the end of each step. `events` (B, T, C, S, S) are by interval, and `flow` and `K` by step."""
        return self.network(step_events(events, self.config.step_intervals), flow, start, K, self.body)

    def track_on(self, events: Tensor, earlier: Pose, K: Tensor) -> Pose:
        """Track one more sequence on FlowNet's flow, from where the earlier poses end. All is by interval."""
        events, K = events.to(self.device), K.to(self.device)
        last_rotations = roma.special_procrustes(earlier.rotations[:, -1:])  # Rounding adds up over a long recording.
        start = Pose(earlier.betas, last_rotations, earlier.pelvis[:, -1:])
        bounds = step_bounds(events.shape[1], self.config.step_intervals)
        tracked = self.track(events, self.predicted_flow({"events": events}), start, K[:, bounds[:-1]])
        return interval_poses(joined([start, tracked]), bounds)

    def predict_clip(self, clip: Clip, start: Mapping[str, Any] | None = None, **options: Any) -> dict[str, Tensor]:
        """`betas`, and `pose`, `transl` and `joints3d` for each frame, from `start` or else the clip's first pose."""
        assert self.body_model is not None
        if start is None and clip.pose is None:
            raise SynthError("EventHPE needs the first pose. Give start, with SMPL's betas, pose and transl.")
        first = pose_of_clip(clip, self.body_model) if start is None else pose_from_smpl(start, self.body_model)
        view = view_of(clip, self.config.side_px)
        events = view.sample(event_frames(clip, self.config, all_intervals(clip)))[None]
        poses, length = [Pose(*(values.to(self.device) for values in first))], self.config.sequence_intervals
        for sequence, K in zip(events.split(length, 1), view.K(clip.K[:-1])[None].split(length, 1)):
            poses.append(self.track_on(sequence, poses[-1], K))
        return self.body.smpl_outputs(joined(poses))
