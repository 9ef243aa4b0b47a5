"""Opening the kinds of file that SMPL sequences are saved in, as plain data. None of their code is run."""

import io
import json
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from synth_core.formats.failures import naming_the_cause
from synth_core.formats.npz_files import read_npy, read_npz
from synth_core.formats.safe_pickle import load_arrays_pickle, load_joblib_arrays, load_torch_arrays
from synth_motions.smpl_layouts import KNOWN_KEYS, POSE_KEYS

SMPL_SUFFIXES = (".npz", ".npy", ".pkl", ".pickle", ".pt", ".pth", ".json")
_NPY_OF_OBJECTS = b"'descr': '|O'"


def may_hold_poses(suffix: str, read_start: Callable[[], bytes]) -> bool:
    """Whether a file that lies among motions is worth reading. Most `.json` and `.npy` files hold something else."""
    if suffix == ".json":
        start = read_start()
        return any(f'"{key}"'.encode() in start for key in POSE_KEYS)
    return suffix != ".npy" or _NPY_OF_OBJECTS in read_start()


def frame_number(path: PurePosixPath) -> int | None:
    """The number of a file such as `000012.json`, as EasyMocap writes one for each frame."""
    return int(path.stem) if re.fullmatch(r"[0-9]{4,9}\.json", path.name) else None


def load_saved(suffix: str, data: bytes) -> Any:
    """The dicts, lists and arrays in one file."""
    with naming_the_cause(Path(f"motion{suffix}"), data):
        return _load(suffix, data)


def _load(suffix: str, data: bytes) -> Any:
    if suffix == ".json":
        return json.loads(data)
    if suffix == ".npy":
        saved = read_npy(io.BytesIO(data), load_arrays_pickle)
        return {"poses": saved} if isinstance(saved, np.ndarray) else saved
    if suffix == ".npz":
        return read_npz(io.BytesIO(data), KNOWN_KEYS, load_arrays_pickle)
    is_zip = data.startswith(b"PK")
    return load_torch_arrays(data) if is_zip or suffix in (".pt", ".pth") else load_joblib_arrays(data)
