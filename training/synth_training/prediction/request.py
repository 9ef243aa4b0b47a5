"""What the user asks `synth predict` for."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.formats.clip_files import read_clip
from synth_core.formats.recorded_frames import is_clip
from synth_core.projection import Lens, centred_intrinsics
from synth_motions.landmarks import SKELETONS
from synth_training.events.inputs import CAMERA_FIELDS, Crop
from synth_training.model import Model

log = logging.getLogger("synth")

Numbers = str | Sequence[float] | np.ndarray | None  # as typed after an option, or as given in Python

EVENT_FILE_OPTIONS = ("size", "time_unit", "columns", "view")
USUAL_FOV_DEG = 55.0
ROUNDING_US = 100  # Steps such as 1/15 s are rounded to microseconds, so times that are nearer count as the same.
_LOWEST_FPS, _HIGHEST_FPS = 0.1, 1000
_LATEST_S = 1e9


def parse_numbers(option: str, given: Numbers, form: str, counts: tuple[int, ...]) -> np.ndarray:
    """The finite numbers of an option, of which there must be one of `counts`."""
    try:
        numbers = np.array(given.replace(",", " ").split() if isinstance(given, str) else given, float).ravel()
    except (ValueError, TypeError):
        numbers = np.empty(0)
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise SynthError(f"{option} takes the numbers {form}, and got {given!r}.")
    return numbers


class Lenses(NamedTuple):
    """A camera's lens over time. Only a clip whose camera zooms has more than one."""

    each: list[Lens]
    t_us: Sequence[int] = (0,)

    def at(self, t_us: int) -> Lens:
        """The lens that is nearest in time."""
        return self.each[np.abs(np.subtract(self.t_us, t_us)).argmin()]

    def clip(self, width: int, height: int, t_us: np.ndarray) -> Clip:
        """A clip of this camera at these times, with nothing in it."""
        lenses = [self.at(time_us) for time_us in t_us]
        return Clip(
            width=width,
            height=height,
            t_us=t_us,
            K=np.stack([lens.K for lens in lenses]),
            distortion=np.stack([lens.distortion for lens in lenses]),
            lens_model="equidistant" if lenses[0].fisheye else "radtan",
        )


def _lenses_of_clip(path: Path) -> Lenses:
    clip = read_clip(path, CAMERA_FIELDS)
    if (clip.K[0] == clip.K).all():
        return Lenses([clip.lens(0)])
    return Lenses([clip.lens(frame) for frame in range(len(clip.t_us))], clip.t_us)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A recording, and what the user has said about it."""

    source: Path
    out: Path
    skeleton: str = "smpl"
    fps: float | None = None
    from_s: float | None = None
    to_s: float | None = None
    camera: Numbers = None
    fov_deg: float | None = None
    distortion: Numbers = None
    start: Path | Model | None = None
    crop: Numbers = None
    size: Numbers = None
    time_unit: str | None = None
    columns: str | None = None
    view: str | int | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not self.source.exists():
            raise SynthError(f"{self.source} does not exist.")
        if self.out.exists() and not self.out.is_dir():
            raise SynthError(f"--out is a folder, and {self.out} is a file.")
        if self.skeleton not in SKELETONS:
            raise SynthError(f"There is no skeleton {self.skeleton!r}. Choose from {', '.join(SKELETONS)}.")
        if self.fps is not None and not _LOWEST_FPS <= self.fps <= _HIGHEST_FPS:
            raise SynthError(f"--fps must be from {_LOWEST_FPS} to {_HIGHEST_FPS}, and got {self.fps}.")
        for option, time_s in (("--from", self.from_s), ("--to", self.to_s)):
            if time_s is not None and not 0 <= time_s < _LATEST_S:
                raise SynthError(f"{option} is in seconds from the recording's start, and got {time_s}.")
        if self.to_us <= self.from_us:
            raise SynthError(f"--to must be later than --from, and they are {self.to_s} and {self.from_s or 0}.")

    @property
    def from_us(self) -> int:
        """The earliest row's time, from the recording's start."""
        return round(1e6 * (self.from_s or 0))

    @property
    def to_us(self) -> float:
        """The latest row's time, from the recording's start. It may be infinite."""
        return math.inf if self.to_s is None else round(1e6 * self.to_s)

    def refuse(self, *options: str, reader: str) -> None:
        """Raise if any of these options was given, since `reader` has no use for it."""
        for option in options:
            if getattr(self, option) is not None:
                raise SynthError(f"--{option.replace('_', '-')} does not go with {reader}. Leave it out.")

    def crop_within(self, width: int, height: int) -> Crop:
        """The part of the sensor to look at."""
        crop = (0, 0, width, height) if self.crop is None else self.crop
        left, top, across, down = parse_numbers("--crop", crop, "X,Y,W,H", (4,)).astype(int).tolist()
        if min(left, top, across - 1, down - 1) < 0 or left + across > width or top + down > height:
            raise SynthError(f"--crop must lie within the sensor of {width}x{height}, and got {self.crop}.")
        return left, top, across, down

    def lenses(self, width: int, height: int, assumed_fov_deg: float | None = None) -> Lenses:
        """The camera's lens: as given, or else from the source if that is a clip, or else as assumed."""
        distortion = np.zeros(4)
        if self.distortion is not None:
            distortion = parse_numbers("--distortion", self.distortion, "K1,K2,P1,P2 and perhaps K3", (4, 5))
        if self.camera is not None:
            fx, fy, cx, cy = parse_numbers("--camera", self.camera, "FX,FY,CX,CY", (4,))
            if min(fx, fy) < 1 or not (0 <= cx <= width and 0 <= cy <= height):
                raise SynthError(
                    f"--camera is in pixels, with CX,CY inside the image of {width}x{height}, and got {self.camera}."
                )
            return Lenses([Lens(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), distortion)])
        if self.fov_deg is not None:
            if not 1 <= self.fov_deg <= 170:
                raise SynthError(f"--fov is in degrees, from 1 to 170, and got {self.fov_deg}.")
            return Lenses([Lens(centred_intrinsics(width, height, self.fov_deg), distortion)])
        if is_clip(self.source):
            return _lenses_of_clip(self.source)
        if assumed_fov_deg is None:
            raise SynthError(
                "The camera's intrinsics are needed. Give --camera FX,FY,CX,CY in pixels, or --fov in degrees."
            )
        log.warning(
            "Assuming a field of view of %g degrees. Distances in 3D depend on it: give --fov or --camera.",
            assumed_fov_deg,
        )
        return Lenses([Lens(centred_intrinsics(width, height, assumed_fov_deg), distortion)])
