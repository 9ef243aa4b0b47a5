"""Cutting a recording of any length into intervals."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import sorted_by_time
from synth_core.formats.events.checks import LATEST_STRAGGLER_US
from synth_core.formats.events.stream import EventWindows

_LONGEST_SILENCE_US = 600_000_000
_ENOUGH_OF_THE_LAST = 0.75


class Interval(NamedTuple):
    """The events from one time up to, but not at, another."""

    events: np.ndarray
    first_us: int
    end_us: int


def _in_order(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Sorted blocks, none of them empty. An event that comes a block too late gets the latest time before it."""
    latest_us = None
    for events in map(sorted_by_time, filter(len, blocks)):
        t_us = events["t"]
        latest_us = t_us[0] if latest_us is None else latest_us
        if t_us[0] < latest_us - LATEST_STRAGGLER_US:
            raise SynthError(f"The recording's clock jumps back, from {latest_us} to {t_us[0]} us. Cut it there.")
        if np.diff(t_us, prepend=latest_us).max() > _LONGEST_SILENCE_US:
            raise SynthError(
                f"The recording has a gap of over {_LONGEST_SILENCE_US / 1e6:g} s. Check its times, or cut it there."
            )
        if t_us[0] < latest_us:
            events = events.copy()
            events["t"] = np.maximum(t_us, latest_us)
        latest_us = events["t"][-1]
        yield events


def intervals(blocks: Iterable[np.ndarray], edges_us: Iterable[int], last_us: int | None = None) -> Iterator[Interval]:
    """The interval between each two edges, until those or the recording end.

    It ends at `last_us`, or else with its last event. A last interval that it hardly reaches is left out, unless that
    holds the whole recording.
    """
    windows = EventWindows(_in_order(blocks))
    for first_us, end_us in itertools.pairwise(edges_us):
        events = windows.cut(first_us, end_us)
        known_until_us = windows.read_until_us if last_us is None else last_us
        if known_until_us is None:
            return
        is_reached = known_until_us >= first_us + _ENOUGH_OF_THE_LAST * (end_us - first_us)
        holds_all = len(events) > 0 and events["t"][0] == windows.earliest_us
        if not (is_reached or holds_all):
            return
        yield Interval(events, first_us, end_us)
