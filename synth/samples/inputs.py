"""A window's events as a network's input."""

import bisect
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from synth.samples.targets import in_image
from synth.samples.warps import Warp
from synth_core.backend import to_numpy
from synth_core.errors import SynthError
from synth_emulators.blocks import Size
from synth_emulators.eros import ErosSurface, eros_surfaces
from synth_emulators.representations import binary_bins, count_frames, time_surfaces, voxel_grids

Representation = functools.partial | None  # None leaves the events as a list of points.

_BY_NAME: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (count_frames, voxel_grids, binary_bins, time_surfaces, eros_surfaces)
}
_FADED_AFTER_TAUS = 17  # exp(-17) is under float32's precision at 1.


def find_representation(choice: str | Callable[..., Any]) -> Representation:
    """The function that a user's choice stands for, with its options."""
    if choice == "events":
        return None
    function = _BY_NAME.get(choice) if isinstance(choice, str) else choice
    if not callable(function):
        raise SynthError(
            f"representation must be a function or one of {', '.join(_BY_NAME)}, events. It is {choice!r}."
        )
    representation = functools.partial(function)  # Of a partial, this takes the function and the options.
    if representation.func is eros_surfaces and representation.keywords.get("newest_first"):
        raise SynthError("With newest_first, an EROS image shows its window's start, and the labels are of its end.")
    return representation


class ClipInputs:
    """Makes the inputs of one clip's windows, from those of its events that are `kept`."""

    def __init__(self, events: np.ndarray, kept: np.ndarray, size: Size, representation: Representation) -> None:
        self._events, self._kept = events, kept
        self._size, self._representation = size, representation
        self._eros: ErosSurface | None = None
        self._eros_stop, self._eros_us = 0, 0  # how far it has come: an event's index, and a time

    def of_window(self, span_us: np.ndarray, first: int, stop: int, warp: Warp) -> np.ndarray:
        """The float32 input for the events from index `first` to before `stop`."""
        if self._representation is None:
            return self._points(self._between(first, stop), span_us[0], warp)
        # Images are made on the sensor's grid and then resampled. Moving the events would leave holes when enlarging.
        return warp.image(self._image(self._representation, span_us, first, stop))

    def _between(self, first: int, stop: int) -> np.ndarray:
        return self._events[first:stop].compress(self._kept[first:stop])

    def _index_at(self, time_us: float) -> int:
        """The first event at or after a time. `np.searchsorted` would copy the whole column."""
        return bisect.bisect_left(self._events["t"], time_us)

    @staticmethod
    def _points(events: np.ndarray, start_us: int, warp: Warp) -> np.ndarray:
        pixels = warp.points(np.stack([events["x"], events["y"]], axis=1))
        seconds = (events["t"] - start_us) / 1e6
        points = np.column_stack([pixels, seconds, np.where(events["p"], 1, -1)]).astype(np.float32)
        return points[in_image(pixels, warp.size)]

    def _image(self, represent: functools.partial, span_us: np.ndarray, first: int, stop: int) -> np.ndarray:
        end_us = int(span_us[1])
        if represent.func is eros_surfaces:
            return self._eros_image(represent.keywords, end_us) / np.float32(255)
        if represent.func is time_surfaces:
            tau_us = inspect.signature(represent).parameters["tau_us"].default
            oldest = self._index_at(end_us - _FADED_AFTER_TAUS * tau_us)
            return represent(self._between(oldest, stop), [end_us], self._size)[0]

        image = to_numpy(represent(self._between(first, stop), span_us.copy(), self._size))
        if image.shape[-2:] != self._size or math.prod(image.shape[:-3]) != 1:
            raise SynthError(
                f"A representation must give an image (channels, {self._size[0]}, {self._size[1]}), and gave the "
                f'shape {image.shape}. For input of another kind, start from representation="events".'
            )
        return image.reshape(-1, *self._size)

    def _eros_image(self, options: dict[str, Any], end_us: int) -> np.ndarray:
        """The surface holds all events since the clip began, so it is carried on while windows come in order."""
        if self._eros is None or end_us <= self._eros_us:
            self._eros, self._eros_stop = ErosSurface(self._size, **options), 0
        stop = self._index_at(end_us)
        image = self._eros(self._between(self._eros_stop, stop), [end_us])
        self._eros_stop, self._eros_us = stop, end_us
        return image
