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

_FILE_OF_PART = {"events": "dhp19-surfaces/labels.csv", "silhouettes": "utd-silhouettes.npz"}
_UTD_FOCAL_PX, _UTD_CENTRE_PX = 285.63, (160, 120)


def _read_surfaces(labels: Path) -> list[Example]:
    rows = sorted(csv.DictReader(labels.read_text().splitlines()), key=lambda row: row["image"])
    recordings, sequences = np.unique([Path(row["image"]).parent.name for row in rows], return_inverse=True)
    in_view: np.ndarray = np.ones(len(poses.DHP19_JOINTS), bool)
    examples = []
    for row, sequence in zip(rows, sequences):
        surface = np.asarray(Image.open(labels.parent / row["image"]).convert("L"))
        joints_px = np.array([[row[f"{name}_x"], row[f"{name}_y"]] for name in poses.DHP19_JOINTS], float)
        examples.append(surface_example(surface, joints_px, in_view, sequence) | {"recording": recordings[sequence]})
    return examples


def _read_masks(path: Path) -> list[Example]:
    with np.load(path) as file:
        masks, joints3d = file["masks"], file["joints"]
    joints_px = _UTD_FOCAL_PX * joints3d[..., :2] / joints3d[..., 2:] + _UTD_CENTRE_PX
    directions = poses.limb_directions(joints3d)
    in_view: np.ndarray = np.ones(len(poses.UTD_JOINTS), bool)
    return [
        mask_example(masks[clip, frame], joints_px[clip, frame], directions[clip, frame], in_view, clip)
        for clip, frame in np.ndindex(masks.shape[:2])
    ]


def read_examples(part: Part, folder: Path) -> list[Example]:
    """DHP19's surfaces or UTD-MHAD's masks, in the order of time within each recording."""
    path = folder / _FILE_OF_PART[part]
    if not path.is_file():
        raise synth.SynthError(f"{folder} is not the folder of real people: it has no {_FILE_OF_PART[part]}.")
    return _read_surfaces(path) if part == "events" else _read_masks(path)
