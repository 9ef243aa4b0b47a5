"""The DHP19 dataset's HDF5 files. Its 13 joints take their places among SMPL's 24, and the rest are NaN."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import scipy.linalg

from synth_core.errors import SynthError
from synth_core.joints import JOINT
from synth_motions.body_files import load_body_model
from synth_training.data import Split
from synth_training.events.inputs import CAMERA_FIELDS, FramedClip

log = logging.getLogger("synth")

_HEIGHT, _WIDTH, _INTERVALS, _BINS = 260, 346, 16, 4
_NAME = re.compile(r"S(\d+)_session\d+_mov\d+_\d+events\.h5")
_LAST_TRAINING_SUBJECT = 12
_MATRIX_OF_CHANNEL = {3: "P2.npy", 2: "P3.npy"}  # the two cameras in front, on which DHP19 is scored
_PAIRS = ("shoulder", "elbow", "hip", "wrist", "knee", "ankle")
JOINTS = [JOINT["head"], *(JOINT[f"{side}_{joint}"] for joint in _PAIRS for side in ("right", "left"))]


def _recordings(folder: Path) -> list[Path]:
    places = (folder, folder / "346x260", *folder.glob("h5_dataset*/346x260"))
    return sorted(path for place in places for path in place.glob("S*events.h5") if _NAME.fullmatch(path.name))


def is_dhp19(folder: Path) -> bool:
    """Whether a folder holds DHP19's recordings."""
    return bool(_recordings(folder))


def _labels_of(recording: Path) -> Path:
    return recording.with_name(f"{recording.stem}_label.h5")


def _camera(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """K, and the (3, 4) matrix from Vicon's millimetres to the camera's frame in metres."""
    places = [place / "P_matrices" / name for place in (folder, *folder.absolute().parents[:2])]
    try:
        P = np.load(next(filter(Path.exists, places), places[0]), allow_pickle=False).reshape(3, 4)
    except (OSError, ValueError) as error:
        raise SynthError(
            f"DHP19's camera matrices must lie in {places[0].parent}, or one or two folders up ({error})."
        ) from None
    P = np.array([[1, 0, 0], [0, -1, _HEIGHT], [0, 0, 1]]) @ P  # Its v counts from the bottom row.
    P /= np.linalg.norm(P[2, :3]) * np.sign(P[2, 3])  # Vicon's origin is in front of every camera.
    K = scipy.linalg.rq(P[:, :3])[0]
    K *= np.sign(K.diagonal())
    K[0, 1] = 0  # The slight skew goes into the other matrix.
    return K, np.linalg.solve(K, P) / 1000


@dataclass(frozen=True)
class _Reader:
    starts: list[tuple[Path, int, int]]  # recording, channel and first frame
    cameras: dict[int, tuple[np.ndarray, np.ndarray]]

    def __call__(self, number: int) -> FramedClip:
        recording, channel, first = self.starts[number]
        earliest, (K, to_camera) = max(0, first - _BINS + 1), self.cameras[channel]
        try:
            with h5py.File(recording) as file, h5py.File(_labels_of(recording)) as labels:
                frames = file["DVS"][earliest : first + _INTERVALS, :, :, channel]
                vicon_mm = labels["XYZ"][()][np.arange(first - 1, first + _INTERVALS).clip(0)].swapaxes(1, 2)
        except OSError as error:
            raise SynthError(f"{recording} or its labels are damaged ({error}). Copy or remove them.") from None
        joints = np.full((_INTERVALS + 1, 24, 3), np.nan, np.float32)
        joints[:, JOINTS] = vicon_mm @ to_camera[:, :3].T + to_camera[:, 3]
        # A frame holds no times, so it and the three before it stand in for FlowNet's bins.
        own_frames = np.arange(first, first + _INTERVALS) - earliest
        bin_frames = (own_frames[:, None] + np.arange(1 - _BINS, 1)).clip(0)
        return FramedClip(
            width=_WIDTH,
            height=_HEIGHT,
            motion=recording.stem,
            backend="real",
            t_us=np.arange(_INTERVALS + 1),
            joints3d=joints,
            K=np.tile(K, (_INTERVALS + 1, 1, 1)),
            distortion=np.zeros((_INTERVALS + 1, 5)),
            event_frames=frames[bin_frames],
            event_counts=frames[own_frames].astype(np.float32) / 255,
        )

    def motions(self) -> list[list[str]]:
        """Each clip's recording."""
        return [[recording.stem] for recording, _, _ in self.starts]


def _frame_count(recording: Path) -> int:
    """Some of the published recordings are missing or corrupt."""
    try:
        with h5py.File(recording) as file, h5py.File(_labels_of(recording)) as labels:
            if file["DVS"].shape[1:] != (_HEIGHT, _WIDTH, 4) or labels["XYZ"].shape[1:] != (3, len(JOINTS)):
                raise ValueError(f"DVS is {file['DVS'].shape} and XYZ is {labels['XYZ'].shape}")
            return min(len(file["DVS"]), len(labels["XYZ"]))
    except (OSError, KeyError, ValueError) as error:
        log.warning("Skipped %s: %s", recording, error)
        return 0


def _is_test(recording: Path) -> bool:
    subject = int(recording.name.removeprefix("S").partition("_")[0])
    return subject > _LAST_TRAINING_SUBJECT


def open_split(folder: Path, split: str, fields: Collection[str], body_model: str | Path | None) -> Split:
    """One split's clips: each stretch of 16 frames, from each of the two front cameras."""
    starts = [
        (recording, channel, first)
        for recording in _recordings(folder)
        if _is_test(recording) == (split == "test")
        for first in range(0, _frame_count(recording) - _INTERVALS + 1, _INTERVALS)
        for channel in _MATRIX_OF_CHANNEL
    ]
    reader = _Reader(starts, {channel: _camera(folder, name) for channel, name in _MATRIX_OF_CHANNEL.items()})
    has = {*CAMERA_FIELDS, "events", "joints3d"}
    return Split(reader, len(starts), reader.motions, has, load_body_model(body_model), f"dhp19, {len(starts)} clips")
