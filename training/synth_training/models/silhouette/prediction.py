"""`synth predict` for the silhouette model: running it on a user's masks or video."""

import csv
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from synth_core.files import written_atomically
from synth_core.joints import JOINT_NAMES
from synth_training.models.silhouette.labels import CAMERA_NAMES, POSE_NAMES
from synth_training.models.silhouette.masks import read_masks
from synth_training.models.silhouette.model import SilhouetteModel
from synth_training.pose_track import PoseTrack
from synth_training.prediction.batches import in_batches
from synth_training.prediction.frame_input import FrameInput
from synth_training.prediction.request import EVENT_FILE_OPTIONS, Request
from synth_training.prediction.results import Results

TABLE_FILE = "poses.csv"
_ASSUMED_FOV_DEG = 40.0
_UNPOSED_JOINTS = [name for name in JOINT_NAMES if name.endswith(("hand", "foot"))]


def write_table(path: Path, frame_numbers: Sequence[int], t_us: np.ndarray, numbers: Sequence[np.ndarray]) -> None:
    """Write each frame's 23 numbers as CSV. A frame with no person gets a row with no values."""
    with written_atomically(path) as partial, partial.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["frame", "t_us", *POSE_NAMES, *CAMERA_NAMES])
        for frame_number, time_us, row in zip(frame_numbers, t_us, numbers):
            table.writerow([frame_number, time_us, *("" if np.isnan(value) else f"{value:.3f}" for value in row)])


@torch.no_grad()
def predict(model: SilhouetteModel, request: Request) -> Path:
    """Write the mean body's joints in each frame, and return the table of the 23 numbers."""
    request.refuse("start", "crop", *EVENT_FILE_OPTIONS, reader="`silhouette`")
    with Results(model, request, [TABLE_FILE]) as results:
        masks = FrameInput(request, read_masks(request.source))
        lenses = request.lenses(masks.width, masks.height, _ASSUMED_FOV_DEG)
        frame_numbers, t_us, numbers, joints3d, joints2d = [], [], [], [], []
        first_frames = list(itertools.islice(masks.frames, model.config.frames))
        stride = model.stride_at(np.array([frame.t_us for frame in first_frames]))
        for frames in in_batches(itertools.chain(first_frames, masks.frames), stride * model.config.frames):
            own_lenses = [lenses.at(frame.t_us) for frame in frames]
            estimates = model.estimate([frame.image for frame in frames], own_lenses, stride)
            for frame, lens, own_numbers, joints in zip(frames, own_lenses, *estimates):
                results.add_picture(frame.picture)
                frame_numbers.append(frame.number)
                t_us.append(frame.t_us)
                numbers.append(own_numbers)
                joints3d.append(joints)
                joints2d.append(lens.to_pixels(joints))
        track = PoseTrack(
            t_us=np.array(t_us, np.int64),
            found=np.array([np.isfinite(joints).all() for joints in joints3d], bool),
            points2d=np.array(joints2d, np.float32),
            joints3d=np.array(joints3d, np.float32),
        )
        results.write(track, lenses, undrawn=_UNPOSED_JOINTS)
    write_table(request.out / TABLE_FILE, frame_numbers, track.t_us, numbers)
    return request.out / TABLE_FILE
