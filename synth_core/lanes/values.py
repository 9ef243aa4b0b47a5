"""Numba's types for values with lanes, and the pieces of LLVM code that all operations share.

Throughout this package, `context` and `builder` are Numba's target context and llvmlite's IR builder. A name that
ends in `_type` is a Numba type, known while compiling, and the others hold LLVM values.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import models, register_model

LANES = 16

I32, I64 = ir.IntType(32), ir.IntType(64)
FLOAT, INT, MASK = types.float32, types.int32, types.boolean
IR_TYPES = {FLOAT: ir.FloatType(), INT: I32, MASK: ir.IntType(1)}
_NAMES = {FLOAT: "Float", INT: "Int", MASK: "Mask"}
_ADVICE = {
    FLOAT: "Write constants as float32(...), and convert integers with to_float.",
    INT: "Convert with to_int or to_float, so that both are of one type.",
    MASK: "Make a Mask with a comparison.",
}


class Lanes(types.Type):
    """The type of `LANES` values of float32, int32 or bool."""

    def __init__(self, dtype: Any) -> None:
        if dtype not in IR_TYPES:
            raise TypingError(f"Lanes hold float32, int32 or bool, and not {dtype}.")
        self.dtype = dtype
        super().__init__(f"{_NAMES[dtype]} lanes")


class Consecutive(types.Type):
    """The type of `LANES` consecutive indices, held as the first."""

    def __init__(self) -> None:
        super().__init__("consecutive indices")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Lanes) -> None:
        super().__init__(manager, lanes_type, ir.VectorType(IR_TYPES[lanes_type.dtype], LANES))


@register_model(Consecutive)
class _ConsecutiveModel(models.PrimitiveModel):
    def __init__(self, manager: Any, indices_type: Consecutive) -> None:
        super().__init__(manager, indices_type, I64)


def has_lanes(*value_types: Any) -> bool:
    """Whether any of these types holds more than one value."""
    return any(isinstance(value_type, Lanes | Consecutive) for value_type in value_types)


def shaped_like(dtype: Any, *operand_types: Any) -> Any:
    """The type of a result: lanes of `dtype` if any operand has lanes, and else `dtype` itself."""
    return Lanes(dtype) if has_lanes(*operand_types) else dtype


def lane_dtype(value_type: Any) -> Any:
    """FLOAT, INT or MASK: the lanes that a value has or can join. None if it can join none, as a float64."""
    if isinstance(value_type, Lanes):
        return value_type.dtype
    scalar_type = types.unliteral(value_type)
    if isinstance(scalar_type, types.Integer) and scalar_type != types.uint64:  # uint64 + int32 is a float64.
        return INT
    return scalar_type if scalar_type in (FLOAT, MASK) else None


def require(operation: str, dtype: Any, *operand_types: Any) -> None:
    """Refuse to compile `operation` unless all its operands are of `dtype`."""
    for operand_type in operand_types:
        if lane_dtype(operand_type) != dtype:
            given = types.unliteral(operand_type)
            raise TypingError(f"`{operation}` needs {_NAMES[dtype]} here, and got {given}. {_ADVICE[dtype]}")


def pack(builder: Any, values: list[Any]) -> Any:
    """A vector of these scalars."""
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, I32(lane))
    return vector


def repeated(scalar: ir.Constant) -> ir.Constant:
    """A constant in every lane."""
    return ir.Constant(ir.VectorType(scalar.type, LANES), [scalar] * LANES)


def shuffle(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    """Lanes of `a` and `b`, numbered as if the two were one vector."""
    chosen = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(chosen)), chosen))


def mask_to_bits(builder: Any, mask: Any) -> Any:
    """An integer with a bit for each lane."""
    return builder.bitcast(mask, ir.IntType(mask.type.count)) if isinstance(mask.type, ir.VectorType) else mask


def any_set(builder: Any, mask: Any) -> Any:
    """One bit: whether any lane is set."""
    bits = mask_to_bits(builder, mask)
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def call_llvm(builder: Any, name: str, value: Any) -> Any:
    """Call one of LLVM's own functions of a float32, such as `sqrt`."""
    suffix = f"v{value.type.count}f32" if isinstance(value.type, ir.VectorType) else "f32"
    signature = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, [value])


def raise_if(context: Any, builder: Any, mask: Any, error: type[Exception], problem: str) -> None:
    """Emit a check for the checked mode: raise if any lane of `mask` is set, and name the rule."""
    with cgutils.if_unlikely(builder, any_set(builder, mask)):
        where = f"{context.fndesc.modname}.{context.fndesc.qualname}"
        context.call_conv.return_user_exc(builder, error, (f"{problem}, in {where}",))


def convert(context: Any, builder: Any, value: Any, source_type: Any, target_type: Any) -> Any:
    """Cast a scalar, and repeat it in every lane if the target has lanes. Lanes must be of the target's type."""
    if isinstance(source_type, Lanes):
        if source_type != target_type:
            raise TypingError(f"{source_type} cannot stand for {target_type}.")
        return value
    if not isinstance(target_type, Lanes):
        return context.cast(builder, value, source_type, target_type)
    if target_type.dtype == INT and isinstance(source_type, types.Integer):
        _check_fits_int32(context, builder, value, source_type)
    return pack(builder, [context.cast(builder, value, source_type, target_type.dtype)] * LANES)


def _check_fits_int32(context: Any, builder: Any, value: Any, value_type: Any) -> None:
    if isinstance(value, ir.Constant):
        if not INT.minval <= value.constant <= INT.maxval:
            raise TypingError(f"The constant {value.constant} does not fit the 32 bits of Int lanes.")
    elif context.enable_boundscheck:
        wide = context.cast(builder, value, value_type, types.int64)
        changed = builder.icmp_signed("!=", builder.sext(builder.trunc(wide, I32), I64), wide)
        raise_if(context, builder, changed, OverflowError, "an integer does not fit the 32 bits of Int lanes")
