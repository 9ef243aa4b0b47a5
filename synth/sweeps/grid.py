"""A sweep's axes and cells."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from synth.config import Config, make_config
from synth_core.errors import SynthError
from synth_core.overrides import parse_value

Axes = dict[str, list[Any]]
MOST_CELLS = 1000
_NOT_AXES = ("n", "n_test", "workers", "shard", "ray", "device")
# One value of an axis: commas end it, unless they are in brackets or quotes.
_AXIS_VALUE = re.compile(r"""(?:\[[^\]]*\]|"[^"]*"|[^,])+""")
_PRESET_AXES = {"preset", "sensor", "sensor.name"}


@dataclass(frozen=True)
class Cell:
    """One point of the grid: a value for each axis, and the config that they give."""

    number: int
    values: dict[str, Any]
    config: Config

    @property
    def label(self) -> str:
        """Its values, as text for people."""
        return ", ".join(f"{key} = {value}" for key, value in self.values.items())

    @property
    def rendering(self) -> str:
        """All settings that shape the frames. Cells in which it is equal share one rendering."""
        return json.dumps(self.config.model_dump(exclude={"sensor", "mask"}))


def parse_axes(assignments: Sequence[str]) -> Axes:
    """Parse axes from KEY=A,B,C. A value may be a [low, high] range."""
    axes = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not key or not text or key in axes:
            raise SynthError(
                f"--vary takes KEY=A,B,C, once for each key, as in camera.speed=0,1,2, and got {assignment!r}."
            )
        axes[key] = [parse_value(word.strip()) for word in _AXIS_VALUE.findall(text)]
    return axes


def default_axes(has_events: bool) -> Axes:
    """Camera speed against noise, of the sensor or else of the masks."""
    noise: Axes = {"sensor.shot_hz": [0, 1, 10]} if has_events else {"mask.speckle": [0, 0.01, 0.05]}
    return {"camera.speed": [0, 0.5, 1, 2, 4], **noise}


def _check_axes(axes: Axes) -> None:
    for key, values in axes.items():
        if key in _NOT_AXES:
            raise SynthError(f"{key} says how a sweep runs, and cannot be one of its axes.")
        if not values or len({str(value) for value in values}) < len(values):
            raise SynthError(f"The axis {key} needs one or more values, each once, and has {values}.")
    if (count := math.prod(map(len, axes.values()))) > MOST_CELLS:
        raise SynthError(f"The grid has {count:,} cells, and the limit is {MOST_CELLS:,}.")


def _without_static_path(config: Config) -> Config:
    moving = [path for path in config.camera.path if path != "static"]
    if not moving:
        raise SynthError("camera.speed does nothing to a static camera. Set camera.path to one that moves.")
    return make_config(config, {"camera.path": moving})


def make_cells(axes: Axes, layers: Sequence[Mapping[str, Any]]) -> list[Cell]:
    """A cell for each combination of the axes' values, set on top of the config's layers."""
    _check_axes(axes)
    cells = []
    for number, combination in enumerate(itertools.product(*axes.values())):
        values = dict(zip(axes, combination))
        config = make_config(*layers, values)
        if "camera.speed" in axes and "camera.path" not in axes and not config.camera.file:
            config = _without_static_path(config)
        cells.append(Cell(number, values, config))
    _check_presets_apply(axes, cells)
    return cells


def _check_presets_apply(axes: Axes, cells: list[Cell]) -> None:
    """A config that spells out every key, as a dataset's manifest does, leaves a preset nothing but its name."""
    for key in _PRESET_AXES & axes.keys():
        labels_by_settings: dict[str, str] = {}
        for cell in cells:
            settings = json.dumps(cell.config.model_dump(exclude={"preset": True, "sensor": {"name"}}))
            other = labels_by_settings.setdefault(settings, cell.label)
            if other != cell.label:
                raise SynthError(
                    f"The cells {other} and {cell.label} would be the same, as the config sets every key in which "
                    f"they differ. Take those keys out of the config to vary {key}."
                )
