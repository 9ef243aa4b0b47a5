"""`synth predict` for EventHPE: tracking a person through a recording of any length, one sequence at a time."""

import itertools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.errors import SynthError
from synth_core.formats.clip_files import read_clip, read_intervals
from synth_core.formats.recorded_frames import is_clip, recorded_frames
from synth_emulators.representations import binary_bins
from synth_motions.body import BodyModel
from synth_training.events.inputs import EventInputConfig, View
from synth_training.events.intervals import Interval
from synth_training.layers.body import POSE_FIELDS, Pose
from synth_training.models.eventhpe.model import EventHpe
from synth_training.models.eventhpe.network import joined
from synth_training.models.eventhpe.start import pose_of_clip, read_start
from synth_training.models.start_pose.model import StartModel
from synth_training.pose_track import PoseTrack
from synth_training.prediction.batches import in_batches
from synth_training.prediction.event_input import EventInput
from synth_training.prediction.frame_input import srgb_levels
from synth_training.prediction.request import Lenses, Request
from synth_training.prediction.results import ANIMATION_FILES, Results
from synth_training.prediction.tracks import body_track, no_rows


def _binned(step: Interval, config: EventInputConfig, view: View) -> Tensor:
    t_us = np.array([step.first_us, step.end_us])
    return view.sample(binary_bins(step.events, t_us, view.source_size, config.bins, config.polarity))


def _estimated_start(
    model: StartModel, request: Request, camera: str, view: View, first: Interval, lenses: Lenses
) -> Pose:
    gray_frames = recorded_frames(request.source, camera)
    frames = (frame for frame in gray_frames if not request.from_s or frame.t_us >= first.first_us)
    if model.config.input == "events":
        image = _binned(first, model.config, view)
    elif frame := next(frames, None):
        image = view.gray(srgb_levels(frame.radiance)[None])[:, None]
    else:
        raise SynthError(
            f"{model.folder} reads gray frames, and {request.source} has none. Train it with model.input=events."
        )
    return model.estimate(image, view.K(lenses.at(first.first_us).K)[None])


def _given_start(path: Path, body: BodyModel, from_us: int) -> Pose:
    """The first pose of a `.npz`, or a clip's true pose at the label time that is nearest to `from_us`."""
    if not is_clip(path):
        return read_start(path, body)
    frame = int(np.abs(read_clip(path, ["t_us"]).t_us - from_us).argmin())
    return pose_of_clip(read_intervals(path, POSE_FIELDS, lambda _: slice(frame, frame)), body)


def tracked_body(model: EventHpe | StartModel, pose: Pose, t_us: list[int], lenses: Lenses) -> PoseTrack:
    """The track of one person's poses, which are at these times."""
    assert model.body_model is not None
    outputs = model.body.smpl_outputs(pose)
    betas, rotation_vectors, transl = (to_numpy(outputs[name]) for name in ("betas", "pose", "transl"))
    return body_track(model.body_model, lenses, np.array(t_us), betas, rotation_vectors, transl)


@torch.no_grad()
def predict(model: EventHpe, request: Request) -> Path:
    """Write the poses. Each sequence starts from the pose in which the one before ended."""
    body, config, start = model.body_model, model.config, request.start
    assert body is not None
    with Results(model, request, ANIMATION_FILES) as results:
        if not isinstance(start, Path | StartModel):
            raise SynthError(
                "EventHPE needs the first pose. Give --start, with a run of `start-pose` or a .npz of SMPL parameters."
            )
        recording = EventInput(request)
        size, crop = (recording.height, recording.width), request.crop_within(recording.width, recording.height)
        lenses = request.lenses(recording.width, recording.height)
        later = recording.steps(model.step_us)
        if (first := next(later, None)) is None:
            return results.write(no_rows(body, lenses), lenses)
        if isinstance(start, Path):
            first_pose = _given_start(start, body, request.from_us)
        else:
            start.use_body(body)
            start_view = View(size, start.config.side_px, lenses.at(0), crop)
            first_pose = _estimated_start(start, request, recording.camera, start_view, first, lenses)

        view = View(size, config.side_px, lenses.at(0), crop)
        poses, t_us = [Pose(*(values.to(model.device) for values in first_pose))], [first.first_us]
        for steps in in_batches(itertools.chain([first], later), config.sequence_intervals):
            events = torch.stack([_binned(step, config, view) for step in steps], 1)
            K = view.K(np.stack([lenses.at(step.first_us).K for step in steps]))
            poses.append(model.track_on(events, poses[-1], K[None]))
            t_us += [step.end_us for step in steps]
            # The start pose has no step before it, so it is shown on the one after.
            for step in [first, *steps] if steps[0] is first else steps:
                results.add_picture(recording.picture(step))
        return results.write(tracked_body(model, joined(poses), t_us, lenses), lenses, has_own_rate=True)
