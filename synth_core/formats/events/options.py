"""What a user can say about an event file that does not say it itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synth_core.errors import SynthError
from synth_core.formats.events.columns import parse_columns
from synth_core.formats.events.stream import LARGEST_SIDE_PX
from synth_core.formats.events.time_units import check_unit

Size = str | Sequence[float] | np.ndarray


@dataclass(frozen=True)
class ReadOptions:
    """How to read an event file. Each option wins over the file's header, and None leaves it to the file."""

    time_unit: str | None = None  # s, ms, us or ns
    columns: str | None = None  # as "y,x,-,p,t" or "t=stamp,x=u,y=v,p=sign"
    size: Size | None = None  # width and height, or "W,H"
    view: str | int | None = None  # a camera's name or number

    def __post_init__(self) -> None:
        check_unit(self.time_unit)
        if self.columns is not None:
            parse_columns(self.columns)
        self.sensor_size()

    def sensor_size(self) -> tuple[int, int] | None:
        """The width and height that were given."""
        if self.size is None:
            return None
        try:
            sides = re.split(r"[\s,xX]+", self.size.strip()) if isinstance(self.size, str) else self.size
            width, height = map(float, sides)
        except (ValueError, TypeError):
            width = height = 0.0
        if not all(side.is_integer() and 1 <= side <= LARGEST_SIDE_PX for side in (width, height)):
            raise SynthError(f"--size takes the numbers W,H, each from 1 to {LARGEST_SIDE_PX}, and got {self.size!r}.")
        return int(width), int(height)

    def refuse_layout(self, format_name: str) -> None:
        """Raise if a unit or columns were given for a format that fixes both."""
        if self.columns is not None or self.time_unit not in (None, "us"):
            raise SynthError(f"{format_name} fixes its own columns and unit. Leave out --columns and --time-unit")

    def pick_view(self, names: Sequence[str]) -> int:
        """The place of the camera that is meant: by its name, its number or a part of its name. By default, 0."""
        if self.view is None:
            return 0
        wanted = str(self.view).strip("/").lower()
        plain_names = [name.strip("/").lower() for name in names]
        if wanted in plain_names:
            return plain_names.index(wanted)
        if wanted.isdecimal() and int(wanted) < max(len(names), 1):
            return int(wanted)
        matches = [place for place, name in enumerate(plain_names) if wanted in name and not wanted.isdecimal()]
        if len(matches) != 1:
            raise SynthError(f"--view {self.view} does not pick one of its cameras, {list_views(names)}")
        return matches[0]


def list_views(names: Sequence[str]) -> str:
    """The cameras with their numbers, for a message."""
    if len(names) < 2:
        return "of which it has only one"
    return "which are " + ", ".join(name if name == str(n) else f"{n} ({name})" for n, name in enumerate(names))
