"""Square crops around a person, made in the same way from our images and from real ones.

Crop coordinates are (x, y), from -1 to 1 across the square. A stored crop has a margin around that square, and twice
the network's resolution, so that it can be shifted and scaled in training.
"""

from dataclasses import dataclass

import cv2
import numpy as np

INPUT_PX = 64
_FINE_PX = 2 * INPUT_PX
_STORED_PX = 160

_HEAD, _SHOULDERS, _HIPS, _KNEES, _ANKLES = 0, [1, 2], [7, 8], [9, 10], [11, 12]
# As shares of the person's size. They leave room for the feet, and for a wrist above the head.
HALF_SIDE_PER_SIZE = 0.7
_CENTRE_BELOW_TORSO = 0.1
_HALF_SIDE_PER_BOX = 0.55


@dataclass(frozen=True)
class Square:
    """A square in an image."""

    centre_px: np.ndarray
    half_side_px: float

    def to_crop(self, points_px: np.ndarray) -> np.ndarray:
        """Points of the image, in crop coordinates."""
        return (points_px - self.centre_px) / self.half_side_px


def square_around_torso(joints_px: np.ndarray) -> Square:
    """The square for a person's (13, 2) `dhp19` joints.

    A box around the joints would give the pose away, since a raised arm widens it. This square follows the torso, and
    its size is the length from the head along the longer leg to the ankle, which moving one limb hardly changes.
    """
    neck, pelvis = joints_px[_SHOULDERS].mean(axis=0), joints_px[_HIPS].mean(axis=0)
    thighs_px = np.linalg.norm(joints_px[_KNEES] - joints_px[_HIPS], axis=1)
    shins_px = np.linalg.norm(joints_px[_ANKLES] - joints_px[_KNEES], axis=1)
    upper_body_px = np.linalg.norm(joints_px[_HEAD] - neck) + np.linalg.norm(neck - pelvis)
    size_px = float(upper_body_px + (thighs_px + shins_px).max())
    centre_px = (neck + pelvis) / 2 + [0, _CENTRE_BELOW_TORSO * size_px]
    return Square(centre_px, HALF_SIDE_PER_SIZE * size_px)


def square_around_mask(mask: np.ndarray) -> Square:
    """The square around a mask's own box."""
    left, top, width, height = cv2.boundingRect(mask)
    centre_px = np.array([left + (width - 1) / 2, top + (height - 1) / 2])
    return Square(centre_px, _HALF_SIDE_PER_BOX * max(width, height))


def _resample(image: np.ndarray, centre_px: np.ndarray, step_px: float, side_px: int) -> np.ndarray:
    left, top = centre_px - step_px * (side_px - 1) / 2
    image_from_result = np.array([[step_px, 0, left], [0, step_px, top]])
    return cv2.warpAffine(image, image_from_result, (side_px, side_px), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def stored_crop(image: np.ndarray, square: Square) -> np.ndarray:
    """A square of a uint8 image with its margin. What lies outside the image is black."""
    step_px = 2 * square.half_side_px / _FINE_PX
    if step_px > 1:  # Thin edges would fall between the samples.
        image = cv2.GaussianBlur(image, (0, 0), (step_px - 1) / 2)
    return _resample(image, square.centre_px, step_px, _STORED_PX)


def network_input(crop: np.ndarray, shift: np.ndarray | float = 0.0, scale: float = 1.0) -> np.ndarray:
    """The network's view of a stored crop. A point p of the crop is at (p - shift) / scale in it."""
    centre_px = np.full(2, (_STORED_PX - 1) / 2) + shift * _FINE_PX / 2
    fine = _resample(crop, centre_px, scale, _FINE_PX)
    return cv2.resize(fine, (INPUT_PX, INPUT_PX), interpolation=cv2.INTER_AREA)
