"""`synth predict` for the start-pose model: a pose from each frame alone, and one shape for them all."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import roma
import torch

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_training.models.start_pose.examples import network_inputs
from synth_training.models.start_pose.model import StartModel
from synth_training.prediction.batches import in_batches
from synth_training.prediction.event_input import EventInput
from synth_training.prediction.frame_input import FrameInput, gray_images
from synth_training.prediction.request import EVENT_FILE_OPTIONS, Lenses, Request
from synth_training.prediction.results import ANIMATION_FILES, Results
from synth_training.prediction.tracks import body_track, no_rows

_FRAMES_AT_ONCE = 8


class _Part(NamedTuple):
    """A few rows of the input. They are at the clip's first times."""

    clip: Clip
    pictures: Iterator[np.ndarray]
    is_blank: list[bool]


def _event_parts(recording: EventInput, lenses: Lenses, step_us: int) -> Iterator[_Part]:
    for steps in in_batches(recording.steps(step_us), _FRAMES_AT_ONCE):
        is_blank = [len(step.events) == 0 for step in steps]
        yield _Part(recording.as_clip(steps, lenses), map(recording.picture, steps), is_blank)


def _gray_parts(footage: FrameInput, lenses: Lenses) -> Iterator[_Part]:
    for frames in in_batches(footage.frames, _FRAMES_AT_ONCE):
        gray = np.stack([frame.image for frame in frames])
        clip = lenses.clip(footage.width, footage.height, np.array([frame.t_us for frame in frames]))
        yield _Part(replace(clip, gray=gray), iter(gray), [not np.ptp(image) for image in gray])


def _opened(model: StartModel, request: Request) -> tuple[Iterator[_Part], Lenses]:
    if model.config.input == "events":
        recording = EventInput(request)
        lenses = request.lenses(recording.width, recording.height)
        return _event_parts(recording, lenses, model.step_us), lenses
    request.refuse(*EVENT_FILE_OPTIONS, reader="images")
    footage = FrameInput(request, gray_images(request.source))
    lenses = request.lenses(footage.width, footage.height)
    return _gray_parts(footage, lenses), lenses


@torch.no_grad()
def predict(model: StartModel, request: Request) -> Path:
    """Write the poses. The network cannot say that nobody is there, so only a blank frame has no person."""
    request.refuse("start", "crop", reader="`start-pose`")
    body = model.body_model
    assert body is not None
    with Results(model, request, ANIMATION_FILES) as results:
        parts, lenses = _opened(model, request)
        columns = []
        for clip, pictures, is_blank in parts:
            rows = slice(0, len(is_blank))
            each = model.estimate(*network_inputs(model.config, clip, rows).values())
            estimates = each.betas, roma.rotmat_to_rotvec(each.rotations[:, 0]), each.pelvis[:, 0]
            columns.append((clip.t_us[rows], is_blank, *map(to_numpy, estimates)))
            for picture in pictures:
                results.add_picture(picture)
        if not columns:
            return results.write(no_rows(body, lenses), lenses)
        t_us, blank, each_betas, pose, pelvis = map(np.concatenate, zip(*columns))
        betas = np.full_like(each_betas[0], np.nan) if blank.all() else each_betas[~blank].mean(0)
        pose[blank], pelvis[blank] = np.nan, np.nan
        transl = (pelvis - body.shaped(betas).joints[0]).astype(np.float32)
        track = body_track(body, lenses, t_us, betas, pose, transl)
        return results.write(track, lenses, has_own_rate=model.config.input == "events")
