"""Reading and writing body model files."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from synth_core.errors import SynthError
from synth_core.formats.npz_files import check_size, read_npz
from synth_core.formats.safe_pickle import load_arrays_pickle, to_array
from synth_core.joints import PARENTS
from synth_core.portable_pickle import portable_pickle
from synth_motions.body import POSE_FEATURES, SHAPE_COMPONENTS, BodyModel

FIRST_OPEN_BODY = "synth-open-body-1"
DEFAULT_OPEN_BODY = "synth-open-body-2"
_ASSETS = Path(__file__).parent / "assets"
# Datasets, scenes and checkpoints name their body by its hash, so none of these files may ever change or go.
OPEN_BODY_FILES = {DEFAULT_OPEN_BODY: _ASSETS / "open_body_2.npz", FIRST_OPEN_BODY: _ASSETS / "open_body.npz"}
_REQUIRED = ("v_template", "shapedirs", "J_regressor", "weights", "f", "kintree_table")


def _checked_model(name: str, saved: dict[str, Any]) -> BodyModel:
    """A model from a file's arrays, once their shapes and values are known to be sound."""
    if missing := [key for key in _REQUIRED if key not in saved]:
        raise SynthError(f"it has no {', '.join(missing)}")
    arrays = {key: to_array(saved[key]).astype(np.float32) for key in (*_REQUIRED, "posedirs") if key in saved}
    if arrays["kintree_table"][0, 1:].tolist() != PARENTS[1:].tolist():
        joints = arrays["kintree_table"].shape[1]
        raise SynthError(f"its {joints} joints are not SMPL's 24 (SMPL-H and SMPL-X models are not supported)")
    arrays["shapedirs"] = np.ascontiguousarray(arrays["shapedirs"][..., :SHAPE_COMPONENTS])
    vertices = len(arrays["v_template"])
    shapes = {
        "v_template": (vertices, 3),
        "shapedirs": (vertices, 3, SHAPE_COMPONENTS),
        "posedirs": (vertices, 3, POSE_FEATURES),
        "J_regressor": (len(PARENTS), vertices),
        "weights": (vertices, len(PARENTS)),
        "f": (len(arrays["f"]), 3),
    }
    for key, shape in shapes.items():
        if key in arrays and (arrays[key].shape != shape or not np.isfinite(arrays[key]).all()):
            raise SynthError(f"its {key} must be finite and of shape {shape}, and is {arrays[key].shape}")
    if not 0 <= arrays["f"].min() <= arrays["f"].max() < vertices:
        raise SynthError("its faces name vertices that it does not have")
    has_pose_shapes = "posedirs" in arrays and arrays["posedirs"].any()
    return BodyModel(
        name=name,
        template=np.ascontiguousarray(arrays["v_template"]),
        shape_directions=arrays["shapedirs"],
        pose_directions=np.ascontiguousarray(arrays["posedirs"]) if has_pose_shapes else None,
        joint_regressor=np.ascontiguousarray(arrays["J_regressor"]),
        weights=np.ascontiguousarray(arrays["weights"]),
        faces=np.ascontiguousarray(arrays["f"], np.int32),
    )


@functools.lru_cache(maxsize=len(OPEN_BODY_FILES) + 2)
def _load(path: Path, modified_ns: int) -> BodyModel:
    """Read a model file. `modified_ns` is there so that a changed file misses the cache."""
    try:
        if path.suffix.lower() == ".npz":
            # Converted SMPL files often keep the sparse regressor as a pickled object, which `np.load` would run.
            saved = read_npz(path, (*_REQUIRED, "posedirs"), unpickle=load_arrays_pickle)
        else:
            check_size(path.stat().st_size)
            with path.open("rb") as file:
                saved = load_arrays_pickle(file)
        bundled_names = {file: name for name, file in OPEN_BODY_FILES.items()}
        return _checked_model(bundled_names.get(path, path.name), saved)
    except Exception as error:  # A damaged pickle can raise anything.
        raise SynthError(f"{path} is not a usable SMPL model: {error}. Give a whole SMPL .pkl or .npz file.") from None


def body_file(source: str | Path) -> Path:
    """The file of an open body's name, or else of a path."""
    return OPEN_BODY_FILES.get(str(source)) or Path(source).expanduser().absolute()


def load_body_model(source: str | Path | None = None) -> BodyModel:
    """Load an SMPL .pkl or .npz by its path, or an open body by its name. With neither, it is the default open body."""
    file = body_file(DEFAULT_OPEN_BODY if source is None else source)
    if not file.is_file():
        raise SynthError(
            f"The body model {file} is not a file. Give an SMPL .pkl or .npz, "
            f"or the name of an open body ({', '.join(OPEN_BODY_FILES)}), or leave the option out."
        )
    return _load(file, file.stat().st_mtime_ns)


def open_body_name(digest: str | None) -> str | None:
    """The name of the open body that has this hash, if one has."""
    return next((name for name in OPEN_BODY_FILES if load_body_model(name).digest == digest), None)


def write_smpl_pickle(model: BodyModel, path: Path) -> None:
    """Write a file that `smplx.SMPL` loads."""
    no_pose_shapes = np.zeros((len(model.template), 3, POSE_FEATURES), np.float32)
    arrays = {
        "v_template": model.template,
        "shapedirs": model.shape_directions,
        "posedirs": no_pose_shapes if model.pose_directions is None else model.pose_directions,
        "J_regressor": scipy.sparse.csc_matrix(model.joint_regressor),  # Some loaders need it sparse, as SMPL's is.
        "weights": model.weights,
        "f": model.faces.astype(np.uint32),
        "kintree_table": np.stack([PARENTS, np.arange(len(PARENTS))]),
    }
    path.write_bytes(portable_pickle(arrays))
