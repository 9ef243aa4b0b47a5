"""The bundled models' scores on real people: whole images, and nothing else given but the camera."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.real_people import poses, scores
from synth_core.joints import JOINT
from synth_core.projection import Lens
from synth_motions.landmarks import SKELETONS
from synth_training.keypoints.model import KeypointModel
from synth_training.pose_track import PoseTrack

_DHP19_LENS, _UTD_LENS = Lens.from_intrinsics([359, 359, 168, 133]), Lens.from_intrinsics([285.63, 285.63, 160, 120])
_UTD_STEP_US = 66_667
Recording = tuple[np.ndarray, np.ndarray, np.ndarray, PoseTrack]  # images, true and predicted joints, and the track


def _track(model: KeypointModel, images: np.ndarray, step_us: int, lens: Lens) -> PoseTrack:
    tracker = model.tracker()
    tracker.add(images)
    return model.track(tracker, step_us * np.arange(len(images)), lens, guesses=True)


def on_dhp19(model: KeypointModel, folder: Path, step_us: int) -> dict[str, Recording]:
    """Each recording's surfaces, taken to be `step_us` apart."""
    labels = folder / "dhp19-surfaces" / "labels.csv"
    rows = sorted(csv.DictReader(labels.read_text().splitlines()), key=lambda row: row["image"])
    recordings = {}
    for name in sorted({Path(row["image"]).parent.name for row in rows}):
        own = [row for row in rows if Path(row["image"]).parent.name == name]
        images = np.stack([Image.open(labels.parent / row["image"]).convert("L") for row in own])
        true_px = np.array([[[row[f"{j}_x"], row[f"{j}_y"]] for j in poses.DHP19_JOINTS] for row in own], float)
        track = _track(model, images, step_us, _DHP19_LENS)
        recordings[name] = images, true_px, track.points2d[:, SKELETONS["dhp19"].indices], track
    return recordings


def on_utd(model: KeypointModel, folder: Path) -> tuple[np.ndarray, list[PoseTrack]]:
    """Each clip's mean angle between limbs, in degrees, and its track."""
    with np.load(folder / "utd-silhouettes.npz") as file:
        masks, true_joints = file["masks"], file["joints"]
    tracks = [_track(model, np.where(clip, 255, 0).astype(np.uint8), _UTD_STEP_US, _UTD_LENS) for clip in masks]
    joints = np.concatenate([track.joints3d for track in tracks])[:, [JOINT[name] for name in poses.UTD_JOINTS]]
    truth = {
        "directions": poses.limb_directions(np.concatenate(true_joints)),
        "in_view": np.ones(joints.shape[:2], bool),
        "sequence": np.repeat(np.arange(len(masks)), masks.shape[1]),
    }
    return np.array(scores.clip_angles_deg(poses.limb_directions(joints), truth)), tracks
