"""Projection, for arrays and tensors. Cameras follow OpenCV."""

from typing import Any, NamedTuple

import cv2
import numpy as np


class Lens(NamedTuple):
    K: np.ndarray
    distortion: np.ndarray

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return cv2.projectPoints(points, np.zeros(3), np.zeros(3), *self)[0].reshape(-1, 2)


def project(points: Any, K: Any) -> Any:
    """Camera-frame points (..., P, 3) through a pinhole K (..., 3, 3), to pixels (..., P, 2)."""
    return (points @ K.swapaxes(-1, -2))[..., :2] / points[..., 2:].clip(0.05)


def pixels_to_rays(pixels: np.ndarray, K: np.ndarray, distortion: np.ndarray) -> np.ndarray:
    """(P, 2) to (P, 3), with z = 1."""
    if np.any(distortion) and len(pixels):
        on_plane = cv2.undistortPoints(pixels.reshape(-1, 1, 2).astype(float), K, distortion).reshape(-1, 2)
    else:
        on_plane = (pixels - K[:2, 2]) / K.diagonal()[:2]
    return np.column_stack([on_plane, np.ones(len(pixels))])
