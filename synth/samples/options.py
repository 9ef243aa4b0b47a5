"""The choices of one `synth.windows` call, checked once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from synth_core.errors import SynthError
from synth_emulators.blocks import Size

EventFilter = Callable[[np.ndarray, Size], np.ndarray]

_LONGEST_SIDE_PX = 4096


def _require(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise SynthError(f"{name} must be {rule}, and is {value!r}.")


def _is_whole(value: object, least: int, most: float = math.inf) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def _is_between(value: object, least: float, most: float) -> bool:
    return isinstance(value, Real) and least <= float(value) <= most


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


@dataclass(frozen=True)
class Cuts:
    """Where a clip is cut into windows. With nothing given, it is cut at its label frames."""

    duration_us: int | None
    count: int | None
    step_us: int | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            _require(value is None or _is_whole(value, 1), name, value, "a whole number of 1 or more")
        if self.duration_us and self.count:
            raise SynthError("Windows go by time or by event count. Give duration_us or count, and not both.")
        if self.step_us and not (self.duration_us or self.count):
            raise SynthError("step_us says how far apart windows end. Give their duration_us or count as well.")


@dataclass(frozen=True)
class Framing:
    """Which part of the sensor a sample shows, and at what size."""

    size: Size | None
    crop: bool
    margin: float

    def __post_init__(self) -> None:
        if self.size is not None:
            is_size = _is_pair(self.size) and all(_is_whole(side, 1, _LONGEST_SIDE_PX) for side in self.size)
            _require(is_size, "size", self.size, f"(height, width), each from 1 to {_LONGEST_SIDE_PX}")
        _require(self.crop in (True, False), "crop", self.crop, "True or False (its size is `size`)")
        _require(_is_between(self.margin, 0, 10), "margin", self.margin, "a share of the box from 0 to 10")


@dataclass(frozen=True)
class Augmentation:
    """The ranges of the random changes."""

    flip: float
    shift: float
    scale: tuple[float, float]
    drop: float
    seed: int

    def __post_init__(self) -> None:
        is_chance = _is_between(self.flip, 0, 1) and self.flip is not True  # True would mirror every window.
        _require(is_chance, "flip", self.flip, "a chance from 0 to 1, such as 0.5")
        _require(_is_between(self.shift, 0, 1), "shift", self.shift, "a share of the image from 0 to 1")
        _require(_is_between(self.drop, 0, 1), "drop", self.drop, "a share of the events from 0 to 1")
        is_range = _is_pair(self.scale) and all(_is_between(factor, 0.01, 100) for factor in self.scale)
        _require(is_range, "scale", self.scale, "a pair of factors from 0.01 to 100, such as (0.8, 1.25)")


def checked_filters(filters: Sequence[EventFilter]) -> tuple[EventFilter, ...]:
    """The filters, if they are a list of functions."""
    are_functions = isinstance(filters, list | tuple) and all(map(callable, filters))
    _require(are_functions, "filters", filters, "a list of functions, such as [synth.drop_hot_pixels]")
    return tuple(filters)
