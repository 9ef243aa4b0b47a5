"""EventCap as a model. Its only weights are those of a start-pose model."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_training.eventcap.examples import SEQUENCE_INTERVALS, clip_inputs, gray_bounds
from synth_training.eventcap.fitting import fit_to_trajectories, refine_on_outline
from synth_training.layers.body import Pose
from synth_training.layers.precision import full_precision
from synth_training.models.eventhpe.network import joined
from synth_training.models.eventhpe.steps import interval_poses
from synth_training.models.start_pose.model import StartModel
from synth_training.recipe import Batch


class Stages(NamedTuple):
    """The poses at every moment of a sequence, after each of EventCap's stages."""

    interpolated: Pose
    fitted: Pose
    refined: Pose


class EventCap(StartModel):
    """Poses from gray frames at a low rate, and from the events between them."""

    def gray_poses(self, batch: Batch) -> Pose:
        """The estimate in each gray frame, with one shape for each sequence."""
        each = self.estimate(batch["gray"].flatten(0, 1), batch["gray_K"].flatten(0, 1))
        betas, rotations, pelvis = (values.unflatten(0, batch["gray"].shape[:2]) for values in each)
        return Pose(betas.mean(1), rotations[:, :, 0], pelvis[:, :, 0])

    @torch.no_grad()
    @full_precision
    def fill_in(self, gray_poses: Pose, batch: Batch) -> Stages:
        """From the poses at the gray frames to those at every moment."""
        bounds = gray_bounds(batch["feature_starts"].shape[1])
        interpolated = joined([gray_poses.at(slice(1)), interval_poses(gray_poses, bounds)])
        fitted = fit_to_trajectories(self.body, interpolated, bounds, batch)
        return Stages(interpolated, fitted, refine_on_outline(self.body, fitted, batch))

    @torch.no_grad()
    def track_on(self, inputs: Batch, earlier: Pose | None) -> Pose:
        """One more sequence's poses. If there are earlier ones, it takes its shape and first estimate from them."""
        batch = {name: value[None].to(self.device) for name, value in inputs.items()}
        gray_poses = self.gray_poses(batch)
        if earlier is None:
            return self.fill_in(gray_poses, batch).refined
        gray_poses = joined([earlier.at(slice(-1, None)), gray_poses.at(slice(1, None))])
        return self.fill_in(gray_poses, batch).refined.at(slice(1, None))

    def predict_clip(self, clip: Clip, **options: Any) -> dict[str, Tensor]:
        """`betas`, and `pose`, `transl` and `joints3d` for each frame, from every fourth gray frame and the last."""
        count, poses = len(clip.t_us) - 1, list[Pose]()
        if not count:
            raise SynthError("EventCap needs at least two gray frames.")
        for first in range(0, count, SEQUENCE_INTERVALS):
            inputs = clip_inputs(self.config, clip, slice(first, min(first + SEQUENCE_INTERVALS, count)))
            poses.append(self.track_on(inputs, poses[-1] if poses else None))
        return self.body.smpl_outputs(joined(poses))
