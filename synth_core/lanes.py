"""Many-lane values for Numba, so that one rule serves a CPU's vector unit and a GPU's threads.

A rule is ordinary scalar code that uses arithmetic, comparisons, `min`, `max`, `abs` and the functions below, and that
branches on per-item values only through `select` and `any_lane`. A GPU thread calls it with one index. A CPU loop calls
it with `consecutive(start)`, 16 adjacent indices, and everything derived from them becomes an LLVM vector.
Unlike LLVM's loop vectoriser, this cannot quietly fall back to scalar code.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

# What a rule's annotations mean: one value on the GPU, several on the CPU.
Float = Any
Int = Any
Mask = Any
Index = Any

_IR_TYPES = {types.float32: ir.FloatType(), types.int32: ir.IntType(32), types.boolean: ir.IntType(1)}
_I32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


class Run(types.Type):
    """Consecutive indices, held as the first."""

    def __init__(self) -> None:
        super().__init__("Run")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_IR_TYPES[lanes.dtype], LANES))


@register_model(Run)
class _RunModel(models.PrimitiveModel):
    def __init__(self, manager: Any, run_type: Run) -> None:
        super().__init__(manager, run_type, ir.IntType(64))


def _like(dtype: Any, *operands: Any) -> Any:
    return Lanes(dtype) if any(isinstance(operand, Lanes | Run) for operand in operands) else dtype


def _element(value_type: Any) -> Any:
    return value_type.dtype if isinstance(value_type, Lanes) else types.unliteral(value_type)


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _I32(lane))
    return vector


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Cast a scalar, and repeat it in every lane if the target has lanes."""
    if isinstance(source, Lanes):
        assert source == target, f"mixed {source} and {target}: use to_float or to_int"
        return value
    value = context.cast(builder, value, source, _element(target))
    return _pack(builder, [value] * LANES) if isinstance(target, Lanes) else value


def _call_llvm(builder: Any, name: str, value: Any) -> Any:
    suffix = f"v{value.type.count}f32" if isinstance(value.type, ir.VectorType) else "f32"
    signature = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), [value])


def _define_binary(functions: list[Any], on_reals: Any, on_wholes: Any, compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> Any:
        lanes = a if isinstance(a, Lanes) else b
        if isinstance(lanes, Lanes):
            return Lanes(types.boolean) if compares else lanes
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = next(kind for kind in signature.args if isinstance(kind, Lanes))
        a, b = (_convert(context, builder, value, kind, lanes) for value, kind in zip(args, signature.args))
        return (on_reals if lanes.dtype == types.float32 else on_wholes)(builder, a, b)

    for function in functions:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, Lanes, Lanes)(lower)
        for scalar in (types.Float, types.Integer, types.Boolean):
            lower_builtin(function, Lanes, scalar)(lower)
            lower_builtin(function, scalar, Lanes)(lower)


def _instruction(name: str, **options: Any) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, **options)


def _comparison(kind: str, symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, kind)(symbol, a, b)


def _extreme(kind: str, symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(getattr(builder, kind)(symbol, a, b), a, b)


def _define_operators() -> None:
    for name in ("add", "sub", "mul"):
        functions = [getattr(operator, name), getattr(operator, f"i{name}")]
        _define_binary(functions, _instruction(f"f{name}", flags=("contract",)), _instruction(name))
    _define_binary([operator.truediv], _instruction("fdiv"), None)
    _define_binary([operator.and_, operator.iand], None, _instruction("and_"))
    _define_binary([operator.or_, operator.ior], None, _instruction("or_"))
    _define_binary([operator.lshift], None, _instruction("shl"))
    _define_binary([operator.rshift], None, _instruction("ashr"))
    for function, symbol in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.ge, ">=")):
        _define_binary([function], _comparison("fcmp_ordered", symbol), _comparison("icmp_signed", symbol), True)
    for extreme, symbol in ((min, "<"), (max, ">")):
        _define_binary([extreme], _extreme("fcmp_ordered", symbol), _extreme("icmp_signed", symbol))
    for unary in (operator.neg, abs):
        type_callable(unary)(lambda context: lambda a: a if isinstance(a, Lanes) else None)
    lower_builtin(operator.neg, Lanes)(lambda context, builder, signature, args: builder.fneg(args[0]))
    lower_builtin(abs, Lanes)(lambda context, builder, signature, args: _call_llvm(builder, "fabs", args[0]))


_define_operators()


@intrinsic
def consecutive(typing: Any, start: Any) -> Any:
    """The indices start .. start + 15: one register with AVX-512, and two independent ones without."""
    return Run()(types.int64), lambda context, builder, signature, args: args[0]


@intrinsic
def select(typing: Any, flag: Any, if_set: Any, if_clear: Any) -> Any:
    result = _like(_element(if_set), flag, if_set, if_clear)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (_convert(context, builder, value, kind, result) for value, kind in zip(args[1:], signature.args[1:]))
        return builder.select(args[0], a, b)

    return result(flag, if_set, if_clear), lower


@intrinsic
def broadcast(typing: Any, value: Any, like: Any) -> Any:
    """A float32 with as many lanes as `like`: the start of a sum that a loop adds lanes to."""
    result = _like(types.float32, like)
    return result(value, like), lambda context, builder, _, args: _convert(context, builder, args[0], value, result)


def _mask_bits(builder: Any, flags: Any) -> Any:
    return builder.bitcast(flags, ir.IntType(flags.type.count)) if isinstance(flags.type, ir.VectorType) else flags


@intrinsic
def any_lane(typing: Any, flag: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _mask_bits(builder, args[0])
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(flag), lower


@intrinsic
def lane_bits(typing: Any, flag: Any) -> Any:
    """An integer whose bit k is lane k's flag."""
    return types.int64(flag), lambda context, builder, _, args: builder.zext(
        _mask_bits(builder, args[0]), ir.IntType(64)
    )


def _shuffled(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    """Lanes of `a` and `b`, numbered as if the two were one vector."""
    chosen = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(chosen)), chosen))


@intrinsic
def sums_of_eight(typing: Any, value: Any) -> Any:
    """In each lane, the sum over its group of eight."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for step in (4, 2, 1):
            total = builder.fadd(total, _shuffled(builder, total, total, (lane ^ step for lane in range(LANES))))
        return total

    return value(value), lower


@intrinsic
def to_float(typing: Any, whole: Any) -> Any:
    result = _like(types.float32, whole)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(whole, Run):
            return builder.sitofp(args[0], context.get_value_type(result))
        first = _convert(context, builder, args[0], types.int64, result)
        return builder.fadd(first, ir.Constant(first.type, [float(lane) for lane in range(LANES)]))

    return result(whole), lower


def _unary(source: Any, target: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    def define(typing: Any, value: Any) -> Any:
        result = _like(target, value)
        return result(_like(source, value)), lambda context, builder, _, args: emit(
            builder, args[0], context.get_value_type(result)
        )

    return intrinsic(define)


to_int = _unary(types.float32, types.int32, lambda builder, value, kind: builder.fptosi(value, kind))
float_to_bits = _unary(types.float32, types.int32, lambda builder, value, kind: builder.bitcast(value, kind))
bits_to_float = _unary(types.int32, types.float32, lambda builder, value, kind: builder.bitcast(value, kind))
sqrt = _unary(types.float32, types.float32, lambda builder, value, kind: _call_llvm(builder, "sqrt", value))


def _addresses(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """A pointer to one element or to adjacent ones, or a list with a pointer for each lane."""
    array_type, index_type = kinds[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        axes = list(zip(index_type, cgutils.unpack_tuple(builder, values[1])))
    else:
        axes = [(index_type, values[1])]
    assert len(axes) == array_type.ndim

    def address(lane: int) -> Any:
        indices = []
        for kind, value in axes:
            if isinstance(kind, Run):
                indices.append(builder.add(value, value.type(lane)))
            elif isinstance(kind, Lanes):
                indices.append(builder.zext(builder.extract_element(value, _I32(lane)), ir.IntType(64)))
            else:
                indices.append(context.cast(builder, value, kind, types.intp))
        return cgutils.get_item_pointer(context, builder, array_type, array, indices)

    item = _item_type(array_type, index_type)
    if isinstance(axes[-1][0], Run):
        assert array_type.layout == "C"
        return builder.bitcast(address(0), context.get_value_type(item).as_pointer())
    return [address(lane) for lane in range(LANES)] if isinstance(item, Lanes) else address(0)


def _item_type(array: Any, index: Any) -> Any:
    return _like(array.dtype, *(index if isinstance(index, types.BaseTuple) else [index]))


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, for indices that may have lanes. Negative indices do not wrap."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where = _addresses(context, builder, signature.args, args)
        if isinstance(where, list):
            return _pack(builder, [builder.load(pointer) for pointer in where])
        return builder.load(where, align=min(4, array.dtype.bitwidth // 8))

    return _item_type(array, index)(array, index), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, for indices that may have lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where = _addresses(context, builder, signature.args, args)
        item = _convert(context, builder, args[2], value, _item_type(array, index))
        if isinstance(where, list):
            for lane, pointer in enumerate(where):
                builder.store(builder.extract_element(item, _I32(lane)), pointer)
        else:
            builder.store(item, where, align=min(4, array.dtype.bitwidth // 8))
        return context.get_dummy_value()

    return types.void(array, index, value), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the CPU's cache. The index may lie past the end."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_addresses(context, builder, signature.args, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        reading, keep, data = _I32(0), _I32(3), _I32(1)
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [pointer, reading, keep, data]
        )
        return context.get_dummy_value()

    return types.void(array, index), lower


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Four vectors, with each 4x4 block of their lanes transposed."""
    count = rows[0].type.count

    def zipped(a: Any, b: Any, picks: tuple[int, ...]) -> Any:
        return _shuffled(builder, a, b, (first + pick for first in range(0, count, 4) for pick in picks))

    halves = [[zipped(a, b, (k, count + k, k + 1, count + k + 1)) for a, b in (rows[:2], rows[2:])] for k in (0, 2)]
    return [zipped(a, b, (k, k + 1, count + k, count + k + 1)) for a, b in halves for k in (0, 2)]


def _quad_pointer(builder: Any, pointer: Any, item: Any) -> Any:
    return builder.bitcast(pointer, ir.VectorType(_IR_TYPES[item.dtype], 4).as_pointer())


@intrinsic
def load_quad(typing: Any, array: Any, index: Any) -> Any:
    """The element at `index` and the three after it. For scattered lanes, that costs about as much as one `load`."""
    item = _item_type(array, index)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where = _addresses(context, builder, signature.args, args)
        if isinstance(where, list):
            parts = [builder.load(_quad_pointer(builder, p, item), align=4) for k in range(4) for p in where[k::4]]
            while len(parts) > 4:
                parts = [_shuffled(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2])]
            values = _transposed(builder, parts)
        else:
            values = [builder.load(builder.gep(where, [_I32(k)])) for k in range(4)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(item, 4)(array, index), lower


@intrinsic
def store_quad(typing: Any, array: Any, index: Any, quad: Any) -> Any:
    """The inverse of `load_quad`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where, values = _addresses(context, builder, signature.args, args), cgutils.unpack_tuple(builder, args[2])
        if isinstance(where, list):
            rows = _transposed(builder, values)
            for lane, pointer in enumerate(where):
                block, k = divmod(lane, 4)
                part = _shuffled(builder, rows[k], rows[k], range(4 * block, 4 * block + 4))
                builder.store(part, _quad_pointer(builder, pointer, quad.dtype), align=4)
        else:
            for k, value in enumerate(values):
                builder.store(value, builder.gep(where, [_I32(k)]))
        return context.get_dummy_value()

    return types.void(array, index, quad), lower


@intrinsic
def lane_value(typing: Any, value: Any, lane: Any) -> Any:
    return value.dtype(value, lane), lambda context, builder, _, args: builder.extract_element(*args)
