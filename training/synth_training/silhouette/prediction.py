"""Running the silhouette network on a user's masks."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from synth_core.drawing.pictures import draw_bones, enlarged, gray_to_rgb
from synth_core.drawing.video import write_video
from synth_core.files import written_atomically
from synth_core.joints import JOINT_NAMES
from synth_training.geometry import Lens
from synth_training.silhouette.labels import CAMERA_NAMES, POSE_NAMES
from synth_training.silhouette.masks import TimedMask
from synth_training.silhouette.task import SHOWN_JOINTS, SilhouetteTask
from synth_training.silhouette.virtual_camera import aim_at, body_rays

# Roughly how much of a silhouette lies around each joint.
_AREA = {
    "pelvis": 1,
    "hip": 0.9,
    "knee": 1.2,
    "ankle": 0.7,
    "neck": 0.5,
    "head": 0.8,
    "shoulder": 0.6,
    "elbow": 0.6,
    "wrist": 0.4,
}
_AREAS = np.array([_AREA.get(name.rpartition("_")[2], name.startswith("spine")) for name in JOINT_NAMES], float)
_AIMING_ROUNDS = 3
_LEAST_SHOWN_PX = 400


def _estimate(
    task: SilhouetteTask, masks: np.ndarray, centroids: np.ndarray, lens: Lens
) -> tuple[np.ndarray, np.ndarray]:
    """The 23 numbers and the joints in the camera's frame. It aims at the centroid, and corrects towards the waist."""
    K, distortion = (np.broadcast_to(array, (len(masks), *array.shape)) for array in lens)
    waists = centroids
    for _ in range(_AIMING_ROUNDS):
        views = aim_at(masks, K, distortion, waists)
        outputs = task(torch.from_numpy(views.masks)[None].to(task.mean_outputs.device))
        values = task.decoded(outputs, torch.full((len(masks),), views.zoom))
        joints = task.skeletons(values) @ views.R_camera_virtual.swapaxes(1, 2)
        middles = np.average(joints, 1, _AREAS)
        shifts = centroids * np.linalg.norm(middles, axis=1, keepdims=True) - middles
        waists = joints[:, 0] + shifts
    return values.to_numbers(), joints + shifts[:, None]


@torch.inference_mode()
def predict(task: SilhouetteTask, frames: Iterable[TimedMask], lens: Lens, values_path: Path, video_path: Path) -> None:
    """A frame with no person gets a row with no values."""
    frames = iter(frames)

    def pictures(writer: Any) -> Iterator[np.ndarray]:
        numbers = itertools.count()
        while window := list(itertools.islice(frames, task.config.frames)):
            rays = [body_rays(mask, *lens) for mask, _, _ in window]
            seen = [place for place, own in enumerate(rays) if len(own)]
            values, joints = np.full((len(window), 23), np.nan), np.full((len(window), 24, 3), np.nan)
            if seen:
                masks, centroids = (
                    np.stack([window[place][0] for place in seen]),
                    np.stack([rays[place].mean(0) for place in seen]),
                )
                values[seen], joints[seen] = _estimate(task, masks, centroids, lens)
            for (_, picture, t_us), row, own_joints in zip(window, values, joints):
                writer.writerow([next(numbers), t_us, *("" if np.isnan(value) else f"{value:.3f}" for value in row)])
                scale = max(1, _LEAST_SHOWN_PX // max(picture.shape))
                yield draw_bones(*enlarged(gray_to_rgb(picture), lens.to_pixels(own_joints), scale), SHOWN_JOINTS)

    with written_atomically(values_path) as partial, partial.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["frame", "t_us", *POSE_NAMES, *CAMERA_NAMES])
        write_video(video_path, pictures(writer), 15)
