"""Completing a model's outputs to a `PoseTrack`, and reading keypoints or other times off one."""

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.joints import JOINT_NAMES
from synth_motions.body import BodyModel, smpl_to_poses
from synth_motions.landmarks import LANDMARK_NAMES, SKELETONS, landmarks_or_nan, posed_landmarks
from synth_training.pose_track import PoseTrack
from synth_training.prediction.request import ROUNDING_US, Lenses

JOINTS = len(JOINT_NAMES)
_ROWS_AT_ONCE = 256


def body_track(
    model: BodyModel, lenses: Lenses, t_us: np.ndarray, betas: np.ndarray, pose: np.ndarray, transl: np.ndarray
) -> PoseTrack:
    """The track of SMPL's parameters, with the body's joints and landmarks. Rows of NaN have no person."""
    found = np.isfinite(transl).all(1)
    joints3d = np.full((len(t_us), JOINTS, 3), np.nan, np.float32)
    points2d = np.full((len(t_us), JOINTS + len(LANDMARK_NAMES), 2), np.nan, np.float32)
    body, found_rows = model.shaped(betas), np.flatnonzero(found)
    for first in range(0, len(found_rows), _ROWS_AT_ONCE):
        rows = found_rows[first : first + _ROWS_AT_ONCE]
        poses = smpl_to_poses(body, pose[rows], transl[rows])
        joints3d[rows] = poses.joints
        points3d = np.concatenate([poses.joints, posed_landmarks(body, poses)], axis=1)
        points2d[rows] = [lenses.at(t_us[row]).to_pixels(points) for row, points in zip(rows, points3d)]
    return PoseTrack(t_us, found, points2d, joints3d=joints3d, betas=betas, pose=pose, transl=transl)


def no_rows(model: BodyModel, lenses: Lenses) -> PoseTrack:
    """The track of an empty recording, for a model with a body."""
    betas = np.full(model.shape_directions.shape[-1], np.nan, np.float32)
    pose, transl = np.empty((0, JOINTS, 3), np.float32), np.empty((0, 3), np.float32)
    return body_track(model, lenses, np.empty(0, np.int64), betas, pose, transl)


def keypoints2d(track: PoseTrack, skeleton: str, model: BodyModel) -> np.ndarray:
    """(N, J, 2). In a track with no landmarks, each is taken to be at its joint, and those of the face are NaN."""
    points2d, indices = track.points2d, SKELETONS[skeleton].indices
    if indices.max() >= points2d.shape[1]:
        landmarks = landmarks_or_nan(model)
        stand_ins = np.where(landmarks.on_face[:, None], np.nan, points2d[:, landmarks.joints])
        points2d = np.concatenate([points2d, stand_ins], axis=1)
    return points2d[:, indices].astype(np.float32)


def _blended(values: np.ndarray, before: np.ndarray, after: np.ndarray, shares: np.ndarray) -> np.ndarray:
    steps = values[after] - values[before]
    return (values[before] + (shares * steps.T).T).astype(values.dtype)


def _blended_pose(pose: np.ndarray, before: np.ndarray, after: np.ndarray, shares: np.ndarray) -> np.ndarray:
    first, last = (Rotation.from_rotvec(np.nan_to_num(pose[rows]).reshape(-1, 3)) for rows in (before, after))
    turned = Rotation.from_rotvec((first.inv() * last).as_rotvec() * shares.repeat(JOINTS)[:, None])
    blended = (first * turned).as_rotvec().reshape(-1, JOINTS, 3).astype(pose.dtype)
    return np.where(np.isnan(pose[before] + pose[after]), np.nan, blended)


def at_rate(track: PoseTrack, fps: float, model: BodyModel, lenses: Lenses) -> PoseTrack:
    """A track of 2D joints or of a body, at another rate. A row has a person if those on both sides of it have."""
    if len(track.t_us) == 0:
        return track
    elapsed_us = track.t_us - track.t_us[0]
    count = 1 + int((elapsed_us[-1] + ROUNDING_US) * fps / 1e6)
    wanted_us = np.round(1e6 * np.arange(count) / fps).astype(np.int64)
    before = np.searchsorted(elapsed_us, wanted_us + ROUNDING_US, "right") - 1
    after = np.searchsorted(elapsed_us, wanted_us - ROUNDING_US).clip(max=len(elapsed_us) - 1)
    shares = (wanted_us - elapsed_us[before]) / np.maximum(elapsed_us[after] - elapsed_us[before], 1)
    t_us = track.t_us[0] + wanted_us
    if track.betas is None or track.pose is None or track.transl is None:
        found = track.found[before] & track.found[after]
        return PoseTrack(t_us, found, _blended(track.points2d, before, after, shares))
    pose, transl = _blended_pose(track.pose, before, after, shares), _blended(track.transl, before, after, shares)
    return body_track(model, lenses, t_us, track.betas, pose, transl)
