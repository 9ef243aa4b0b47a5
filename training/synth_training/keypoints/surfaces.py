"""From events to the images that `event-pose` looks at, for a sensor of any size."""

import bisect
import math
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from synth_core.events import EVENT_DTYPE, Events, events_to_host, join_events
from synth_emulators.blocks import Size
from synth_emulators.eros import ErosSurface
from synth_emulators.filters import BackgroundActivityFilter, HotPixelFilter
from synth_training.keypoints.brightness import REACH_US, brightness_changes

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
    """A recording's images. Pixel p of one is pixel `factor * p + factor // 2` of the sensor."""

    def __init__(self, size: Size) -> None:
        self._cleaner = EventCleaner(size)
        self._surface = ErosSurface(self._cleaner.size)
        self.factor = self._cleaner.factor

    def images(self, blocks: Iterable[tuple[Events, np.ndarray]]) -> Iterator[tuple[int, np.ndarray]]:
        """Each time, with its image (H, W, 3) uint8: the surface, and then the changes of brightness.

        A block is some times, and the events up to the last of them. An image waits for the later events that it needs.
        """
        waiting: deque[tuple[int, np.ndarray]] = deque()
        recent = np.empty(0, EVENT_DTYPE)

        def next_image() -> tuple[int, np.ndarray]:
            time_us, surface = waiting.popleft()
            return time_us, np.dstack([surface, brightness_changes(recent, time_us, self._cleaner.size)])

        for events, t_us in blocks:
            clean = self._cleaner(events)
            waiting.extend(zip(t_us.tolist(), self._surface(clean, t_us)))
            first_needed = bisect.bisect_left(recent["t"], waiting[0][0] - REACH_US)
            recent = join_events([recent[first_needed:], clean])
            while waiting[0][0] + REACH_US <= t_us[-1]:
                yield next_image()
        while waiting:
            yield next_image()
