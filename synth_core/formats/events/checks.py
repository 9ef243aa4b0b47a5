"""What every reader's events go through: they must lie on their sensor, and their clock should run forwards."""

from collections.abc import Iterator

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE
from synth_core.formats.events.stream import LARGEST_SIDE_PX, EventStream

_MOST_GARBLED_SHARE = 0.01
LATEST_STRAGGLER_US = 1_000_000


def _is_outside(events: np.ndarray, width: int, height: int) -> np.ndarray | None:
    """Which events lie outside the sensor, or None if none does."""
    x, y = events["x"].view(np.uint16), events["y"].view(np.uint16)  # A negative one becomes large.
    return (x >= width) | (y >= height) if x.max() >= width or y.max() >= height else None


def checked_blocks(stream: EventStream, is_size_changed: bool) -> Iterator[np.ndarray]:
    """A stream's blocks, of which there is at least one. A camera's few garbled events are dropped, with a warning."""
    width, height = stream.width or LARGEST_SIDE_PX + 1, stream.height or LARGEST_SIDE_PX + 1
    may_drop = stream.origin.is_from_camera and not is_size_changed
    count = garbled_count = 0
    nothing = np.empty(0, EVENT_DTYPE)
    for events in stream.blocks:
        if not len(events):
            nothing = events
            continue
        count += len(events)
        if (is_outside := _is_outside(events, width, height)) is not None:
            garbled_count += int(np.count_nonzero(is_outside))
            if not may_drop or garbled_count > _MOST_GARBLED_SHARE * count:
                stray = events[is_outside.argmax()]
                raise SynthError(
                    f"it has events outside its sensor of {stream.width}x{stream.height}, as at x={stray['x']}, "
                    f"y={stray['y']}. Events must lie within the size: check --size and --columns, or it is damaged"
                )
            events = events[~is_outside]
        yield events
    if not count:
        yield nothing
    if garbled_count:
        stream.origin.warnings.append(f"has {garbled_count:,} events outside its sensor, which are left out.")


def disorder_warning(t_us: np.ndarray) -> str | None:
    """What to say if times go back by more than a camera's readout explains."""
    steps_us = np.diff(t_us)
    if steps_us.min(initial=0) > -LATEST_STRAGGLER_US:
        return None
    place = steps_us.argmin()
    return (
        f"has a clock that jumps back, from {t_us[place]} to {t_us[place + 1]} us. Its events are sorted by time: "
        "if the clock was reset there, that mixes two recordings."
    )
