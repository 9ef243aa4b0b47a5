"""A track as files for 3D programs. They are in the camera's frame, turned so that y is up and z points backwards."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from synth_motions.body import BodyModel
from synth_motions.bvh_writing import write_bvh
from synth_motions.gltf_writing import write_glb
from synth_training.pose_track import PoseTrack

_R_UPRIGHT_CAMERA = Rotation.from_euler("x", 180, degrees=True)
_FPS_OF_ONE_ROW = 30.0


def even_rows(t_us: np.ndarray) -> tuple[np.ndarray, float]:
    """For formats with one frame rate: the row that is nearest to each of as many even frames, and their rate."""
    count = len(t_us)
    if count < 2:
        return np.arange(count), _FPS_OF_ONE_ROW
    elapsed_us = t_us - t_us[0]
    rows = np.interp(np.linspace(0, elapsed_us[-1], count), elapsed_us, np.arange(count))
    return rows.round().astype(int), 1e6 * (count - 1) / float(elapsed_us[-1])


def write_animations(bvh_path: Path, glb_path: Path, track: PoseTrack, model: BodyModel) -> None:
    """Write a track that has a person. A row with none holds the last pose before it, or else the first of all."""
    assert track.betas is not None and track.pose is not None and track.transl is not None
    body, first_found = model.shaped(track.betas), track.found.argmax()
    held_rows = np.maximum.accumulate(np.where(track.found, np.arange(len(track.found)), first_found))
    pose = track.pose[held_rows].astype(float)
    pose[:, 0] = (_R_UPRIGHT_CAMERA * Rotation.from_rotvec(pose[:, 0])).as_rotvec()
    pelvis = _R_UPRIGHT_CAMERA.apply(track.transl[held_rows] + body.joints[0])
    rows, fps = even_rows(track.t_us)
    write_bvh(bvh_path, body.joints, pose[rows], pelvis[rows], fps)
    write_glb(glb_path, body, pose, pelvis, (track.t_us - track.t_us[0]) / 1e6)
