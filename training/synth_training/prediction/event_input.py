"""A user's recording of events, an interval at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.events import join_events
from synth_core.formats.clip_files import read_clip
from synth_core.formats.events import ReadOptions, open_stream, sensor_size
from synth_core.formats.recorded_frames import is_clip
from synth_training.events.intervals import Interval, intervals
from synth_training.prediction.request import ROUNDING_US, Lenses, Request

_LARGEST_SIDE_PX = 8192
_LEVELS_PER_EVENT, _LIGHTEST_LEVEL = 70, 210


class EventInput:
    """A recording, or a clip's events. A clip starts at 0, and any other recording with its first event."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._options = ReadOptions(request.time_unit, request.columns, request.size, request.view)
        self.width, self.height = sensor_size(request.source, self._options)
        if max(self.width, self.height) > _LARGEST_SIDE_PX:
            raise SynthError(
                f"A sensor has 1 to {_LARGEST_SIDE_PX} pixels a side, and this one has {self.width}x{self.height}."
            )
        self.label_times_us = read_clip(request.source, ["t_us"]).t_us if is_clip(request.source) else None
        stream = open_stream(request.source, self._options, quiet=True)
        self.camera = stream.origin.view  # its name, in a file that has several
        if self.label_times_us is not None:
            self.start_us = 0
        else:
            first_block = next(filter(len, stream.blocks), None)
            self.start_us = 0 if first_block is None else int(first_block["t"].min())

    def between(self, edges_us: Iterable[int]) -> Iterator[Interval]:
        """The intervals between these times, up to `--to`."""
        latest_us = self._request.to_us + ROUNDING_US
        wanted_us = itertools.takewhile(lambda t_us: t_us - self.start_us <= latest_us, edges_us)
        last_us = None if self.label_times_us is None else int(self.label_times_us[-1])
        return intervals(open_stream(self._request.source, self._options).blocks, wanted_us, last_us)

    def steps(self, step_us: int) -> Iterator[Interval]:
        """Intervals of a model's own length, from `--from` to `--to`."""
        return self.between(itertools.count(self.start_us + self._request.from_us, step_us))

    def at_rate(self, fps: float, lead_s: float) -> Iterator[Interval]:
        """Intervals of 1 / `fps`, counted from the recording's start, from `lead_s` before `--from` to `--to`."""
        first_number = max(0, math.floor((self._request.from_us / 1e6 - lead_s) * fps))
        return self.between(self.start_us + round(1e6 * number / fps) for number in itertools.count(first_number))

    def at_label_times(self) -> Iterator[Interval]:
        """For a clip: an interval that ends at each label time, up to `--to`. The first has no events."""
        assert self.label_times_us is not None
        return self.between([-1, *self.label_times_us.tolist()])

    def as_clip(self, steps: list[Interval], lenses: Lenses) -> Clip:
        """Intervals that follow one another, as a clip with no labels."""
        t_us = np.array([steps[0].first_us, *(step.end_us for step in steps)])
        events = join_events([step.events for step in steps])
        return replace(lenses.clip(self.width, self.height, t_us), events=events)

    def picture(self, step: Interval) -> np.ndarray:
        """(H, W) uint8: the more events at a pixel, the lighter."""
        pixels = step.events["y"].astype(np.intp) * self.width + step.events["x"]
        counts = np.bincount(pixels, minlength=self.height * self.width).reshape(self.height, self.width)
        return (_LEVELS_PER_EVENT * counts).clip(max=_LIGHTEST_LEVEL).astype(np.uint8)
