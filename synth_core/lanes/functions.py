"""Choosing, converting and summarising lanes.

Each function is a Numba intrinsic: it is called with its arguments' types while a rule compiles, and returns the
signature and a `lower` function that emits the code. Rules call it without the first argument.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic

from synth_core.lanes.values import (
    FLOAT,
    I64,
    INT,
    LANES,
    MASK,
    Consecutive,
    Lanes,
    any_set,
    call_llvm,
    convert,
    has_lanes,
    lane_dtype,
    mask_to_bits,
    raise_if,
    require,
    shaped_like,
    shuffle,
)


def _require_lanes(operation: str, value_type: Any) -> None:
    if not isinstance(value_type, Lanes):
        raise TypingError(f"`{operation}` has no scalar form: it needs lanes, and got {value_type}.")


@intrinsic
def consecutive(typing: Any, start_type: Any) -> Any:
    """The indices start .. start + 15: one register with AVX-512, and two independent ones without."""
    require("consecutive", INT, start_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0]

    return Consecutive()(types.int64), lower


@intrinsic
def shifted(typing: Any, index_type: Any, step_type: Any) -> Any:
    """An index, or consecutive ones, moved on by a step."""
    require("shifted", INT, step_type)
    result_type = index_type if isinstance(index_type, Consecutive) else types.int64

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.add(*args)

    return result_type(result_type, types.int64), lower


@intrinsic
def select(typing: Any, mask_type: Any, if_set_type: Any, if_clear_type: Any) -> Any:
    """`if_set if mask else if_clear`, in each lane. Both are always computed."""
    require("select", MASK, mask_type)
    dtype = lane_dtype(if_set_type) or lane_dtype(if_clear_type) or FLOAT
    require("select", dtype, if_set_type, if_clear_type)
    if has_lanes(mask_type, if_set_type, if_clear_type):
        result_type = Lanes(dtype)
    else:
        result_type = typing.unify_types(types.unliteral(if_set_type), types.unliteral(if_clear_type))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask, if_set, if_clear = args
        if_set = convert(context, builder, if_set, if_set_type, result_type)
        if_clear = convert(context, builder, if_clear, if_clear_type, result_type)
        return builder.select(mask, if_set, if_clear)

    return result_type(mask_type, if_set_type, if_clear_type), lower


@intrinsic
def broadcast(typing: Any, value_type: Any, like_type: Any) -> Any:
    """A float32 with as many lanes as `like`: the start of a sum that a loop adds lanes to."""
    require("broadcast", FLOAT, value_type)
    result_type = shaped_like(FLOAT, like_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return convert(context, builder, args[0], value_type, result_type)

    return result_type(value_type, like_type), lower


@intrinsic
def any_lane(typing: Any, mask_type: Any) -> Any:
    """Whether the mask is set in any lane. This is how a rule branches, to skip work that no lane needs."""
    require("any_lane", MASK, mask_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return any_set(builder, args[0])

    return types.boolean(mask_type), lower


@intrinsic
def lane_bits(typing: Any, mask_type: Any) -> Any:
    """An integer whose bit k is the mask's lane k."""
    require("lane_bits", MASK, mask_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(mask_to_bits(builder, args[0]), I64)

    return types.int64(mask_type), lower


@intrinsic
def lane_value(typing: Any, value_type: Any, lane_type: Any) -> Any:
    """The scalar in one lane. For CPU loops only."""
    _require_lanes("lane_value", value_type)
    require("lane_value", INT, lane_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, lane = args
        if context.enable_boundscheck:
            outside = builder.icmp_unsigned(">=", lane, I64(LANES))
            raise_if(context, builder, outside, IndexError, "lane_value is out of bounds")
        return builder.extract_element(value, lane)

    return value_type.dtype(value_type, types.int64), lower


@intrinsic
def sums_of_eight(typing: Any, value_type: Any) -> Any:
    """In each lane, the sum over its group of eight. For CPU loops only."""
    _require_lanes("sums_of_eight", value_type)
    require("sums_of_eight", FLOAT, value_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for distance in (4, 2, 1):
            partners = shuffle(builder, total, total, (lane ^ distance for lane in range(LANES)))
            total = builder.fadd(total, partners)
        return total

    return value_type(value_type), lower


@intrinsic
def to_float(typing: Any, value_type: Any) -> Any:
    """An integer or index as the nearest float32. `consecutive` indices must be below 2^24."""
    if not isinstance(value_type, Consecutive):
        require("to_float", INT, value_type)
    result_type = shaped_like(FLOAT, value_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(value_type, Consecutive):
            first = convert(context, builder, args[0], types.int64, result_type)
            return builder.fadd(first, ir.Constant(first.type, [float(lane) for lane in range(LANES)]))
        is_signed = isinstance(value_type, Lanes) or value_type.signed
        instruction = builder.sitofp if is_signed else builder.uitofp
        return instruction(args[0], context.get_value_type(result_type))

    return result_type(value_type), lower


def _lane_by_lane(name: str, value_type: Any, source: Any, target: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    """The signature and lowering of a function from the dtype `source` to `target`.

    `emit` takes the builder, the value and the result's LLVM type.
    """
    require(name, source, value_type)
    result_type = shaped_like(target, value_type)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, args[0], context.get_value_type(result_type))

    return result_type(shaped_like(source, value_type)), lower


@intrinsic
def to_int(typing: Any, value_type: Any) -> Any:
    """A float32 rounded towards zero. The result is undefined for NaN and past int32's range, so `clamp` first."""
    return _lane_by_lane("to_int", value_type, FLOAT, INT, lambda builder, value, to: builder.fptosi(value, to))


@intrinsic
def float_to_bits(typing: Any, value_type: Any) -> Any:
    """The bits of a float32, as an int32."""
    return _lane_by_lane("float_to_bits", value_type, FLOAT, INT, lambda builder, value, to: builder.bitcast(value, to))


@intrinsic
def bits_to_float(typing: Any, value_type: Any) -> Any:
    """The float32 that has an integer's low 32 bits."""
    return _lane_by_lane("bits_to_float", value_type, INT, FLOAT, lambda builder, value, to: builder.bitcast(value, to))


@intrinsic
def sqrt(typing: Any, value_type: Any) -> Any:
    """The square root of a float32."""
    return _lane_by_lane("sqrt", value_type, FLOAT, FLOAT, lambda builder, value, _: call_llvm(builder, "sqrt", value))
