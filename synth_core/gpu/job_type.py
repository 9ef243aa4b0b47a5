"""Numba's type for a job that lies in the device's memory, as `packing.py` wrote it.

A rule uses it as it would the named tuple. Its value is just the job's address, and a field is loaded where it is
used. So one launch can serve the jobs of many clips, whose arrays differ in shape.
"""

import ast
import hashlib
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

from synth_core.gpu.packing import WORD_BYTES
from synth_core.lanes.values import I32, I64


class JobType(types.Type):
    """The type of the jobs with one layout. `fields` has each one's first word and its type."""

    def __init__(self, layout: tuple) -> None:
        self.fields: dict[str, tuple[int, Any]] = {}
        self.words = 0
        for name, kind in layout:
            field_type, words = _field_type(kind)
            self.fields[name] = self.words, field_type
            self.words += words
        super().__init__(f"job_{hashlib.sha256(repr(layout).encode()).hexdigest()[:12]}")


def _field_type(kind: Any) -> tuple[Any, int]:
    """A field's type, and how many words it takes."""
    if isinstance(kind, str):
        return getattr(types, kind), 1
    if isinstance(kind[0], str):
        dtype, dimensions = kind
        return types.Array(from_dtype(np.dtype(dtype)), dimensions, "C"), 1 + dimensions
    inner = JobType(kind)
    return inner, inner.words


@register_model(JobType)
class _JobModel(models.PrimitiveModel):
    def __init__(self, manager: Any, job_type: JobType) -> None:
        super().__init__(manager, job_type, I64)


@infer_getattr
class _JobFields(AttributeTemplate):
    key = JobType

    def generic_resolve(self, job_type: JobType, name: str) -> Any:
        return job_type.fields[name][1] if name in job_type.fields else None


def _pointer(builder: Any, address: Any, pointee: Any) -> Any:
    """A generic pointer. One that is cast from global memory sends NVVM 13.0's optimiser into an endless loop."""
    return builder.inttoptr(address, pointee.as_pointer())


def _load_word(builder: Any, address: Any, word: Any, as_type: Any) -> Any:
    """A word, or its low bytes. No kernel writes to a job, so the compiler may keep or repeat the load as it likes."""
    value = builder.load(_pointer(builder, builder.add(address, builder.mul(word, I64(WORD_BYTES))), as_type))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _load_array(context: Any, builder: Any, array_type: Any, address: Any, first: int) -> Any:
    item_type = context.get_data_type(array_type.dtype)
    item_bytes = I64(context.get_abi_sizeof(item_type))
    sides = [_load_word(builder, address, I64(first + 1 + axis), I32) for axis in range(array_type.ndim)]
    shape = [builder.zext(side, I64) for side in sides]
    strides: list[Any] = []
    items = I64(1)
    for side in reversed(shape):
        strides.insert(0, builder.mul(items, item_bytes))
        items = builder.mul(items, side)
    array = context.make_array(array_type)(context, builder)
    array.data = _pointer(builder, _load_word(builder, address, I64(first), I64), item_type)
    array.nitems, array.itemsize = items, item_bytes
    array.shape, array.strides = cgutils.pack_array(builder, shape), cgutils.pack_array(builder, strides)
    return array._getvalue()


@lower_getattr_generic(JobType)
def _load_field(context: Any, builder: Any, job_type: JobType, address: Any, name: str) -> Any:
    first, field_type = job_type.fields[name]
    if isinstance(field_type, JobType):
        return builder.add(address, I64(first * WORD_BYTES))
    if isinstance(field_type, types.Array):
        return _load_array(context, builder, field_type, address, first)
    if field_type == types.boolean:
        return builder.icmp_unsigned("!=", _load_word(builder, address, I64(first), I32), I32(0))
    return _load_word(builder, address, I64(first), context.get_value_type(field_type))


@intrinsic
def word_at(typing: Any, address_type: Any, word_type: Any) -> Any:
    """The int64 that lies so many words after an address."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load_word(builder, args[0], args[1], I64)

    return types.int64(types.int64, types.int64), lower


def job_reader(layout: str) -> tuple[JobType, Any]:
    """For the `repr` of a layout: its type, and a function for rules that gives the job at an address."""
    job_type = JobType(ast.literal_eval(layout))

    @intrinsic
    def job_at(typing: Any, address_type: Any) -> Any:
        return job_type(types.int64), lambda context, builder, signature, args: args[0]

    return job_type, job_at
