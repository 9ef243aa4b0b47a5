"""`synth predict` for `silhouette-pose`."""

from pathlib import Path

import numpy as np

from synth_motions.body import smpl_to_rotations
from synth_training.keypoints.model import KeypointModel
from synth_training.keypoints.prediction import follow
from synth_training.keypoints.views import view_towards
from synth_training.models.silhouette.labels import CAMERA_NAMES, POSE_NAMES, PoseAndCamera
from synth_training.models.silhouette.masks import read_masks
from synth_training.models.silhouette.prediction import TABLE_FILE, write_table
from synth_training.pose_track import PoseTrack
from synth_training.prediction.frame_input import FrameInput
from synth_training.prediction.request import EVENT_FILE_OPTIONS, USUAL_FOV_DEG, Request
from synth_training.prediction.results import ANIMATION_FILES, Results


def paper_numbers(track: PoseTrack) -> np.ndarray:
    """(N, 23): the silhouette paper's numbers for a track with a body. A row with no person is NaN."""
    assert track.joints3d is not None and track.pose is not None
    numbers = np.full((len(track.found), len(POSE_NAMES + CAMERA_NAMES)), np.nan)
    if track.found.any():
        joints, R_camera_part = track.joints3d[track.found].astype(float), smpl_to_rotations(track.pose[track.found])
        numbers[track.found] = PoseAndCamera.of_body(joints, R_camera_part, view_towards(joints[:, 0])).to_numbers()
    return numbers


def predict(model: KeypointModel, request: Request) -> Path:
    """Write the poses in masks, a clip or a fixed camera's video, and the table of the paper's 23 numbers."""
    request.refuse("start", "crop", *EVENT_FILE_OPTIONS, reader="`silhouette-pose`")
    with Results(model, request, [*ANIMATION_FILES, TABLE_FILE]) as results:
        masks = FrameInput(request, read_masks(request.source))
        lenses = request.lenses(masks.width, masks.height, USUAL_FOV_DEG)
        frames = (frame._replace(image=255 * frame.image) for frame in masks.frames)
        track, frame_numbers = follow(model, frames, lenses, results)
        poses_path = results.write(track, lenses)
    write_table(request.out / TABLE_FILE, frame_numbers, track.t_us, list(paper_numbers(track)))
    return poses_path
