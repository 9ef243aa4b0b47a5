"""`synth predict` for DHP19's CNN: 2D joints at the end of each step of a recording."""

from pathlib import Path

import numpy as np
import torch

from synth_core.backend import to_numpy
from synth_training.models.dhp19.model import HeatmapModel
from synth_training.pose_track import PoseTrack
from synth_training.prediction.batches import in_batches
from synth_training.prediction.event_input import EventInput
from synth_training.prediction.request import USUAL_FOV_DEG, Request
from synth_training.prediction.results import Results
from synth_training.prediction.tracks import JOINTS

_STEPS_AT_ONCE = 8


@torch.no_grad()
def predict(model: HeatmapModel, request: Request) -> Path:
    """Write the joints. The network cannot say that nobody is there, so only a step with no events has no person."""
    request.refuse("start", "crop", reader="`dhp19`")
    with Results(model, request) as results:
        recording = EventInput(request)
        lenses = request.lenses(recording.width, recording.height, USUAL_FOV_DEG)
        t_us, found, joints2d = [], [], []
        for steps in in_batches(recording.steps(model.step_us), _STEPS_AT_ONCE):
            joints2d += list(to_numpy(model.predict_clip(recording.as_clip(steps, lenses))["joints2d"][1:]))
            for step in steps:
                results.add_picture(recording.picture(step))
                t_us.append(step.end_us)
                found.append(len(step.events) > 0)
        points2d = np.array(joints2d, np.float32).reshape(-1, JOINTS, 2)
        track = PoseTrack(np.array(t_us, np.int64), np.array(found, bool), points2d)
        points2d[~track.found] = np.nan
        return results.write(track, lenses, has_own_rate=True)
