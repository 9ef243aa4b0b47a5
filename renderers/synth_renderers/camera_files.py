"""Camera paths in the TUM trajectory format: `time x y z qx qy qz qw` on each line."""

import functools
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation, RotationSpline

from synth_core.errors import SynthError
from synth_core.formats.tables import read_numbers
from synth_renderers.trajectory import rigid_transforms

log = logging.getLogger("synth")

LOWEST_CAMERA_M = 0.1
_FARTHEST_M = 200
_UPRIGHT_COSINE = 0.7
_Y_UP_FROM_Z_UP = Rotation.from_euler("x", -90, degrees=True)


@dataclass(frozen=True)
class RecordedPath:
    """A camera's poses in a Y-up world, from time 0. One pose is a tripod."""

    t_s: np.ndarray
    positions: np.ndarray
    rotations: Rotation

    def poses(self, t_s: np.ndarray, path_s: np.ndarray) -> np.ndarray:
        """T_world_camera (N, 4, 4) at the path's own times. It stays at its last pose."""
        if len(self.t_s) == 1:
            return np.tile(rigid_transforms(self.rotations.as_matrix(), self.positions), (len(path_s), 1, 1))
        path_s = path_s.clip(0, self.t_s[-1])
        positions_at, rotations_at = self._splines
        return rigid_transforms(rotations_at(path_s).as_matrix(), positions_at(path_s))

    @functools.cached_property
    def _splines(self) -> tuple[PchipInterpolator, RotationSpline]:
        # Unlike a cubic spline, PCHIP never overshoots its points, so it cannot dip under the floor between them.
        return PchipInterpolator(self.t_s, self.positions), RotationSpline(self.t_s, self.rotations)


def _find_up_axis(path: Path, positions: np.ndarray, rotations: Rotation) -> str:
    """A camera's top points up, unless it looks down from above."""
    top = rotations.apply([0, -1, 0]).mean(0)
    if top[2] < _UPRIGHT_COSINE or positions[:, 2].min() < LOWEST_CAMERA_M:
        return "y"
    if positions[:, 1].min() < LOWEST_CAMERA_M:
        log.info("Taking %s as Z-up, as only then is its camera upright and above the floor.", path)
        return "z"
    raise SynthError(
        f"{path} is either an upright camera in a Z-up world, or one that looks down in a Y-up world. "
        'Say which with camera.up_axis="z" or "y".'
    )


def read_camera_path(path: Path, needed_s: float, up_axis: str | None) -> RecordedPath:
    """Read a path that lasts `needed_s` or more, or a single pose."""
    rows = read_numbers(path, columns=8, meaning="time x y z qx qy qz qw")
    t_s, positions, quats = rows[:, 0] - rows[0, 0], rows[:, 1:4], rows[:, 4:]
    if (np.diff(t_s) <= 0).any():
        raise SynthError(f"The times in {path} must be in seconds, and increase.")
    if (np.abs(np.linalg.norm(quats, axis=1) - 1) > 0.05).any():
        raise SynthError(f"The last four numbers of each line of {path} must be a unit quaternion, qx qy qz qw.")
    if (rows[:, 1:] == rows[0, 1:]).all():
        t_s, positions, quats = t_s[:1], positions[:1], quats[:1]
    elif t_s[-1] < needed_s - 1e-3:
        raise SynthError(f"{path} lasts {t_s[-1]:g} s, and a clip at this camera.speed needs {needed_s:g} s of it.")
    rotations = Rotation.from_quat(quats)
    if (up_axis or _find_up_axis(path, positions, rotations)) == "z":
        positions, rotations = _Y_UP_FROM_Z_UP.apply(positions), _Y_UP_FROM_Z_UP * rotations
    if positions[:, 1].min() < LOWEST_CAMERA_M or np.abs(positions).max() > _FARTHEST_M:
        raise SynthError(
            f"{path} must stay {LOWEST_CAMERA_M} m above the floor and within {_FARTHEST_M} m of the origin. "
            'y is up, unless camera.up_axis="z".'
        )
    return RecordedPath(t_s, positions, rotations)
