"""From events to the EROS surfaces that `event-pose` looks at, for a sensor of any size."""

import math

import numpy as np

from synth_core.events import Events, events_to_host
from synth_emulators.blocks import Size
from synth_emulators.eros import ErosSurface
from synth_emulators.filters import BackgroundActivityFilter, HotPixelFilter

_LONGEST_SIDE_PX = 440  # A larger sensor is binned, as the surface's patch has a fixed size.


def shrink_factor(size: Size) -> int:
    """How many of an image's pixels, each way, become one of the model's."""
    return math.ceil(max(size) / _LONGEST_SIDE_PX)


class EventCleaner:
    """Drops a recording's noise a block at a time, and bins a large sensor's pixels."""

    def __init__(self, size: Size) -> None:
        self.factor = shrink_factor(size)
        self.size = math.ceil(size[0] / self.factor), math.ceil(size[1] / self.factor)
        self._drop_hot, self._drop_lone = HotPixelFilter(size), BackgroundActivityFilter(size)

    def __call__(self, events: Events) -> np.ndarray:
        """The next block's clean events, within `size`."""
        clean = self._drop_lone(self._drop_hot(events_to_host(events)))
        if self.factor == 1:
            return clean
        # One pixel stands for each bin, so that an edge fires as often in it as in a sensor of that size.
        middle = self.factor // 2
        binned = clean.compress((clean["x"] % self.factor == middle) & (clean["y"] % self.factor == middle))
        binned["x"] //= self.factor
        binned["y"] //= self.factor
        return binned


class Surfaces:
    """A recording's surfaces, a block at a time. Pixel p of one is pixel `factor * p + factor // 2` of the sensor."""

    def __init__(self, size: Size) -> None:
        self._cleaner = EventCleaner(size)
        self._surface = ErosSurface(self._cleaner.size)
        self.factor = self._cleaner.factor

    def __call__(self, events: Events, t_us: np.ndarray) -> np.ndarray:
        """Take the next block, and give the surfaces (N, H, W) uint8 at the next times, as `ErosSurface` does."""
        return self._surface(self._cleaner(events), t_us)
