"""The video of the keypoints on the input."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import cv2
import numpy as np

from synth_core.drawing.pictures import draw_skeleton, enlarged, gray_to_rgb
from synth_core.drawing.video import write_video
from synth_core.progress import progress_bar
from synth_motions.landmarks import KeypointSkeleton
from synth_training.prediction.animation import even_rows

_ENLARGED_UP_TO_PX, _SHRUNK_TO_PX = 400, 960  # of a picture's longer side
_JPEG_SETTINGS = (cv2.IMWRITE_JPEG_QUALITY, 90)
_EMPTY_PICTURE = np.zeros((240, 320, 3), np.uint8)


class Overlay:
    """Smoothing needs all rows before any is drawn. The pictures wait on the disk, so the input is read once."""

    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        """`stack` removes the waiting pictures when it closes."""
        self._path, self._stack = path, stack
        self._file: IO[bytes] | None = None
        self._starts = [0]  # of each picture in the file, and of the next
        self._stride = 1

    def add(self, picture: np.ndarray, stride: int) -> None:
        """Keep a row's gray picture, whose pixel p is pixel `stride * p + stride // 2` of the input."""
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._stack.enter_context(tempfile.TemporaryFile(dir=self._path.parent))  # noqa: SIM115
        self._stride = stride
        self._file.write(cv2.imencode(".jpg", picture, _JPEG_SETTINGS)[1].data)
        self._starts.append(self._file.tell())

    def _picture(self, row: int) -> np.ndarray:
        assert self._file is not None
        self._file.seek(self._starts[row])
        encoded = self._file.read(self._starts[row + 1] - self._starts[row])
        return cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_GRAYSCALE)

    def write(self, t_us: np.ndarray, keypoints2d: np.ndarray, skeleton: KeypointSkeleton) -> None:
        """Draw each row's keypoints on its picture. With no rows, the video is one black frame."""
        rows, fps = even_rows(t_us)

        def frames() -> Iterator[np.ndarray]:
            for row in progress_bar(rows, total=len(rows), unit="frame"):
                picture = self._picture(row)
                side_px = max(picture.shape)
                scale = min(max(1, _ENLARGED_UP_TO_PX // side_px), _SHRUNK_TO_PX / side_px)
                picture, points = enlarged(picture, (keypoints2d[row] - self._stride // 2) / self._stride, scale)
                yield draw_skeleton(gray_to_rgb(picture), points, skeleton.names, skeleton.bones)

        write_video(self._path, frames() if len(rows) else [_EMPTY_PICTURE], fps)
