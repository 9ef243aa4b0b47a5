"""EventHPE's inputs and labels."""

import math

import roma

from synth_core.clip import Clip
from synth_training.events import inputs
from synth_training.layers.body import Pose, mirrored_pose, pose_labels
from synth_training.models.eventhpe.config import ShapeConfig
from synth_training.models.eventhpe.steps import step_bounds, step_flow
from synth_training.models.flownet.examples import wants_true_flow
from synth_training.recipe import Batch, Randomness, draws_mirror

_METRES_PER_DEGREE = 0.01  # of noise on the start pose


def example(config: ShapeConfig, clip: Clip, randomness: Randomness | None) -> Batch:
    """Each interval's event frame, each step's flow, the poses around the steps, and the one to start from."""
    intervals = inputs.pick_intervals(clip, config.sequence_intervals, randomness)
    view, frames = inputs.view_of(clip, config.side_px), inputs.frames_around(intervals)
    bounds = step_bounds(intervals.stop - intervals.start, config.step_intervals)
    example = pose_labels(clip, frames)
    example |= {name: example[name][bounds] for name in ("rotations", "pelvis")}
    example["events"] = view.sample(inputs.event_frames(clip, config, intervals))
    example["K"] = view.K(clip.K[frames])[bounds]
    if clip.flow is not None and wants_true_flow(config, randomness):
        example["flow"] = step_flow(view.flow(clip.flow[intervals]), config.step_intervals)
    if draws_mirror(randomness):
        example = mirrored_pose(inputs.mirrored_images(example, view.side_px))
    rotations, pelvis = example["rotations"][0], example["pelvis"][0]
    if randomness and config.start_noise_deg:
        sigma_deg = config.start_noise_deg / math.sqrt(3)  # on each axis
        noise_deg = rotations.new_tensor(randomness.rng.normal(0, sigma_deg, (25, 3)))
        pelvis = pelvis + _METRES_PER_DEGREE * noise_deg[0]
        rotations = roma.rotvec_to_rotmat(noise_deg[1:].deg2rad()) @ rotations
    return example | {"start_betas": example["betas"], "start_rotations": rotations, "start_pelvis": pelvis}


def start_pose(batch: Batch, kind: str = "start") -> Pose:
    """The batch's `start` or `estimated` first pose, with a time axis of one."""
    return Pose(batch[f"{kind}_betas"], batch[f"{kind}_rotations"][:, None], batch[f"{kind}_pelvis"][:, None])


def true_poses(batch: Batch) -> Pose:
    """The pose at the end of each step."""
    return Pose(batch["betas"], batch["rotations"][:, 1:], batch["pelvis"][:, 1:])
