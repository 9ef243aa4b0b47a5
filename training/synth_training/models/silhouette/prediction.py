"""`synth predict` for the silhouette model: running it on a user's masks or video."""

import csv
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from synth_core.drawing.pictures import draw_bones, enlarged, gray_to_rgb
from synth_core.drawing.video import write_video
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.projection import Lens
from synth_training.models.silhouette.labels import CAMERA_NAMES, POSE_NAMES
from synth_training.models.silhouette.masks import TimedMask, read_masks
from synth_training.models.silhouette.model import SilhouetteModel
from synth_training.models.silhouette.scores import SHOWN_JOINTS
from synth_training.prediction import Request

log = logging.getLogger("synth")

_ASSUMED_FOV_DEG = 40.0
_LEAST_SHOWN_PX = 400
_OVERLAY_FPS = 15


def _estimate_and_draw(
    model: SilhouetteModel, frames: Iterator[TimedMask], lens: Lens, table: Any
) -> Iterator[np.ndarray]:
    """Writes each frame's row to the table, and gives its picture."""
    frame_numbers = itertools.count()
    while sequence := list(itertools.islice(frames, model.config.frames)):
        masks, backgrounds, times_us = zip(*sequence)
        numbers, joints = model.estimate(masks, [lens] * len(masks))
        for background, t_us, row, own_joints in zip(backgrounds, times_us, numbers, joints):
            table.writerow([next(frame_numbers), t_us, *("" if np.isnan(value) else f"{value:.3f}" for value in row)])
            scale = max(1, _LEAST_SHOWN_PX // max(background.shape))
            yield draw_bones(*enlarged(gray_to_rgb(background), lens.to_pixels(own_joints), scale), SHOWN_JOINTS)


@torch.no_grad()
def predict(model: SilhouetteModel, request: Request) -> Path:
    """Write each frame's 23 numbers, and an overlay. A frame with no person gets a row with no values."""
    if any(option is not None for option in (request.start, request.crop, request.size)):
        raise SynthError("--start, --crop and --size go with a run of `eventhpe`.")
    values_path, overlay_path = request.output_paths("poses.csv")
    frames = read_masks(request.source)
    first = next(frames)
    if request.camera is None and request.fov_deg is None:
        log.warning(
            "Assuming a field of view of %g degrees. The camera's distance depends on it: give --fov or --camera.",
            _ASSUMED_FOV_DEG,
        )
    height, width = first[0].shape
    lens = request.lens(width, height, _ASSUMED_FOV_DEG)
    with written_atomically(values_path) as partial, partial.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["frame", "t_us", *POSE_NAMES, *CAMERA_NAMES])
        write_video(
            overlay_path, _estimate_and_draw(model, itertools.chain([first], frames), lens, table), _OVERLAY_FPS
        )
    return values_path
