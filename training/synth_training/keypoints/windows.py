"""Square windows of an image. Window coordinates are x and y, from -1 to 1 across the square."""

from typing import NamedTuple

import cv2
import numpy as np

from synth_training.keypoints.brightness import BLANK

INPUT_PX = 96
_FINE_PX = 2 * INPUT_PX
_HALF_SIDE_PER_EXTENT = 0.67  # It leaves a margin around the points, for the flesh and for what moves.
_SMALLEST_HALF_SIDE_PX = 22.0


class Window(NamedTuple):
    """A square of an image, which may reach past its border."""

    x_px: float
    y_px: float
    half_side_px: float
    roll_rad: float = 0.0
    is_mirrored: bool = False

    @property
    def axes_px(self) -> np.ndarray:
        """(2, 2): the columns are the window's x and y axes in the image."""
        cos, sin = np.cos(self.roll_rad), np.sin(self.roll_rad)
        return self.half_side_px * np.array([[cos, -sin], [sin, cos]]) * [-1 if self.is_mirrored else 1, 1]

    def to_image(self, points: np.ndarray) -> np.ndarray:
        """Window coordinates (..., 2) to the image's pixels."""
        return points @ self.axes_px.T + [self.x_px, self.y_px]

    def from_image(self, points_px: np.ndarray) -> np.ndarray:
        """The image's pixels (..., 2) to window coordinates."""
        return (points_px - [self.x_px, self.y_px]) @ self.axes_px / self.half_side_px**2

    def cut(self, image: np.ndarray) -> np.ndarray:
        """What the window shows of a uint8 image, at INPUT_PX each way. What lies outside the image is blank."""
        step_px = 2 * self.half_side_px / _FINE_PX
        if step_px >= 2:  # Thin edges would fall between the samples.
            image = cv2.blur(image, (2 * int(step_px / 2) + 1,) * 2)
        first_px = self.to_image(np.full(2, 1 / _FINE_PX - 1))
        image_from_fine = np.column_stack([self.axes_px * 2 / _FINE_PX, first_px])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(image, image_from_fine, (_FINE_PX, _FINE_PX), flags=flags, borderValue=BLANK)
        return cv2.resize(fine, (INPUT_PX, INPUT_PX), interpolation=cv2.INTER_AREA)


def window_around(points_px: np.ndarray) -> Window:
    """The window that suits a person with these points (P, 2)."""
    low, high = points_px.min(0), points_px.max(0)
    x_px, y_px = ((low + high) / 2).tolist()
    return Window(x_px, y_px, max(_HALF_SIDE_PER_EXTENT * float((high - low).max()), _SMALLEST_HALF_SIDE_PX))


def whole_image(height: int, width: int) -> Window:
    """The smallest window that holds all of an image."""
    return Window((width - 1) / 2, (height - 1) / 2, max(height, width) / 2)
