"""The noise filters of real event pipelines. `size` is (height, width).

Each function takes one recording's events, or a list of recordings, and gives events of the same kind on the same
device. Each class does the same for a long recording, a block at a time. The work is done on the CPU.
"""

import numpy as np
import torch

from synth_core.errors import SynthError
from synth_core.events import Events, EventTensors
from synth_core.kernels import cpu_kernel
from synth_emulators.blocks import LONG_AGO_US, BlockReader, Size

_NEIGHBOUR_ROWS = np.array([-1, -1, -1, 0, 0, 1, 1, 1])
_NEIGHBOUR_COLUMNS = np.array([-1, 0, 1, -1, 1, -1, 0, 1])
_HOT_RATIO = 5.0
_SUPPORT_US = 70_000  # as in the pipeline that made DHP19's EROS images


def select_events(events: Events, keep: np.ndarray) -> Events:
    """The events for which `keep` is true."""
    if isinstance(events, np.ndarray):
        return events.compress(keep)  # Several times faster than a mask, on a structured array.
    return EventTensors(events)[torch.as_tensor(keep, device=events["t"].device)]


class HotPixelFilter:
    """`drop_hot_pixels` for a recording in blocks. Each block is judged by all events up to its end."""

    def __init__(self, size: Size, ratio: float = _HOT_RATIO) -> None:
        if not ratio >= 1:
            raise SynthError(f"ratio must be 1 or more, and is {ratio}.")
        self._reader = BlockReader(size)
        self._ratio = ratio
        self._counts = np.zeros(size, np.int64)

    def hot_pixels(self) -> np.ndarray:
        """(H, W) bool: the pixels that are hot, by the events so far."""
        rows, columns = np.nonzero(self._counts > self._ratio)  # No other pixel can be hot.
        padded = np.pad(self._counts, 1)
        neighbours = padded[rows[:, None] + 1 + _NEIGHBOUR_ROWS, columns[:, None] + 1 + _NEIGHBOUR_COLUMNS]
        # An edge or a thin line has two busy neighbours. Two hot pixels side by side have only one.
        second_busiest = np.sort(neighbours, axis=1)[:, -2]
        hot = np.zeros(self._counts.shape, bool)
        hot[rows, columns] = self._counts[rows, columns] > self._ratio * (second_busiest + 1)
        return hot

    def __call__(self, events: Events) -> Events:
        """The next block, without the events of hot pixels."""
        x, y, _ = self._reader.read(events)
        pixels = y * self._counts.shape[1] + x
        self._counts += np.bincount(pixels, minlength=self._counts.size).reshape(self._counts.shape)
        return select_events(events, ~self.hot_pixels().ravel()[pixels])


@cpu_kernel
def _mark_supported(
    x: np.ndarray, y: np.ndarray, t_us: np.ndarray, support_us: float, neighbour_fired_us: np.ndarray, keep: np.ndarray
) -> None:
    """`neighbour_fired_us` holds when a neighbour of each pixel last fired, and has a border of one pixel."""
    for event in range(len(t_us)):
        row, column = y[event] + 1, x[event] + 1
        last_support_us = neighbour_fired_us[row, column]
        keep[event] = t_us[event] - last_support_us <= support_us
        for near_row in range(row - 1, row + 2):
            for near_column in range(column - 1, column + 2):
                neighbour_fired_us[near_row, near_column] = t_us[event]
        neighbour_fired_us[row, column] = last_support_us  # A pixel does not support itself.


class BackgroundActivityFilter:
    """`drop_background_activity` for a recording in blocks. The result is the same wherever the blocks are cut."""

    def __init__(self, size: Size, support_us: float = _SUPPORT_US) -> None:
        if not 0 < support_us < np.inf:
            raise SynthError(f"support_us must be a time above 0, and is {support_us}.")
        self._reader = BlockReader(size)
        self._support_us = float(support_us)
        self._neighbour_fired_us = np.full((size[0] + 2, size[1] + 2), LONG_AGO_US)

    def __call__(self, events: Events) -> Events:
        """The next block, without the events that no neighbour supports."""
        x, y, t_us = self._reader.read(events)
        keep = np.empty(len(t_us), bool)
        _mark_supported(x, y, t_us, self._support_us, self._neighbour_fired_us, keep)
        return select_events(events, keep)


def drop_hot_pixels(events: Events | list[Events], size: Size, ratio: float = _HOT_RATIO) -> Events | list[Events]:
    """Drop all events of the pixels that fire far more often than those around them.

    A pixel is hot if it has more than `ratio` * (n + 1) events, where the second busiest of its 8 neighbours has n.
    """
    if isinstance(events, list | tuple):
        return [drop_hot_pixels(recording, size, ratio) for recording in events]
    return HotPixelFilter(size, ratio)(events)


def drop_background_activity(
    events: Events | list[Events], size: Size, support_us: float = _SUPPORT_US
) -> Events | list[Events]:
    """Drop each event that had no event, kept or dropped, in its 8 neighbouring pixels in the last `support_us`."""
    if isinstance(events, list | tuple):
        return [drop_background_activity(recording, size, support_us) for recording in events]
    return BackgroundActivityFilter(size, support_us)(events)
