"""Reading the arrays in a pickle without running anything that it names."""

import io
import math
import pickle
import zlib
from typing import IO, Any, ClassVar

import numpy as np
import scipy.sparse

from synth_core.formats.npz_files import FLOAT_BYTES, check_size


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


class _JoblibArray(_Inert):
    """joblib writes an array's bytes after this object, outside the pickle's own opcodes."""

    def read(self, file: IO[bytes]) -> np.ndarray:
        shape, dtype = self.state["shape"], self.state["dtype"]
        if self.state.get("numpy_array_alignment_bytes") is not None:
            file.read(file.read(1)[0])
        return _from_buffer(file.read(math.prod(shape) * dtype.itemsize), dtype, shape, self.state["order"])


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): _Inert,
    ("numpy", "_reconstruct"): lambda *ignored: np.empty(0),
    ("numpy", "_frombuffer"): _from_buffer,
    ("numpy", "scalar"): lambda dtype, data: np.frombuffer(
        data.encode("latin1") if isinstance(data, str) else data, dtype
    )[0],
    ("joblib", "NumpyArrayWrapper"): _JoblibArray,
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
    """Unpickle plain data and arrays. chumpy and SciPy objects become inert ones for `to_array`; others raise."""
    return _ArraysOnly(file, encoding="latin1").load()  # SMPL's files were written by Python 2.


class _JoblibArraysOnly(pickle._Unpickler):
    """The pure-Python unpickler, as only that one lets us read between two opcodes."""

    find_class = _ArraysOnly.find_class  # type: ignore[assignment]
    file: IO[bytes]
    stack: list[Any]

    def _build(self) -> None:
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]
        if isinstance(self.stack[-1], _JoblibArray):
            self.stack[-1] = self.stack[-1].read(self.file)

    dispatch: ClassVar = pickle._Unpickler.dispatch | {pickle.BUILD[0]: _build}  # type: ignore[assignment]


def load_joblib_arrays(data: bytes) -> Any:
    """What `joblib.dump` wrote, plainly or with zlib."""
    file = io.BytesIO(zlib.decompressobj().decompress(data, 1 << 28) if data.startswith(b"x") else data)
    unpickler = _JoblibArraysOnly(file, encoding="latin1")
    unpickler.file = file
    return unpickler.load()


def to_array(value: Any) -> np.ndarray:
    """A dense array from an array, a chumpy object or a sparse matrix."""
    if not isinstance(value, _Inert):
        return np.asarray(value)
    state, layout = value.state, getattr(value, "layout", None)
    if layout is None:
        return to_array(state["x"])
    arrays = state["data"], state["indices"], state["indptr"]
    matrix = getattr(scipy.sparse, f"{layout}_array")(arrays, shape=state.get("_shape") or state["shape"])
    check_size(math.prod(matrix.shape) * FLOAT_BYTES)
    matrix.check_format(full_check=True)
    return matrix.toarray()
