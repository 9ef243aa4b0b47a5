"""Images of how brightness changes about a moment, summed from the events' polarities.

A surface shows only edges. These show what lies between them, such as a face, or an arm in front of the body.
"""

import bisect

import numpy as np

from synth_core.kernels import cpu_kernel

REACH_US = 500_000  # Events count from this long before the moment to this long after it.
UNCHANGED_LEVEL = 128
BLANK = (0, UNCHANGED_LEVEL, UNCHANGED_LEVEL)  # a pixel with no events: its surface, and then its changes
_RECENT_US = 100_000
_LEVELS_PER_EVENT = 36.0  # near zero. Larger sums are compressed, as sensors' thresholds differ tenfold.


@cpu_kernel
def _add_events(sums: np.ndarray, events: np.ndarray, now_us: int) -> None:
    for event in events:
        sign, ahead_us = 1.0 if event["p"] else -1.0, event["t"] - now_us
        weight = sign * (1 - abs(ahead_us) / REACH_US) ** 2
        # A pixel is bright now if it has brightened, or if it will darken.
        sums[event["y"], event["x"], 0] += weight if ahead_us < 0 else -weight
        if -_RECENT_US < ahead_us < 0:
            sums[event["y"], event["x"], 1] += sign * (1 + ahead_us / _RECENT_US) ** 2


def brightness_changes(events: np.ndarray, now_us: int, size: tuple[int, int]) -> np.ndarray:
    """(H, W, 2) uint8: each pixel's log brightness now, less its mean around now, and less its mean just before.

    The events are in time order, and lie within `size`. If all have one polarity, as where a source keeps none,
    they tell nothing of brightness.
    """
    first, end = (bisect.bisect_left(events["t"], now_us + reach_us) for reach_us in (-REACH_US, REACH_US))
    sums = np.zeros((*size, 2), np.float32)
    near = events[first:end]
    if near["p"].any() and not near["p"].all():
        _add_events(sums, near, now_us)
    return (UNCHANGED_LEVEL + _LEVELS_PER_EVENT * np.arcsinh(sums)).round().clip(0, 255).astype(np.uint8)


def with_no_changes(surface: np.ndarray) -> np.ndarray:
    """(H, W, 3): a surface (H, W) whose events are not known, as an image with changes."""
    return np.dstack([surface, np.full((*surface.shape, 2), UNCHANGED_LEVEL, np.uint8)])


def surface_of(image: np.ndarray) -> np.ndarray:
    """(H, W): an image without its changes of brightness, if it has any."""
    return image[..., 0] if image.ndim == 3 else image
