"""Errors of keypoints in an image. Only those in view count, hidden or not."""

import numpy as np

from synth_core.backend import Buffer, to_numpy

_PCK_SHARE = 0.1  # of the person's size


def in_view(points2d: Buffer, points3d: Buffer, width: int, height: int) -> np.ndarray:
    """(..., P): whether each point is known, in front of the camera and within the image."""
    points2d = to_numpy(points2d)
    in_image = ((points2d >= -0.5) & (points2d < np.array([width, height]) - 0.5)).all(-1)
    return in_image & (to_numpy(points3d)[..., 2] > 0)


def keypoint_errors(predicted: Buffer, true: Buffer, counts: np.ndarray) -> dict[str, np.ndarray]:
    """The mean distance and PCK of each clip's keypoints (..., F, P, 2), over those that `counts` (..., F, P) marks.

    PCK is the share that are off by less than a tenth of the longer side of the box around a frame's marked keypoints.
    A prediction of NaN is wrong for PCK, and has no distance. A clip with nothing to count has NaN.
    """
    predicted, true = to_numpy(predicted), to_numpy(true)
    distances_px = np.linalg.norm(predicted - true, axis=-1)
    highest = true.max(-2, where=counts[..., None], initial=-np.inf)
    lowest = true.min(-2, where=counts[..., None], initial=np.inf)
    sizes_px = (highest - lowest).max(-1, keepdims=True)
    has_distance = counts & ~np.isnan(distances_px)
    has_size = counts & (sizes_px > 0)
    is_correct = distances_px < _PCK_SHARE * sizes_px
    with np.errstate(invalid="ignore"):
        return {
            "joints2d_px": distances_px.sum((-1, -2), where=has_distance) / has_distance.sum((-1, -2)),
            "pck_percent": 100 * (is_correct & has_size).sum((-1, -2)) / has_size.sum((-1, -2)),
        }
