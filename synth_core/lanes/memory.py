"""Reading and writing arrays at indices that may have lanes. Only the checked mode tests them against the bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from synth_core.lanes.values import (
    FLOAT,
    I32,
    I64,
    INT,
    IR_TYPES,
    LANES,
    Consecutive,
    Lanes,
    convert,
    has_lanes,
    pack,
    raise_if,
    require,
    shaped_like,
    shuffle,
)

_QUAD = 4
_ALIGNMENT_BYTES = 4  # A vector may start at any element.


def _axis_types(index_type: Any) -> list[Any]:
    return list(index_type) if isinstance(index_type, types.BaseTuple) else [index_type]


def _item_type(operation: str, array_type: Any, index_type: Any) -> Any:
    """The type of `array[index]`. Refuses an access that we cannot compile."""
    axis_types = _axis_types(index_type)
    if not isinstance(array_type, types.Array) or array_type.ndim != len(axis_types):
        raise TypingError(f"`{operation}` needs an array and an index for each axis: got {array_type}, {index_type}.")
    if array_type.dtype == types.boolean:
        raise TypingError(f"`{operation}` takes no array of bool. Use uint8.")
    for axis_type in axis_types:
        if not isinstance(axis_type, Consecutive | types.Integer):
            require(operation, INT, axis_type)
    if isinstance(axis_types[-1], Consecutive) and array_type.layout != "C":
        raise TypingError(f"`{operation}` at consecutive indices needs a C-contiguous array.")
    return shaped_like(array_type.dtype, *axis_types)


def _quad_item_type(operation: str, array_type: Any, index_type: Any) -> Any:
    item_type = _item_type(operation, array_type, index_type)
    if array_type.layout != "C" or array_type.dtype not in (FLOAT, INT):
        raise TypingError(f"`{operation}` needs a C-contiguous array of float32 or int32, and got {array_type}.")
    return item_type


def _require_storable(operation: str, value_type: Any, item_type: Any) -> None:
    """A scalar is cast to the array's type, as in an assignment. Lanes must be of that type already."""
    if has_lanes(value_type) and value_type != item_type:
        raise TypingError(f"`{operation}` needs {item_type} for this array and index, and got {value_type}.")


class _Access:
    """The elements that `array[index]` names, from the first two arguments of an intrinsic."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self._context, self._builder = context, builder
        self._array_type, index_type = signature.args[:2]
        self._array = context.make_array(self._array_type)(context, builder, args[0])
        self._axis_types = _axis_types(index_type)
        self._axes = cgutils.unpack_tuple(builder, args[1]) if isinstance(index_type, types.BaseTuple) else [args[1]]
        self.has_lanes = has_lanes(*self._axis_types)
        # Whether the lanes' elements lie apart, so that each needs a pointer of its own.
        self.is_scattered = has_lanes(*self._axis_types[:-1]) or isinstance(self._axis_types[-1], Lanes)

    def _index(self, axis: int, lane: int) -> Any:
        index, index_type = self._axes[axis], self._axis_types[axis]
        if isinstance(index_type, Consecutive):
            return self._builder.add(index, I64(lane))
        if isinstance(index_type, Lanes):
            return self._builder.zext(self._builder.extract_element(index, I32(lane)), I64)
        return self._context.cast(self._builder, index, index_type, types.intp)

    def pointer(self, lane: int = 0, pointee: Any = None) -> Any:
        """The address of one lane's element, as a pointer to the LLVM type `pointee` if that is given."""
        indices = [self._index(axis, lane) for axis in range(len(self._axes))]
        pointer = cgutils.get_item_pointer(self._context, self._builder, self._array_type, self._array, indices)
        return pointer if pointee is None else self._builder.bitcast(pointer, pointee.as_pointer())

    def check_bounds(self, operation: str, elements: int = 1) -> None:
        """In the checked mode, raise unless each index is inside its axis, with room for `elements` on the last."""
        if not self._context.enable_boundscheck:
            return
        builder, outside = self._builder, cgutils.false_bit
        for axis, size in enumerate(cgutils.unpack_tuple(builder, self._array.shape)):
            lowest, highest = self._index_range(axis)
            needed = elements if axis == len(self._axes) - 1 else 1
            outside = builder.or_(outside, builder.icmp_signed("<", lowest, I64(0)))
            outside = builder.or_(outside, builder.icmp_signed(">", highest, builder.sub(size, I64(needed))))
        raise_if(self._context, builder, outside, IndexError, f"{operation} is out of bounds")

    def _index_range(self, axis: int) -> tuple[Any, Any]:
        """The lowest and the highest index of any lane."""
        if not isinstance(self._axis_types[axis], Lanes):
            return self._index(axis, 0), self._index(axis, LANES - 1)
        builder, indices = self._builder, self._axes[axis]

        def reduced(name: str) -> Any:
            full_name = f"llvm.vector.reduce.{name}.v{LANES}i32"
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, [indices.type]), full_name)
            return builder.sext(builder.call(function, [indices]), I64)

        return reduced("smin"), reduced("smax")


def _alignment_bytes(array_type: Any) -> int:
    return min(_ALIGNMENT_BYTES, array_type.dtype.bitwidth // 8)


@intrinsic
def load(typing: Any, array_type: Any, index_type: Any) -> Any:
    """`array[index]`, for indices that may have lanes. Negative indices do not wrap."""
    item_type = _item_type("load", array_type, index_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        access = _Access(context, builder, signature, args)
        access.check_bounds("load")
        if access.is_scattered:
            return pack(builder, [builder.load(access.pointer(lane)) for lane in range(LANES)])
        pointer = access.pointer(pointee=context.get_value_type(item_type))
        return builder.load(pointer, align=_alignment_bytes(array_type))

    return item_type(array_type, index_type), lower


@intrinsic
def store(typing: Any, array_type: Any, index_type: Any, value_type: Any) -> Any:
    """`array[index] = value`, for indices that may have lanes. Of lanes with one index, the last wins."""
    item_type = _item_type("store", array_type, index_type)
    _require_storable("store", value_type, item_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        access = _Access(context, builder, signature, args)
        access.check_bounds("store")
        item = convert(context, builder, args[2], value_type, item_type)
        if access.is_scattered:
            for lane in range(LANES):
                builder.store(builder.extract_element(item, I32(lane)), access.pointer(lane))
        else:
            builder.store(item, access.pointer(pointee=item.type), align=_alignment_bytes(array_type))
        return context.get_dummy_value()

    return types.void(array_type, index_type, value_type), lower


@intrinsic
def prefetch(typing: Any, array_type: Any, index_type: Any) -> Any:
    """Start to bring `array[index]` into the cache. The index may lie past the end. For CPU loops only."""
    if has_lanes(_item_type("prefetch", array_type, index_type)):
        raise TypingError("`prefetch` takes one index, with no lanes.")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _Access(context, builder, signature, args).pointer(pointee=ir.IntType(8))
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for_reading, into_all_levels, as_data = I32(0), I32(3), I32(1)
        builder.call(function, [pointer, for_reading, into_all_levels, as_data])
        return context.get_dummy_value()

    return types.void(array_type, index_type), lower


def _transpose_blocks(builder: Any, rows: list[Any]) -> list[Any]:
    """Four vectors, with each 4x4 block of their lanes transposed."""

    def interleave(a: Any, b: Any, pattern: tuple[int, ...]) -> Any:
        """The same pattern in each block of four. Numbers from LANES on are of `b`."""
        return shuffle(builder, a, b, (block + lane for block in range(0, LANES, _QUAD) for lane in pattern))

    columns = []
    for first in (0, 2):  # Columns 0 and 1 of each block, and then 2 and 3.
        two_columns = (first, LANES + first, first + 1, LANES + first + 1)
        upper = interleave(rows[0], rows[1], two_columns)
        lower = interleave(rows[2], rows[3], two_columns)
        columns.append(interleave(upper, lower, (0, 1, LANES, LANES + 1)))
        columns.append(interleave(upper, lower, (2, 3, LANES + 2, LANES + 3)))
    return columns


def _concatenate(builder: Any, vectors: list[Any]) -> Any:
    """One vector from several of one length, whose number is a power of two."""
    while len(vectors) > 1:
        vectors = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in zip(vectors[::2], vectors[1::2])]
    return vectors[0]


@intrinsic
def load_quad(typing: Any, array_type: Any, index_type: Any) -> Any:
    """The element at `index` and the three after it. For scattered lanes, that costs about as much as one `load`."""
    item_type = _quad_item_type("load_quad", array_type, index_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        access = _Access(context, builder, signature, args)
        access.check_bounds("load_quad", _QUAD)
        if access.has_lanes:
            four_elements = ir.VectorType(IR_TYPES[array_type.dtype], _QUAD)
            quads = [builder.load(access.pointer(lane, four_elements), align=_ALIGNMENT_BYTES) for lane in range(LANES)]
            rows = [_concatenate(builder, quads[row::_QUAD]) for row in range(_QUAD)]
            values = _transpose_blocks(builder, rows)
        else:
            first = access.pointer()
            values = [builder.load(builder.gep(first, [I32(offset)])) for offset in range(_QUAD)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(item_type, _QUAD)(array_type, index_type), lower


@intrinsic
def store_quad(typing: Any, array_type: Any, index_type: Any, quad_type: Any) -> Any:
    """Write a tuple of four values to the element at `index` and the three after it."""
    item_type = _quad_item_type("store_quad", array_type, index_type)
    if not isinstance(quad_type, types.BaseTuple) or len(quad_type) != _QUAD:
        raise TypingError(f"`store_quad` needs a tuple of four values, and got {quad_type}.")
    for value_type in quad_type:
        _require_storable("store_quad", value_type, item_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        access = _Access(context, builder, signature, args)
        access.check_bounds("store_quad", _QUAD)
        given = zip(cgutils.unpack_tuple(builder, args[2]), quad_type)
        values = [convert(context, builder, value, value_type, item_type) for value, value_type in given]
        if access.has_lanes:
            rows = _transpose_blocks(builder, values)
            for lane in range(LANES):
                block, row = divmod(lane, _QUAD)
                quad = shuffle(builder, rows[row], rows[row], range(_QUAD * block, _QUAD * (block + 1)))
                builder.store(quad, access.pointer(lane, quad.type), align=_ALIGNMENT_BYTES)
        else:
            first = access.pointer()
            for offset, value in enumerate(values):
                builder.store(value, builder.gep(first, [I32(offset)]))
        return context.get_dummy_value()

    return types.void(array_type, index_type, quad_type), lower
