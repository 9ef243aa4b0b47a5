"""The MMHPSD dataset of EventHPE's authors, and our exports in its layout. No code in its pickles is run."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from synth_core.errors import SynthError
from synth_core.folders import EXPORT
from synth_core.formats.images import read_gray_image, read_image
from synth_core.formats.mmhpsd_layout import (
    BINS,
    FPS,
    INTERVALS,
    SIDE_PX,
    TEST_SUBJECTS,
    K,
    events_path,
    gray_path,
    pose_path,
)
from synth_core.formats.safe_pickle import load_joblib_arrays
from synth_motions.body import SHAPE_COMPONENTS, BodyModel
from synth_motions.body_files import load_body_model, open_body_name
from synth_training.data import Split
from synth_training.events.inputs import CAMERA_FIELDS, FramedClip
from synth_training.layers.body import POSE_FIELDS

_POSE_SHAPES = (SHAPE_COMPONENTS,), (24, 3), (3,), (24, 3), (24, 3)


def _load(path: Path) -> Any:
    try:
        return load_joblib_arrays(path.read_bytes())
    except Exception as error:  # A damaged pickle can raise anything.
        raise SynthError(f"Cannot read {path}: {error}. Copy it again.") from None


def _read_pose(path: Path) -> list[np.ndarray]:
    try:
        arrays = [
            np.array(item, np.float32).reshape(shape) for item, shape in zip(_load(path), _POSE_SHAPES, strict=True)
        ]
    except (ValueError, TypeError):
        arrays = []
    if not arrays or not all(np.isfinite(array).all() for array in arrays):
        raise SynthError(f"{path} must hold finite betas, pose, translation, 3D joints and 2D joints. Copy it again.")
    return arrays


def _read_bins(path: Path) -> np.ndarray:
    image = read_image(path, cv2.IMREAD_UNCHANGED)  # OpenCV wrote them. Other readers swap the first and third bin.
    if image.shape != (SIDE_PX, SIDE_PX, BINS):
        raise SynthError(f"{path} must be {SIDE_PX}x{SIDE_PX} with {BINS} channels, and is {image.shape}.")
    return image.transpose(2, 0, 1)


@dataclass(frozen=True)
class _Reader:
    root: Path
    starts: list[tuple[str, int]]
    fields: Collection[str]

    def __call__(self, number: int) -> FramedClip:
        recording, first = self.starts[number]
        frames, count = range(first, first + INTERVALS + 1), INTERVALS + 1
        poses = [_read_pose(pose_path(self.root, recording, frame)) for frame in frames]
        betas, pose, transl, joints3d, joints2d = map(np.stack, zip(*poses))
        images: dict[str, Any] = {}
        if "events" in self.fields:
            images["event_frames"] = np.stack([_read_bins(events_path(self.root, recording, f)) for f in frames[:-1]])
        if "gray" in self.fields:
            images["gray"] = np.stack([read_gray_image(gray_path(self.root, recording, f)) for f in frames])
        return FramedClip(
            width=SIDE_PX,
            height=SIDE_PX,
            motion=recording,
            motion_start_s=first / FPS,
            backend="real",
            t_us=np.round(np.arange(count) * 1e6 / FPS).astype(np.int64),
            betas=betas[0],
            pose=pose,
            transl=transl,
            joints3d=joints3d,
            joints2d=joints2d[..., :2],
            K=np.tile(K, (count, 1, 1)),
            T_camera_world=np.tile(np.eye(4), (count, 1, 1)),
            distortion=np.zeros((count, 5)),
            **images,
        )

    def motions(self) -> list[list[str]]:
        """Each clip's recording, or in an export of ours the motion that it shows."""
        motions = EXPORT.read_record(self.root).get("motions", {}) if EXPORT.holds_one(self.root) else {}
        return [np.atleast_1d(motions.get(recording, recording)).tolist() for recording, _ in self.starts]


def is_mmhpsd(folder: Path) -> bool:
    """Whether a folder has MMHPSD's layout."""
    return (folder / "pose_events").is_dir()


def _body(root: Path, body_model: Path | None, usual_body: str | None, uses_betas: bool) -> BodyModel:
    if EXPORT.holds_one(root):
        wanted = EXPORT.read_record(root)["body_model"]
        body = load_body_model(body_model or open_body_name(wanted["sha256"]) or usual_body)
        if uses_betas and wanted["sha256"] != body.digest:
            raise SynthError(f"{root} was made with the body model {wanted['name']}. Give that file as --body-model.")
        return body
    body = load_body_model(body_model or usual_body)
    if uses_betas and open_body_name(body.digest):
        raise SynthError(f"The betas in {root} are those of SMPL's male model, v1.0.0. Give that file as --body-model.")
    return body


def open_split(
    root: Path, split: str, fields: Collection[str], body_model: Path | None, usual_body: str | None = None
) -> Split:
    """A clip starts at every annotated frame that 16 more follow without a gap.

    `usual_body` is the open body to use if neither `body_model` nor the folder names one.
    """
    starts = []
    for index_file in sorted(root.glob("pose_events/*/pose_info.pkl")):
        recording = index_file.parent.name
        if "group4" not in recording and (recording.partition("_")[0] in TEST_SUBJECTS) == (split == "test"):
            frames = np.unique(np.asarray(_load(index_file), int))
            starts += [(recording, int(a)) for a, b in zip(frames, frames[INTERVALS:]) if b - a == INTERVALS]
    reader = _Reader(root, starts, fields)
    has = {*CAMERA_FIELDS, *POSE_FIELDS, "events"}
    if (root / "full_pic_256").is_dir():
        has.add("gray")
    return Split(
        reader,
        len(starts),
        reader.motions,
        has,
        _body(root, body_model, usual_body, "betas" in fields),
        f"mmhpsd, {len(starts)} clips",
    )
