"""`synth predict` for EventHPE: tracking a person through a recording of any length, one sequence at a time."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.color import linear_to_srgb
from synth_core.drawing.video import write_video
from synth_core.errors import SynthError
from synth_core.events import sorted_by_time
from synth_core.files import written_atomically
from synth_core.formats.clip_files import read_clip
from synth_core.formats.events import open_stream
from synth_core.formats.events.stream import EventStream
from synth_core.formats.recorded_frames import is_clip, recorded_frames
from synth_core.projection import project
from synth_emulators.representations import binary_bins
from synth_motions.body import BodyModel
from synth_training.events.inputs import EventInputConfig, View
from synth_training.events.intervals import intervals
from synth_training.events.pictures import event_picture, panel
from synth_training.layers.body import POSE_FIELDS, Pose
from synth_training.models.eventhpe.model import EventHpe, joined
from synth_training.models.eventhpe.start import pose_of_clip, read_start
from synth_training.models.start_pose.model import StartModel
from synth_training.prediction import Request, parse_numbers

Interval = tuple[np.ndarray, np.ndarray]  # its events, and its first and last time in microseconds


def _view(request: Request, stream: EventStream, side_px: int) -> View:
    width, height = stream.width, stream.height
    if request.size is not None:
        width, height = parse_numbers("--size", request.size, "W,H", (2,)).astype(int).tolist()
    if min(width, height) < 1:
        raise SynthError(f"{request.source} does not say how large its sensor is. Give --size W,H.")
    crop = (0, 0, width, height) if request.crop is None else request.crop
    left, top, across, down = parse_numbers("--crop", crop, "X,Y,W,H", (4,)).astype(int).tolist()
    if min(left, top, across - 1, down - 1) < 0 or left + across > width or top + down > height:
        raise SynthError(f"--crop must lie within the sensor of {width}x{height}, and got {request.crop}.")
    return View((height, width), side_px, request.lens(width, height), (left, top, across, down))


def _binned(interval: Interval, config: EventInputConfig, view: View) -> Tensor:
    events, t_us = interval
    return view.sample(binary_bins(sorted_by_time(events), t_us, view.source_size, config.bins, config.polarity))


def _intervals(request: Request, stream: EventStream, step_us: int) -> Iterator[Interval]:
    blocks = filter(len, stream.blocks)
    if (first := next(blocks, None)) is None:
        raise SynthError(f"{request.source} holds no events.")
    start_us = 0 if is_clip(request.source) else int(first["t"].min())
    for number, events in enumerate(intervals(itertools.chain([first], blocks), start_us, step_us)):
        yield events, start_us + step_us * np.array([number, number + 1])


def _estimated_start(model: StartModel, request: Request, stream: EventStream, first: Interval) -> Pose:
    view = _view(request, stream, model.config.side_px)
    if model.config.input == "events":
        image = _binned(first, model.config, view)
    elif frame := next(recorded_frames(request.source), None):
        image = view.gray(np.round(255 * linear_to_srgb(frame.radiance)).astype(np.uint8)[None])[:, None]
    else:
        raise SynthError(
            f"{model.folder} reads gray frames, and {request.source} has none. Train it with model.input=events."
        )
    return model.estimate(image, view.K(view.lens.K)[None])


def _start_pose(request: Request, body: BodyModel, stream: EventStream, first: Interval) -> Pose:
    start = request.start
    if isinstance(start, Path):
        return pose_of_clip(read_clip(start, POSE_FIELDS), body) if is_clip(start) else read_start(start, body)
    if not isinstance(start, StartModel):
        raise SynthError(
            "EventHPE needs the first pose. Give --start, with a run of `start-pose` or a .npz of SMPL parameters."
        )
    start.use_body(body)
    return _estimated_start(start, request, stream, first)


@torch.no_grad()
def predict(model: EventHpe, request: Request) -> Path:
    """Write the poses and an overlay. Each sequence starts from the pose in which the one before ended."""
    body, config = model.body_model, model.config
    assert body is not None
    values_path, overlay_path = request.output_paths("poses.npz")
    stream = open_stream(request.source)
    view = _view(request, stream, config.side_px)
    later = _intervals(request, stream, model.step_us)
    if (first := next(later, None)) is None:
        raise SynthError(
            f"The recording is shorter than one step of this model, which is {model.step_us / 1000:.1f} ms."
        )
    poses = [Pose(*(values.to(model.device) for values in _start_pose(request, body, stream, first)))]
    images = (_binned(interval, config, view) for interval in itertools.chain([first], later))
    K = view.K(view.lens.K).to(model.device)

    def track_and_draw() -> Iterator[np.ndarray]:
        while sequence := list(itertools.islice(images, config.steps)):
            events = torch.stack(sequence, 1)
            poses.append(model.track_on(events, poses[-1], K.expand(1, len(sequence), 3, 3)))
            joints2d = project(model.body.skeleton(poses[-1]).joints[0], K)
            for image, own_joints2d in zip(events[0], to_numpy(joints2d)):
                yield panel("predicted", event_picture(image), own_joints2d)

    write_video(overlay_path, track_and_draw(), 1e6 / model.step_us)
    arrays: dict[str, Any] = {name: to_numpy(value) for name, value in model.body.smpl_outputs(joined(poses)).items()}
    arrays["t_us"] = first[1][0] + model.step_us * np.arange(len(arrays["pose"]))
    with written_atomically(values_path) as partial:
        np.savez(partial, **arrays, K=view.lens.K, body_model=body.name, body_model_sha256=body.digest)
    return values_path
