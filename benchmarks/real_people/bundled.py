"""The bundled models' scores on real people: whole images, and nothing else given but the camera."""

from pathlib import Path

import numpy as np

from benchmarks.real_people import poses, real, scores
from synth_core.joints import JOINT
from synth_core.projection import Lens
from synth_motions.landmarks import SKELETONS
from synth_training.keypoints.model import KeypointModel
from synth_training.pose_track import PoseTrack

_DHP19_LENS = Lens.from_intrinsics([359, 359, 168, 133])
_UTD_STEP_US = 66_667
Recording = tuple[np.ndarray, np.ndarray, np.ndarray, PoseTrack]  # images, true and predicted joints, and the track


def _track(model: KeypointModel, images: np.ndarray, step_us: int, lens: Lens) -> PoseTrack:
    tracker = model.tracker()
    tracker.add(images)
    return model.track(tracker, step_us * np.arange(len(images)), lens, guesses=True)


def on_dhp19(model: KeypointModel, folder: Path, step_us: int) -> dict[str, Recording]:
    """Each recording's surfaces, taken to be `step_us` apart."""
    recordings = {}
    for name, (images, true_px) in real.read_surfaces(folder).items():
        track = _track(model, images, step_us, _DHP19_LENS)
        recordings[name] = images, true_px, track.points2d[:, SKELETONS["dhp19"].indices], track
    return recordings


def on_utd(model: KeypointModel, folder: Path) -> tuple[np.ndarray, list[PoseTrack]]:
    """Each clip's mean angle between limbs, in degrees, and its track."""
    masks, true_joints = real.read_masks(folder)
    tracks = [_track(model, np.where(clip, 255, 0).astype(np.uint8), _UTD_STEP_US, real.UTD_LENS) for clip in masks]
    joints = np.concatenate([track.joints3d for track in tracks])[:, [JOINT[name] for name in poses.UTD_JOINTS]]
    truth = {
        "directions": poses.limb_directions(np.concatenate(true_joints)),
        "in_view": np.ones(joints.shape[:2], bool),
        "sequence": np.repeat(np.arange(len(masks)), masks.shape[1]),
    }
    return np.array(scores.clip_angles_deg(poses.limb_directions(joints), truth)), tracks
