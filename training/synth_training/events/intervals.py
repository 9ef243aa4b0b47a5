"""Cutting a recording of any length into even intervals."""

from collections.abc import Iterable, Iterator

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import join_events, sorted_by_time

_LONGEST_SILENCE_US = 600_000_000


def intervals(blocks: Iterable[np.ndarray], start_us: int, interval_us: int) -> Iterator[np.ndarray]:
    """The events of each interval in turn. A last one that the recording hardly reaches is left out."""
    waiting: list[np.ndarray] = []
    end_us = start_us + interval_us
    for events in filter(len, blocks):
        events = sorted_by_time(events)
        t_us, first = np.ascontiguousarray(events["t"]), 0
        if np.diff(t_us, prepend=end_us).max() > _LONGEST_SILENCE_US:
            raise SynthError(
                f"The recording has a gap of over {_LONGEST_SILENCE_US / 1e6:g} s. Check its times, or cut it there."
            )
        while t_us[-1] >= end_us:
            last = int(np.searchsorted(t_us, end_us))
            yield join_events([*waiting, events[first:last]])
            waiting, first, end_us = [], last, end_us + interval_us
        waiting.append(events[first:])
    if waiting and waiting[-1]["t"][-1] >= end_us - interval_us // 4:
        yield join_events(waiting)
