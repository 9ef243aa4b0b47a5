"""Cutting a recording of any length into intervals."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, join_events, sorted_by_time
from synth_core.formats.events.checks import LATEST_STRAGGLER_US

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
    ordered = _in_order(blocks)
    block = next(ordered, np.empty(0, EVENT_DTYPE))
    t_us = np.ascontiguousarray(block["t"])
    earliest_us = t_us[0] if len(t_us) else None
    for first_us, end_us in itertools.pairwise(edges_us):
        parts = []
        while True:
            first, end = np.searchsorted(t_us, [first_us, end_us])
            if end > first:
                parts.append(block[first:end])
            if end < len(block) or (following := next(ordered, None)) is None:
                break
            block, t_us = following, np.ascontiguousarray(following["t"])
        known_until_us = t_us[-1] if last_us is None and len(t_us) else last_us
        if known_until_us is None:
            return
        is_reached = known_until_us >= first_us + _ENOUGH_OF_THE_LAST * (end_us - first_us)
        holds_all = bool(parts) and parts[0]["t"][0] == earliest_us
        if not (is_reached or holds_all):
            return
        yield Interval(join_events(parts or [block[:0]]), first_us, end_us)
