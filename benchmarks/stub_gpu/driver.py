"""The functions of a CUDA driver with one H100 that does nothing, by NVIDIA's Driver API."""

import ctypes
import itertools
from collections import Counter
from ctypes import c_int, c_size_t
from typing import Any

_SUCCESS, _NOT_SUPPORTED = 0, 801
_CONTEXT, _MEMORY_BYTES = 1, 80 * 10**9
_COMPUTE_CAPABILITY = {75: 9, 76: 0}  # by the number of the device's attribute
_ANY_OTHER_ATTRIBUTE = 1024  # room for any block
# Each function is called with five words, of which it reads those that it has.
_Function = ctypes.CFUNCTYPE(c_int, *[c_size_t] * 5)
# These fill their first argument with a fixed number.
_ANSWERS = {"cuDriverGetVersion": 13_000, "cuDeviceGetCount": 1, "cuDeviceGet": 0, "cuCtxGetDevice": 0}
_ANSWERS |= {"cuKernelGetAttribute": 1, "cuFuncGetAttribute": 1}
# These fill it with a new handle.
_HANDLE_MAKERS = ("cuLibraryLoadData", "cuLibraryGetModule", "cuLibraryGetKernel", "cuKernelGetFunction")


def _write(address: int, value: int, kind: Any = c_size_t) -> None:
    if address:
        kind.from_address(address).value = value


class StubDriver:
    """`calls` counts every function by its name. One that has nothing to give back just succeeds."""

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self._handles, self._contexts = itertools.count(_CONTEXT + 1), []

    def count(self, *words: str) -> int:
        """The calls so far of the functions with any of these words in their names."""
        return sum(count for name, count in self.calls.items() if any(word in name for word in words))

    def function_address(self, name: str) -> int:
        """Where C code can call the function of this name."""

        def call(*arguments: int) -> int:
            self.calls[name] += 1
            return self._answer(name, *arguments) or _SUCCESS

        function = _Function(call)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))  # It may be called while Python exits.
        return ctypes.cast(function, ctypes.c_void_p).value

    def _answer(self, name: str, first: int, second: int, _third: int, _fourth: int, fifth: int) -> int | None:
        match name:
            case "cuGetProcAddress_v2":
                _write(second, self.function_address(ctypes.string_at(first).decode()))
                _write(fifth, _SUCCESS, c_int)
            case "cuGetExportTable":  # So torch's CUDA runtime finds no GPU.
                return _NOT_SUPPORTED
            case "cuDeviceGetAttribute":
                _write(first, _COMPUTE_CAPABILITY.get(c_int(second).value, _ANY_OTHER_ATTRIBUTE), c_int)
            case "cuDeviceGetName":
                _write(first, 0, ctypes.c_byte)
            case "cuMemGetInfo":
                _write(second, _MEMORY_BYTES)
            case "cuDevicePrimaryCtxRetain":
                _write(first, _CONTEXT)
            case "cuStreamGetCtx":
                _write(second, _CONTEXT)
            case "cuCtxPushCurrent":
                self._contexts.append(first)
            case "cuCtxPopCurrent":
                _write(first, self._contexts.pop() if self._contexts else 0)
            case "cuCtxSetCurrent":
                self._contexts[-1:] = [first] if first else []
            case "cuCtxGetCurrent":
                _write(first, self._contexts[-1] if self._contexts else 0)
            case _ if name in _ANSWERS:
                _write(first, _ANSWERS[name], c_int)
            case _ if name in _HANDLE_MAKERS:
                _write(first, next(self._handles))
        return None
