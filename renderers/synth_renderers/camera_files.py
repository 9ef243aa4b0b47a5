"""Camera paths in the TUM trajectory format: `time x y z qx qy qz qw` on each line."""

from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from synth_core.errors import SynthError
from synth_core.formats.tables import read_numbers
from synth_renderers.cameras import RecordedPath

_LOWEST_M = 0.1


def read_camera_path(path: Path, needed_s: float) -> RecordedPath:
    rows = read_numbers(path, columns=8, meaning="time x y z qx qy qz qw")
    t_s, positions, quats = rows[:, 0] - rows[0, 0], rows[:, 1:4], rows[:, 4:]
    if len(rows) < 2 or (np.diff(t_s) <= 0).any():
        raise SynthError(f"{path} needs two or more lines, with times in seconds that increase.")
    if (np.abs(np.linalg.norm(quats, axis=1) - 1) > 0.05).any():
        raise SynthError(f"The last four numbers of each line of {path} must be a unit quaternion, qx qy qz qw.")
    if t_s[-1] < needed_s - 1e-3:
        raise SynthError(f"{path} lasts {t_s[-1]:g} s, and a clip at this camera.speed needs {needed_s:g} s of it.")
    if positions[:, 1].min() < _LOWEST_M or np.abs(positions).max() > 200:
        raise SynthError(f"{path} must stay {_LOWEST_M} m above the floor (y is up) and within 200 m of the origin.")
    return RecordedPath(RotationSpline(t_s, Rotation.from_quat(quats)), CubicSpline(t_s, positions))
