"""Moving smoothly from one held value to the next."""

import numpy as np


def ease(progress: np.ndarray) -> np.ndarray:
    """The minimum-jerk curve of a human reach. It is 0 up to a progress of 0, and 1 from a progress of 1."""
    t = np.clip(progress, 0, 1)
    return t**3 * (10 - 15 * t + 6 * t**2)


def eased_keys(key_t_s: list[float], keys: list[np.ndarray], t_s: np.ndarray) -> np.ndarray:
    """A track (N, D) that comes to rest at each of the keys (D,), at its time."""
    position = np.interp(t_s, key_t_s, np.arange(len(keys)))
    before = position.astype(int).clip(max=len(keys) - 2)
    values = np.array(keys)
    return values[before] + ease(position - before)[:, None] * (values[before + 1] - values[before])
