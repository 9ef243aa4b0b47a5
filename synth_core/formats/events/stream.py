"""Events on their way to or from a file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, join_events, sorted_by_time

READ_EVENTS = 1 << 20
LARGEST_SIDE_PX = 32_767  # x and y are int16.


@dataclass(frozen=True)
class Origin:
    """What a reader has to tell about a file, beyond its events. The lists may grow as the blocks are read."""

    format_name: str = ""
    views: list[str] = field(default_factory=list)  # the names of its cameras, if it names them
    view: str = ""  # the one that is read
    times: str = "microseconds"  # their unit in the file, and how we know
    warnings: list[str] = field(default_factory=list)  # each goes on from the file's name: "is cut off."
    left_out: list[str] = field(default_factory=list)  # what else it holds, such as "gray frames"
    is_from_camera: bool = False  # A camera's own data may hold the odd garbled address.


@dataclass(frozen=True)
class EventStream:
    """Events as blocks that are made or read on demand, with what a file says about them."""

    width: int  # 0 where a file does not say
    height: int
    blocks: Iterable[np.ndarray]  # at least one, which may be empty
    start_us: int = 0
    end_us: Callable[[], int] = lambda: 0  # known once the blocks have run out
    notes: dict[str, str] = field(default_factory=dict)  # kept by the formats that have room for them
    origin: Origin = field(default_factory=Origin)


class WrappingClock:
    """Turns the readings of a 32-bit clock, which wraps every 72 minutes, into times that go on."""

    def __init__(self) -> None:
        self._last_us: int | None = None

    def times_us(self, readings: np.ndarray) -> np.ndarray:
        """The times of the next readings."""
        readings = readings.astype(np.int64)
        if not len(readings):
            return readings
        last_us = int(readings[0]) if self._last_us is None else self._last_us
        t_us = readings
        if max(readings.max(), last_us) - min(readings.min(), last_us) >= 1 << 31:
            steps_us = np.diff(readings, prepend=last_us).astype(np.int32)  # The steps between events do not wrap.
            t_us = last_us + np.cumsum(steps_us, dtype=np.int64)
        self._last_us = int(t_us[-1])
        return t_us


def in_large_blocks(blocks: Iterable[np.ndarray], fewest: int) -> Iterator[np.ndarray]:
    """The same events, in blocks of at least `fewest`, and then the rest."""
    parts, count = [], 0
    for events in blocks:
        parts.append(events)
        count += len(events)
        if count >= fewest:
            yield join_events(parts) if len(parts) > 1 else events
            parts, count = [], 0
    if parts:
        yield join_events(parts)


def in_time_order(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same events sorted by time, in flat memory. Raises if one comes over `READ_EVENTS` places too late."""
    large_blocks = map(sorted_by_time, in_large_blocks(blocks, READ_EVENTS))
    held = next(large_blocks)
    given_until_us = None
    for events in filter(len, large_blocks):
        first_us = events["t"][0]
        if given_until_us is not None and first_us < given_until_us:
            raise SynthError(
                f"The recording's clock jumps back, from {held['t'][-1]} to {first_us} us, which is too far to sort "
                "on the way. Cut it there, or sort it in memory with synth.read_events and synth.write_events."
            )
        if first_us < held["t"][-1]:
            merged = sorted_by_time(join_events([held, events]))
            held, events = merged[: -len(events)], merged[-len(events) :]
        yield held
        given_until_us, held = held["t"][-1], events
    yield held


class EventWindows:
    """Cuts blocks that are sorted by time into windows, and reads only as far as each window needs."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._later_blocks = filter(len, blocks)
        self._block = next(self._later_blocks, np.empty(0, EVENT_DTYPE))
        self._t_us = np.ascontiguousarray(self._block["t"])
        self.earliest_us = int(self._t_us[0]) if len(self._t_us) else None

    @property
    def read_until_us(self) -> int | None:
        """The time of the last event that has been read, or None if there are no events."""
        return int(self._t_us[-1]) if len(self._t_us) else None

    def cut(self, first_us: int, end_us: int) -> np.ndarray:
        """The events from one time up to, but not at, another. Windows must be asked for in order of time."""
        parts = []
        while True:
            first, end = np.searchsorted(self._t_us, [first_us, end_us])
            if end > first:
                parts.append(self._block[first:end])
            if end < len(self._block) or (following := next(self._later_blocks, None)) is None:
                return join_events(parts or [self._block[:0]])
            self._block, self._t_us = following, np.ascontiguousarray(following["t"])
