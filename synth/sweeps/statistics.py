"""Means with bootstrap intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def estimate(values: Sequence[float | None], motions: Sequence[str]) -> Estimate:
    """The mean over clips, with a 95% interval. Clips of one motion are alike, so whole motions are resampled."""
    numbers = np.array(values, float)
    known = ~np.isnan(numbers)
    if not known.any():
        return Estimate(np.nan, np.nan, np.nan)
    groups = np.unique(np.array(motions)[known], return_inverse=True)[1]
    sums, counts = np.bincount(groups, numbers[known]), np.bincount(groups)
    drawn = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
    interval = (
        np.percentile(sums[drawn].sum(1) / counts[drawn].sum(1), [2.5, 97.5]) if len(sums) > 1 else (np.nan, np.nan)
    )
    return Estimate(float(numbers[known].mean()), *map(float, interval))
