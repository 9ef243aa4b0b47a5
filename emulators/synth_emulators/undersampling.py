"""Noticing that frames come too slowly for their motion, which would stripe the events."""

import cv2
import numpy as np

_CONTRAST = 1.2
_REACHES_PX = (2, 4, 8, 16, 32, 64)


def is_checked(pair: int) -> bool:
    """Whether to check this pair of frames: powers of two, for short inputs, and then too few to cost anything."""
    return pair & (pair - 1) == 0 or pair % 128 == 0


def motion_px(before: np.ndarray, after: np.ndarray) -> int:
    """About how far things moved between two frames, as a power of two. It errs low, and is 1 for a pixel or less.

    After a move of r pixels, each new value lies between the darkest and the brightest old one within r of it.
    """
    floor = 0.03 * float(before.max()) + 1e-12
    before, after = before + floor, after + floor
    after /= np.median(after[::8, ::8] / before[::8, ::8])  # A change of light is not motion.

    def unexplained(reach_px: int) -> int:
        window = np.ones((2 * reach_px + 1,) * 2, np.uint8)
        low, high = cv2.erode(before, window) / _CONTRAST, cv2.dilate(before, window) * _CONTRAST
        return int(np.count_nonzero((after < low) | (after > high)))

    if (at_one := unexplained(1)) < max(8, before.size / 2000):
        return 1
    return next((reach for reach in _REACHES_PX if unexplained(reach) < at_one / 10), 1)
