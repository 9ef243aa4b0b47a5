"""The true 2D keypoints that a user's model is held to. The name of its output says which skeleton that is in."""

from dataclasses import replace

import numpy as np

from synth_core.batches import split_batch
from synth_core.clip import Clip
from synth_core.metrics.keypoints import in_view
from synth_motions.body import BodyModel, smpl_to_poses
from synth_motions.landmarks import SKELETONS, posed_landmarks

SKELETON_OF_OUTPUT = {"joints2d": SKELETONS["smpl"]} | SKELETONS


def _landmarks(clip: Clip, body_model: BodyModel | None) -> tuple[np.ndarray, np.ndarray]:
    """In pixels, and in the camera's frame. Format 1 stores none, so there they come from the posed body."""
    if clip.landmarks2d is not None:
        return clip.landmarks2d, clip.landmarks3d
    assert body_model is not None
    body = body_model.shaped(clip.betas)
    in_world = posed_landmarks(body, smpl_to_poses(body, clip.pose, clip.transl))
    in_camera = in_world @ clip.T_camera_world[:, :3, :3].mT + clip.T_camera_world[:, None, :3, 3]
    return np.stack([clip.lens(frame).to_pixels(points) for frame, points in enumerate(in_camera)]), in_camera


def true_keypoints(clips: Clip, output: str, body_model: BodyModel | None) -> tuple[np.ndarray, np.ndarray]:
    """A batch's keypoints (B, F, J, 2) in an output's skeleton, and whether each is in view (B, F, J)."""
    indices, all_pixels, all_in_view = SKELETON_OF_OUTPUT[output].indices, [], []
    for clip in split_batch(replace(clips, events=None, gray=None, silhouette=None, flow=None)):
        clip = clip.numpy()
        pixels, points = clip.joints2d, clip.joints3d
        if indices.max() >= pixels.shape[1]:
            landmarks2d, landmarks3d = _landmarks(clip, body_model)
            pixels, points = np.hstack([pixels, landmarks2d]), np.hstack([points, landmarks3d])
        all_pixels.append(pixels[:, indices])
        all_in_view.append(in_view(pixels, points, clip.width, clip.height)[:, indices])
    return np.array(all_pixels, np.float32), np.array(all_in_view)
