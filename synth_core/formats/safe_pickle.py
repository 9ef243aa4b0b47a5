"""Reading the arrays in a pickle without running anything that it names.

NumPy trusts the state that a pickle gives it, and can crash on a damaged one. So it gets only checked values.
"""

import io
import math
import pickle
import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
import scipy.sparse

from synth_core.errors import SynthError
from synth_core.formats import npz_files
from synth_core.formats.failures import naming_the_cause
from synth_core.formats.npz_files import FLOAT_BYTES, check_size
from synth_core.formats.placeholders import refuse_placeholder

_PLAIN_DTYPE = re.compile(r"[biufcSUVOMm]\d{1,6}")
_ZLIB_AND_GZIP_MAGIC = (b"x", b"\x1f\x8b")
_ZLIB_OR_GZIP_WINDOW = zlib.MAX_WBITS | 32
_TORCH_DTYPES = {
    "Double": "f8", "Float": "f4", "Half": "f2", "Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1",
    "Bool": "b1",
}  # fmt: skip
_TORCH_PREAMBLE_PICKLES = 3  # Its older format starts with a magic number, a version and a description of the system.
_PICKLE_STARTS = (pickle.PROTO, pickle.MARK, pickle.GLOBAL, pickle.EMPTY_DICT, pickle.EMPTY_LIST)
_MOST_REPEATED_ITEMS = 1_000_000  # beyond one for each byte. Lists that repeat one another can stand for trillions.
_DEEPEST_TUPLE = 32  # Python hashes a tuple by recursion, with no limit.


class _Inert:
    """Stands in for an object of a library, and only keeps its attributes."""

    def __init__(self, *ignored: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Sparse(_Inert):
    layout: ClassVar[str]


class _ChumpySelection(_Inert):
    """What indexing or slicing a chumpy array gives."""


class _Dtype(_Inert):
    """A NumPy dtype of one plain type. Records are left as raw bytes."""

    def __init__(self, code: str, *ignored: Any) -> None:
        if not _PLAIN_DTYPE.fullmatch(code):
            raise pickle.UnpicklingError(f"it has an array of unknown type {code[:20]!r}")
        self.dtype = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: tuple) -> None:
        if state[1] == ">":
            self.dtype = self.dtype.newbyteorder(">")


def _from_buffer(buffer: Any, dtype: _Dtype, shape: tuple[int, ...], order: Any, axes: Any = None) -> np.ndarray:
    if isinstance(buffer, str):  # Python 2 wrote bytes as text.
        buffer = buffer.encode("latin1")
    flat = np.frombuffer(bytearray(memoryview(buffer)), dtype.dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


class _Array(np.ndarray):
    """An array that a pickle makes empty, and then fills."""

    def __setstate__(self, state: Any) -> None:
        shape, dtype, is_fortran, values = state[-4:]
        if dtype.dtype.hasobject and not (isinstance(values, list) and len(values) == math.prod(shape)):
            raise pickle.UnpicklingError("an array has more or fewer items than its shape says")
        if not dtype.dtype.hasobject:
            values = values.encode("latin1") if isinstance(values, str) else values
            if len(values) != math.prod(shape) * dtype.dtype.itemsize:
                raise pickle.UnpicklingError("an array has more or fewer bytes than its shape says")
        if self.size:
            raise pickle.UnpicklingError("an array is filled twice")
        super().__setstate__((1, tuple(shape), dtype.dtype, bool(is_fortran), values))  # type: ignore[arg-type]


class _JoblibArray(_Inert):
    """joblib writes an array's bytes after this object, outside the pickle's own opcodes."""

    def read(self, file: IO[bytes]) -> np.ndarray:
        shape, dtype = self.state["shape"], self.state["dtype"]
        if dtype.dtype.hasobject:
            return _ArraysOnly(file).load()
        if self.state.get("numpy_array_alignment_bytes") is not None:
            file.read(file.read(1)[0])
        return _from_buffer(file.read(math.prod(shape) * dtype.dtype.itemsize), dtype, shape, self.state["order"])


def _tensor(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *ignored: Any) -> Any:
    """A torch tensor, as a view of its storage. NumPy checks that the view stays inside it."""
    check_size(math.prod(shape) * FLOAT_BYTES)
    if storage.dtype.hasobject or min((offset, *strides)) < 0 or max((offset, *strides)) > npz_files.LARGEST_FILE_BYTES:
        raise pickle.UnpicklingError("a tensor lies outside its storage")
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Inert,
    ("numpy", "_reconstruct"): lambda *ignored: _Array(0),
    ("numpy", "_frombuffer"): _from_buffer,
    ("numpy", "scalar"): lambda dtype, data: _from_buffer(data, dtype, (1,), "C")[0] if data else "",
    ("joblib", "NumpyArrayWrapper"): _JoblibArray,
    ("_codecs", "encode"): lambda text, encoding: text.encode("latin1"),
    ("chumpy", "Select"): _ChumpySelection,
    ("collections", "OrderedDict"): lambda items=(): dict(items),
    ("collections", "defaultdict"): lambda *ignored: {},
    ("torch", "_rebuild_tensor_v2"): _tensor,
    ("torch", "_rebuild_parameter"): lambda tensor, *ignored: tensor,
    ("torch", "_load_from_bytes"): lambda data: _load_old_torch(io.BytesIO(data)),
    **{("torch", f"{name}Storage"): code for name, code in _TORCH_DTYPES.items()},
    **{("torch", name): _Inert for name in ("Size", "device")},
    **{("pathlib", name): _Inert for name in ("PosixPath", "WindowsPath")},
    **{(module, "_reconstructor"): lambda kind, *ignored: kind() for module in ("copy_reg", "copyreg")},
    **{(module, "bytes"): lambda: b"" for module in ("__builtin__", "builtins")},
    **{
        (module, name): _Inert
        for module in ("__builtin__", "builtins")
        for name in ("object", "set", "frozenset", "slice", "range", "dict", "list")
    },
    **{
        ("scipy", f"{layout}_{kind}"): type(layout, (_Sparse,), {"layout": layout})
        for layout in ("csc", "csr", "coo")
        for kind in ("matrix", "array")
    },
}


def _refuse_deep_tuple(value: tuple, depth: int = 1) -> None:
    if depth > _DEEPEST_TUPLE:
        raise pickle.UnpicklingError("its tuples are nested too deeply")
    for item in value:
        if isinstance(item, tuple):
            _refuse_deep_tuple(item, depth + 1)


def _followed_by(step: Callable[[Any], None], *opcodes: bytes) -> dict[int, Callable[[Any], None]]:
    """Python's handlers of these opcodes, each with one more step after it."""

    def extended(handler: Callable[[Any], None]) -> Callable[[Any], None]:
        def handle(unpickler: Any) -> None:
            handler(unpickler)
            step(unpickler)

        return handle

    return {opcode[0]: extended(pickle._Unpickler.dispatch[opcode[0]]) for opcode in opcodes}


class _ArraysOnly(pickle._Unpickler):
    """The pure-Python unpickler. Only that one can read between two opcodes, and allocates no more than it reads."""

    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, file: IO[bytes], storage_of: Callable[[np.dtype, str, int], np.ndarray] | None = None) -> None:
        super().__init__(file, encoding="latin1")  # SMPL's files were written by Python 2.
        self._file, self._storage_of = file, storage_of
        self._repeated_count = 0

    def load(self) -> Any:
        """The next object. Raises a SynthError that says where and how the pickle is broken."""
        start = self._file.tell()
        try:
            return super().load()
        except SynthError:
            raise
        except Exception as error:  # A damaged pickle can raise anything.
            raise SynthError(self._fault(start, error)) from None

    def _fault(self, start: int, error: Exception) -> str:
        place = self._file.tell()
        is_at_end = not self._file.read(1)
        self._file.seek(start)
        first_bytes = self._file.read(16)
        if start == 0 and not first_bytes.startswith(_PICKLE_STARTS):
            return f"it is not a pickle: it begins with {first_bytes!r}"
        self._file.seek(-1, io.SEEK_END)
        if is_at_end and (self._file.read(1) != pickle.STOP or isinstance(error, EOFError)):
            return f"it is cut off: it ends at byte {place:,}, inside its pickle"
        detail = f": {error}" if isinstance(error, pickle.UnpicklingError) else ""
        return f"its pickle is damaged before byte {place:,}{detail}"

    def _copy(self, value: Any) -> Any:
        """A copy of nested lists, tuples and dicts, which shares all else."""
        if type(value) not in (list, tuple, dict):
            return value
        self._repeated_count += len(value)
        if self._repeated_count > _MOST_REPEATED_ITEMS + self._file.tell():
            raise SynthError(f"its lists repeat one another past the limit of {_MOST_REPEATED_ITEMS:,} items")
        if isinstance(value, dict):
            return {self._copy(key): self._copy(item) for key, item in value.items()}
        return type(value)([self._copy(item) for item in value])

    def _unshare(self) -> None:
        """Copy what is used again. No list can then hold itself, or stand for more items than have been counted."""
        self.stack[-1] = self._copy(self.stack[-1])

    def _check_tuple(self) -> None:
        _refuse_deep_tuple(self.stack[-1])

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if (package, name) in _ALLOWED:
            return _ALLOWED[package, name]
        if package == "chumpy":
            return _Inert
        raise SynthError(f"it asks to run {module[:80]}.{name[:80]}, and only arrays are read")

    def persistent_load(self, saved_id: Any) -> np.ndarray:
        """torch keeps the numbers of its tensors outside the pickle."""
        if self._storage_of is None:
            raise pickle.UnpicklingError("it refers to data outside itself")
        _, code, key, _, count = saved_id[:5]
        return self._storage_of(_Dtype(code).dtype, key, count)

    def _build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, _Inert | _Array):
            target.__setstate__(state)
        elif not isinstance(target, dict):  # An OrderedDict may have attributes, which are not needed.
            raise pickle.UnpicklingError("it sets the state of what has none")
        if isinstance(target, _JoblibArray):
            self.stack[-1] = target.read(self._file)

    def _bytearray(self) -> None:
        (size,) = struct.unpack("<Q", self.read(8))
        self.stack.append(self.read(size))

    dispatch: ClassVar = (
        pickle._Unpickler.dispatch  # type: ignore[assignment]
        | {pickle.BUILD[0]: _build, pickle.BYTEARRAY8[0]: _bytearray}
        | _followed_by(_unshare, pickle.GET, pickle.BINGET, pickle.LONG_BINGET, pickle.DUP)
        | _followed_by(_check_tuple, pickle.TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)
    )


def _load_old_torch(file: IO[bytes]) -> Any:
    """torch's format before 1.6, in which it still pickles a lone tensor: the storages' bytes follow the pickle."""
    storages: dict[str, np.ndarray] = {}

    def empty_storage(dtype: np.dtype, key: str, count: int) -> np.ndarray:
        if key not in storages:
            check_size(count * dtype.itemsize + sum(storage.nbytes for storage in storages.values()))
            storages[key] = np.frombuffer(bytearray(count * dtype.itemsize), dtype)
        return storages[key]

    first = _ArraysOnly(file).load()
    if not isinstance(first, int):  # It is a plain pickle under torch's suffix.
        return first
    for _ in range(_TORCH_PREAMBLE_PICKLES - 1):
        _ArraysOnly(file).load()
    saved = _ArraysOnly(file, empty_storage).load()
    keys = _ArraysOnly(file).load()
    if not isinstance(keys, list) or not all(isinstance(key, str) and key in storages for key in keys):
        raise SynthError("its list of tensors is damaged")
    for key in keys:
        file.read(8)  # the count again
        data = file.read(storages[key].nbytes)
        if len(data) < storages[key].nbytes:
            raise SynthError("it is cut off inside a tensor")
        storages[key][:] = np.frombuffer(data, storages[key].dtype)
    return saved


def _load_torch(file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        npz_files.check_members(archive.infolist())
        folder = archive.namelist()[0].partition("/")[0]
        storages: dict[str, bytes] = {}

        def stored(dtype: np.dtype, key: str, count: int) -> np.ndarray:
            if key not in storages:
                storages[key] = archive.read(f"{folder}/data/{key}")
            return np.frombuffer(storages[key], dtype)

        return _ArraysOnly(io.BytesIO(archive.read(f"{folder}/data.pkl")), stored).load()


def load_arrays_pickle(file: IO[bytes]) -> Any:
    """Unpickle plain data and arrays. chumpy and SciPy objects become inert ones for `to_array`; others raise."""
    data = file.read()  # A real file would allocate whatever length the pickle claims.
    refuse_placeholder(data)
    return _ArraysOnly(io.BytesIO(data)).load()


def load_joblib_arrays(data: bytes) -> Any:
    """What `pickle.dump` or `joblib.dump` wrote, plainly or with zlib or gzip."""
    if data.startswith(_ZLIB_AND_GZIP_MAGIC):
        try:
            data = zlib.decompressobj(_ZLIB_OR_GZIP_WINDOW).decompress(data, npz_files.LARGEST_FILE_BYTES + 1)
        except zlib.error as error:
            raise SynthError(f"its compressed data is damaged ({error})") from None
        check_size(len(data))
    return load_arrays_pickle(io.BytesIO(data))


def load_torch_arrays(data: bytes) -> Any:
    """What `torch.save` wrote, with arrays in place of tensors."""
    load = _load_torch if data.startswith(b"PK") else _load_old_torch
    with naming_the_cause(Path(), data):
        return load(io.BytesIO(data))


def _dense(sparse: _Sparse) -> np.ndarray:
    state = sparse.state
    shape = state.get("_shape") or state["shape"]
    check_size(math.prod(shape) * FLOAT_BYTES)
    values = np.asarray(state["data"], float)
    if sparse.layout == "coo":  # Making one checks its indices.
        coordinates = state["coords"] if "coords" in state else (state["row"], state["col"])
        return scipy.sparse.coo_array((values, tuple(map(np.asarray, coordinates))), shape=shape).toarray()
    arrays = values, np.asarray(state["indices"]), np.asarray(state["indptr"])
    matrix = getattr(scipy.sparse, f"{sparse.layout}_array")(arrays, shape=shape)
    matrix.check_format(full_check=True)
    if (np.diff(matrix.indptr) < 0).any():  # SciPy checks this only if the last pointer is positive.
        raise SynthError("a sparse matrix in it is damaged")
    return matrix.toarray()


def to_array(value: Any) -> np.ndarray:
    """A dense array from an array, a sparse matrix, or a chumpy array or a slice of one."""
    if isinstance(value, _Sparse):
        return _dense(value)
    if isinstance(value, _ChumpySelection):
        selected = to_array(value.state["a"]).ravel()[to_array(value.state["idxs"])]
        shape = value.state.get("preferred_shape")
        return selected if shape is None else selected.reshape(shape)
    if not isinstance(value, _Inert):
        return np.asarray(value)
    if "x" not in getattr(value, "state", ()):
        raise SynthError("it holds a chumpy expression in place of an array; save that one's `.r` instead")
    return to_array(value.state["x"])
