"""What a model of people makes of a recording."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class PoseTrack:
    """One person at N times, in the camera's frame. A row with no person is NaN, and what a model lacks is None."""

    t_us: np.ndarray  # (N,)
    found: np.ndarray  # (N,) bool
    points2d: np.ndarray  # (N, P, 2), in the input's pixels: SMPL's 24 joints and then, if P is more, the landmarks
    confidences: np.ndarray | None = None  # (N, P), from 0 to 1
    joints3d: np.ndarray | None = None  # (N, 24, 3)
    betas: np.ndarray | None = None  # (10,)
    pose: np.ndarray | None = None  # (N, 24, 3)
    transl: np.ndarray | None = None  # (N, 3)
