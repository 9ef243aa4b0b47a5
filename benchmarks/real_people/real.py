"""Examples from the folder of real people. They are for scoring and for looking at, and never for training.

The folder holds `dhp19-surfaces/labels.csv`, with the columns `image` (RECORDING/FRAME.jpg), `head_x`, `head_y` and so
on, and `utd-silhouettes.npz`, with `masks` (clips, frames, H, W) and `joints` (clips, frames, 12, 3) in metres.
"""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

import synth
from benchmarks.real_people import poses
from benchmarks.real_people.examples import Example, Part, mask_example, surface_example
from synth_core.projection import Lens

_FILE_OF_PART = {"events": "dhp19-surfaces/labels.csv", "silhouettes": "utd-silhouettes.npz"}
_UTD_FOCAL_PX, _UTD_CENTRE_PX = 285.63, (160, 120)
UTD_LENS = Lens.from_intrinsics([_UTD_FOCAL_PX, _UTD_FOCAL_PX, *_UTD_CENTRE_PX])


def _file_of(part: Part, folder: Path) -> Path:
    path = folder / _FILE_OF_PART[part]
    if not path.is_file():
        raise synth.SynthError(f"{folder} is not the folder of real people: it has no {_FILE_OF_PART[part]}.")
    return path


def read_surfaces(folder: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each of DHP19's recordings, by name: its surfaces (N, H, W) uint8 in order of time, and joints (N, 13, 2)."""
    labels = _file_of("events", folder)
    rows = sorted(csv.DictReader(labels.read_text().splitlines()), key=lambda row: row["image"])
    recordings = {}
    for name in sorted({Path(row["image"]).parent.name for row in rows}):
        own = [row for row in rows if Path(row["image"]).parent.name == name]
        surfaces = np.stack([Image.open(labels.parent / row["image"]).convert("L") for row in own])
        joints_px = [[[row[f"{joint}_x"], row[f"{joint}_y"]] for joint in poses.DHP19_JOINTS] for row in own]
        recordings[name] = surfaces, np.array(joints_px, float)
    return recordings


def read_masks(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """UTD-MHAD's masks and joints."""
    with np.load(_file_of("silhouettes", folder)) as file:
        return file["masks"], file["joints"]


def _surface_examples(folder: Path) -> list[Example]:
    in_view: np.ndarray = np.ones(len(poses.DHP19_JOINTS), bool)
    return [
        surface_example(surface, joints_px, in_view, sequence) | {"recording": name}
        for sequence, (name, recording) in enumerate(read_surfaces(folder).items())
        for surface, joints_px in zip(*recording)
    ]


def _mask_examples(folder: Path) -> list[Example]:
    masks, joints3d = read_masks(folder)
    joints_px = _UTD_FOCAL_PX * joints3d[..., :2] / joints3d[..., 2:] + _UTD_CENTRE_PX
    directions = poses.limb_directions(joints3d)
    in_view: np.ndarray = np.ones(len(poses.UTD_JOINTS), bool)
    return [
        mask_example(masks[clip, frame], joints_px[clip, frame], directions[clip, frame], in_view, clip)
        for clip, frame in np.ndindex(masks.shape[:2])
    ]


def read_examples(part: Part, folder: Path) -> list[Example]:
    """DHP19's surfaces or UTD-MHAD's masks, in the order of time within each recording."""
    return _surface_examples(folder) if part == "events" else _mask_examples(folder)
