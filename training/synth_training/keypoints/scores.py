"""Scoring and showing a model's tracks through whole clips. It is given no start pose, and no crop."""

from collections.abc import Iterator

import numpy as np
import roma
import torch

from synth_core.backend import to_numpy
from synth_core.batches import split_batch
from synth_core.clip import Clip
from synth_core.drawing.pictures import gray_to_rgb
from synth_core.joints import JOINT
from synth_core.metrics.keypoints import in_view, keypoint_errors
from synth_core.metrics.pose import joint_errors
from synth_motions.body import SHAPE_COMPONENTS
from synth_training.events.pictures import panel
from synth_training.keypoints.brightness import surface_of
from synth_training.keypoints.frames import ABSENT, PRESENT, presence_by_joints
from synth_training.keypoints.model import KeypointModel
from synth_training.keypoints.points import JOINTS
from synth_training.layers.body import BodyLayer, Pose
from synth_training.layers.precision import full_precision
from synth_training.pose_track import PoseTrack
from synth_training.recipe import Batch, Scores

# From SMPL's T-pose to someone who stands upright and faces the camera, with their arms down and a little bent.
_STANDING_ROTVECS = {
    "pelvis": (np.pi, 0, 0),
    "left_shoulder": (0, 0, -1.25),
    "right_shoulder": (0, 0, 1.25),
    "left_elbow": (0, -0.6, 0),
    "right_elbow": (0, 0.6, 0),
}
_VIEW_HEIGHT_M = 2.6  # where the baseline stands, so that it fills about two thirds of the image


def standing_joints(body: BodyLayer) -> np.ndarray:
    """(24, 3): the baseline's joints about its pelvis, in the camera's axes."""
    rotvecs = body.template.new_zeros(1, 1, JOINTS, 3)
    for name, rotvec in _STANDING_ROTVECS.items():
        rotvecs[0, 0, JOINT[name]] = torch.tensor(rotvec)
    pose = Pose(rotvecs.new_zeros(1, SHAPE_COMPONENTS), roma.rotvec_to_rotmat(rotvecs), rotvecs.new_zeros(1, 1, 3))
    return to_numpy(body.skeleton(pose).joints[0, 0])


def _baseline(about_pelvis: np.ndarray, clip: Clip) -> PoseTrack:
    """It is always there, on the optical axis."""
    pelvis = np.zeros((len(clip.t_us), 1, 3))
    pelvis[:, 0, 2] = _VIEW_HEIGHT_M * clip.K[:, 1, 1] / clip.height
    joints3d = about_pelvis + pelvis
    joints2d = np.stack([clip.lens(frame).to_pixels(joints) for frame, joints in enumerate(joints3d)])
    return PoseTrack(clip.t_us, np.ones(len(clip.t_us), bool), joints2d, joints3d=joints3d)


def _mean_of_known(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def track_errors(track: PoseTrack, clip: Clip) -> dict[str, float]:
    """Means over a clip's frames. With nobody in the clip, all but `false_alarm_percent` are NaN."""
    is_in_view, is_known = (
        in_view(clip.joints2d, clip.joints3d, clip.width, clip.height),
        ~np.isnan(clip.joints3d[..., 0]),
    )
    presence = np.array([presence_by_joints(own[known]) for own, known in zip(is_in_view, is_known)])
    errors = {name: _mean_of_known(values) for name, values in joint_errors(track.joints3d, clip.joints3d).items()}
    in_image = keypoint_errors(track.points2d[:, :JOINTS], clip.joints2d, is_in_view)
    errors |= {name: float(value) for name, value in in_image.items()}
    errors["found_percent"] = 100 * _mean_of_known(track.found[presence == PRESENT])
    errors["false_alarm_percent"] = 100 * _mean_of_known(track.found[presence == ABSENT])
    return errors


def clips_of(batch: Batch) -> list[Clip]:
    """The whole clips that a batch for scoring holds."""
    return [clip.numpy() for clip in split_batch(batch["clip"])]


@full_precision
def score(model: KeypointModel, batch: Batch, thorough: bool) -> Scores:
    """The errors of the model, whose best guess counts even where it finds nobody, and of a fixed standing pose."""
    clips, standing = clips_of(batch), standing_joints(model.body)
    rows = {
        "model": [track_errors(model.track_clip(clip, guesses=True), clip) for clip in clips],
        "baseline": [track_errors(_baseline(standing, clip), clip) for clip in clips],
    }
    return {who: {name: np.array([row[name] for row in own]) for name in own[0]} for who, own in rows.items()}


def pictures(model: KeypointModel, batch: Batch) -> Iterator[np.ndarray]:
    """The predicted skeleton beside the true one, on each image that the model looked at."""
    for clip in clips_of(batch):
        track, (images, factor) = model.track_clip(clip, guesses=True), model.images_of(clip)
        for image, found, predicted, true in zip(images, track.found, track.points2d, clip.joints2d):
            picture = gray_to_rgb(surface_of(image) // 8 * 5)  # dimmed, so that the bones stand out
            shown = {"predicted" if found else "nobody found; best guess": predicted[:JOINTS], "true": true}
            yield np.hstack([panel(text, picture, (joints - factor // 2) / factor) for text, joints in shown.items()])
