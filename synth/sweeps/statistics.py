"""Means with bootstrap intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A mean, and the ends of its 95% interval."""

    mean: float
    low: float
    high: float


def estimate(values: Sequence[float | None], motions: Sequence[str]) -> Estimate:
    """The mean over clips, with a 95% interval. Clips of one motion are alike, so whole motions are resampled."""
    numbers = np.array(values, float)
    known = ~np.isnan(numbers)
    if not known.any():
        return Estimate(np.nan, np.nan, np.nan)
    mean = float(numbers[known].mean())
    _, motion_of_clip = np.unique(np.array(motions)[known], return_inverse=True)
    sums, counts = np.bincount(motion_of_clip, numbers[known]), np.bincount(motion_of_clip)
    if len(sums) == 1:
        return Estimate(mean, np.nan, np.nan)
    resampled = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
    resampled_means = sums[resampled].sum(1) / counts[resampled].sum(1)
    low, high = np.percentile(resampled_means, [2.5, 97.5])
    return Estimate(mean, float(low), float(high))
