"""How fast the edges in a recording move. That tells a scene with too slow a clock from a sensor's noise."""

import numpy as np

_COVERED_SHARE = 0.1  # of the sensor, by the events that are looked at. With more, several edges pass each pixel.
_FEWEST_PAIRS = 30
_MOST_DISAGREEMENT = 0.5  # in polarity between neighbours at an edge, as a share of what chance gives
_NEXT_COLUMN, _NEXT_ROW = 1, 1 << 16


def pixel_numbers(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One number for each pixel, which rises along the rows."""
    return y.astype(np.int32) * _NEXT_ROW + x.astype(np.int32)


def crossing_time(times: np.ndarray, x: np.ndarray, y: np.ndarray, is_on: np.ndarray) -> float | None:
    """The median time that an edge takes from one pixel to the next, in the unit of `times`.

    It is None if the events show no edges. At an edge, neighbouring pixels agree in polarity, and in noise they do not.
    """
    count = round(_COVERED_SHARE * (float(x.max()) + 1) * (float(y.max()) + 1))
    fired, first_rows = np.unique(pixel_numbers(x[:count], y[:count]), return_index=True)
    first_times, starts_on = times[first_rows].astype(np.float64), is_on[first_rows]

    neighbours = fired + np.array([[_NEXT_COLUMN], [_NEXT_ROW]])
    places = np.searchsorted(fired, neighbours).clip(max=len(fired) - 1)
    is_pair = fired[places] == neighbours
    if np.count_nonzero(is_pair) < _FEWEST_PAIRS:
        return None
    on_share = starts_on.mean()
    chance_disagreement = 2 * on_share * (1 - on_share)
    if (starts_on[places] != starts_on)[is_pair].mean() >= _MOST_DISAGREEMENT * chance_disagreement:
        return None

    # Neighbours along an edge fire together, so the longer delay is the one across it.
    delays = np.where(is_pair, np.abs(first_times[places] - first_times), 0).max(0)
    return float(np.median(delays[is_pair.any(0)]))
