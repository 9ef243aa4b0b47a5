"""Reading the arrays in a pickle without running anything that it names."""

import pickle
from typing import IO, Any

import numpy as np
import scipy.sparse


class _Inert:
    """Stands in for a chumpy or SciPy object, and only keeps its attributes."""

    def __init__(self, *ignored: Any) -> None:
        pass

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


_SPARSE = {
    f"{layout}_{kind}": type(f"{layout}_{kind}", (_Inert,), {"layout": layout})
    for layout in ("csc", "csr")
    for kind in ("matrix", "array")
}


def _from_buffer(buffer: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any, *axes: Any) -> np.ndarray:
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): _Inert,
    ("numpy", "_reconstruct"): lambda *ignored: np.empty(0),
    ("numpy", "_frombuffer"): _from_buffer,
    ("numpy", "scalar"): _Inert,
    ("_codecs", "encode"): lambda text, encoding: text.encode("latin1"),
    **{(module, "_reconstructor"): lambda kind, *ignored: kind() for module in ("copy_reg", "copyreg")},
    **{(module, name): _Inert for module in ("__builtin__", "builtins") for name in ("object", "set")},
    **{("scipy", name): kind for name, kind in _SPARSE.items()},
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package == "chumpy":
            return _Inert
        if (package, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only arrays are read")
        return _ALLOWED[package, name]


def load_arrays_pickle(file: IO[bytes]) -> Any:
    return _ArraysOnly(file, encoding="latin1").load()  # SMPL's files were written by Python 2.


def to_array(value: Any) -> np.ndarray:
    """A dense array from an array, a chumpy object or a sparse matrix."""
    if not isinstance(value, _Inert):
        return np.asarray(value)
    state, layout = value.state, getattr(value, "layout", None)
    if layout is None:
        return to_array(state["x"])
    arrays = state["data"], state["indices"], state["indptr"]
    matrix = getattr(scipy.sparse, f"{layout}_array")(arrays, shape=state.get("_shape") or state["shape"])
    matrix.check_format(full_check=True)
    return matrix.toarray()
