"""`synth predict`: what the user asks for, and the parts of it that every model reads alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.errors import SynthError
from synth_core.files import refuse_to_replace
from synth_core.formats.clip_files import read_clip
from synth_core.formats.recorded_frames import is_clip
from synth_core.projection import Lens, centred_intrinsics
from synth_training.model import Model

Numbers = str | Sequence[float] | np.ndarray | None  # as typed after an option, or as given in Python

OVERLAY_FILE = "overlay.mp4"


def parse_numbers(option: str, given: Numbers, form: str, counts: tuple[int, ...]) -> np.ndarray:
    """The finite numbers of an option, of which there must be one of `counts`."""
    try:
        numbers = np.array(given.replace(",", " ").split() if isinstance(given, str) else given, float).ravel()
    except (ValueError, TypeError):
        numbers = np.empty(0)
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise SynthError(f"{option} takes the numbers {form}, and got {given!r}.")
    return numbers


@dataclass(frozen=True)
class Request:
    """A recording, and what the user has said about it."""

    source: Path
    out: Path
    camera: Numbers = None
    fov_deg: float | None = None
    distortion: Numbers = None
    start: Path | Model | None = None
    crop: Numbers = None
    size: Numbers = None
    overwrite: bool = False

    def lens(self, width: int, height: int, assumed_fov_deg: float | None = None) -> Lens:
        """The camera's lens: as given, or else from the source if that is a clip."""
        distortion = np.zeros(4)
        if self.distortion is not None:
            distortion = parse_numbers("--distortion", self.distortion, "K1,K2,P1,P2 and perhaps K3", (4, 5))
        if self.camera is not None:
            fx, fy, cx, cy = parse_numbers("--camera", self.camera, "FX,FY,CX,CY", (4,))
            if min(fx, fy) < 1 or not (0 <= cx <= width and 0 <= cy <= height):
                raise SynthError(
                    f"--camera is in pixels, with CX,CY inside the image of {width}x{height}, and got {self.camera}."
                )
            return Lens(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), distortion)
        if fov_deg := self.fov_deg or assumed_fov_deg:
            if not 1 <= fov_deg <= 170:
                raise SynthError(f"--fov is in degrees, from 1 to 170, and got {fov_deg}.")
            return Lens(centred_intrinsics(width, height, fov_deg), distortion)
        if is_clip(self.source):
            return read_clip(self.source, ["K", "distortion"]).lens(0)
        raise SynthError(
            "The camera's intrinsics are needed. Give --camera FX,FY,CX,CY in pixels, or --fov in degrees."
        )

    def output_paths(self, values_name: str) -> tuple[Path, Path]:
        """Where the values and the overlay go. Raises if either may not be written."""
        values, overlay = self.out / values_name, self.out / OVERLAY_FILE
        refuse_to_replace_foreign([overlay])
        for path in (values, overlay):
            refuse_to_replace(path, self.overwrite)
        return values, overlay


def predict(model: Model, request: Request) -> Path:
    """Run a model on a user's recording, and return the file of values."""
    if model.recipe.predict is None:
        raise SynthError(
            f"`predict` takes a run of `silhouette` or `eventhpe`, and this is one of `{model.recipe.name}`. "
            "In Python, any model can be called on raw inputs."
        )
    return model.recipe.predict(model.eval(), request)
