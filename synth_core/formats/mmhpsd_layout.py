"""The MMHPSD dataset's camera and file names, which its reader and our exporter share."""

from pathlib import Path

import numpy as np

SIDE_PX, FPS, INTERVALS, BINS = 256, 15, 16, 4
K = np.array([[335.86, 0, 128.2], [0, 335.86, 128.2], [0, 0, 1]])
TEST_SUBJECTS = ("subject01", "subject02", "subject07")


def gray_path(root: Path, recording: str, frame: int) -> Path:
    """The file of a frame's gray image."""
    return root / "full_pic_256" / recording / f"fullpic{frame:04d}.jpg"


def events_path(root: Path, recording: str, frame: int) -> Path:
    """The file of a frame's event image, which has a channel for each bin."""
    return root / "events_256" / recording / f"event{frame:04d}.png"


def pose_path(root: Path, recording: str, frame: int) -> Path:
    """The file of a frame's pose."""
    return root / "pose_events" / recording / f"pose{frame:04d}.pkl"
