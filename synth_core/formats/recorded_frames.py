"""The gray frames that a recording of events may hold beside them: a DAVIS's own, or a clip's."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import h5py
import numpy as np

from synth_core.color import srgb_to_linear
from synth_core.formats.events.vendor import read_aedat_frames


class RecordedFrame(NamedTuple):
    """One gray frame, and when it was taken."""

    radiance: np.ndarray  # (H, W) float32, linear, with 1 where the frame saturates
    t_us: int  # the middle of its exposure
    exposure_us: int


def is_clip(path: Path) -> bool:
    """Whether this file is a clip of one of our datasets."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with h5py.File(path) as file:
        return "joints3d" in file and "format_version" in file.attrs


def recorded_frames(path: Path, camera: str = "") -> Iterator[RecordedFrame]:
    """The frames of an AEDAT4 file's first or named camera, or of a clip. Other files have none."""
    if path.suffix.lower() == ".aedat4":
        for pixels, t_us, exposure_us in read_aedat_frames(path, camera):
            gray = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
            yield RecordedFrame(gray.astype(np.float32) / np.iinfo(gray.dtype).max, t_us, exposure_us)
    elif path.is_file() and h5py.is_hdf5(path):
        with h5py.File(path) as file:
            for gray, t_us in zip(file.get("gray", ()), file.get("t_us", ())):
                yield RecordedFrame(srgb_to_linear(gray / np.float32(255)).astype(np.float32), int(t_us), 0)
