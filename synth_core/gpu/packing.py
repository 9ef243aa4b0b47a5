"""Writing a job as 64-bit words, which `job_type.py` reads on the device.

A number is one word. An array is its address and then its shape. A named tuple is its fields in turn, less those that
are None. The job's *layout* says which are which: it has a (name, kind) for each field, where a kind is the name of a
number's type, a (type, dimensions) for an array, or another layout.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from synth_core.gpu.arrays import DeviceArray

WORD_BYTES = 8
_WORD_MASK = (1 << 64) - 1


class PackedJobs:
    """Jobs, one after another. Each address is an offset, until its buffer's own address is added to it."""

    def __init__(self, as_device_array: Callable[[Any], DeviceArray]) -> None:
        self.words: list[int] = []
        self.pointers: list[tuple[int, int]] = []  # for each address: its word, and its buffer
        self._as_device_array = as_device_array

    def add(self, job: Any) -> tuple:
        """Append a job, and give its layout."""
        return tuple((name, self._add_field(value)) for name, value in zip(job._fields, job) if value is not None)

    def _add_field(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return self.add(value)
        if isinstance(value, bool | np.bool_):
            return self._add_number(int(value), "boolean")
        if isinstance(value, int | np.integer):
            return self._add_number(int(value), "int32" if isinstance(value, np.int32) else "int64")
        if isinstance(value, np.float32):
            return self._add_number(int(value.view(np.uint32)), "float32")
        array = self._as_device_array(value)
        self.pointers.append((len(self.words), array.buffer))
        self.words += (array.offset_bytes, *array.shape)
        return array.dtype.str, len(array.shape)

    def _add_number(self, bits: int, type_name: str) -> str:
        self.words.append(bits & _WORD_MASK)
        return type_name
