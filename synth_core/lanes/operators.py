"""Python's operators, `min`, `max` and `abs` for lanes. What would differ from the scalar form does not compile."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.errors import TypingError
from numba.extending import lower_builtin, type_callable

from synth_core.lanes.values import (
    FLOAT,
    I32,
    I64,
    INT,
    LANES,
    MASK,
    Lanes,
    call_llvm,
    convert,
    raise_if,
    repeated,
    require,
)

Emitter = Callable[[Any, Any, Any, Any], Any]  # (context, builder, a, b) to the result
_INT_BITS = 32


def _require_defined(symbol: str, lanes_type: Lanes, dtypes: Any) -> None:
    if lanes_type.dtype not in dtypes:
        defined = " and ".join(str(Lanes(dtype)) for dtype in dtypes)
        raise TypingError(f"`{symbol}` works on {defined}, and not on {lanes_type}.")


def _define_binary(symbol: str, functions: list[Any], emitters: dict[Any, Emitter], gives_mask: bool = False) -> None:
    """Define `functions` between lanes, and between lanes and a scalar, for each dtype that has an emitter."""

    def result_type(a_type: Any, b_type: Any) -> Any:
        lanes_type = a_type if isinstance(a_type, Lanes) else b_type
        if not isinstance(lanes_type, Lanes):
            return None  # Numba's own definitions apply.
        _require_defined(symbol, lanes_type, emitters)
        require(symbol, lanes_type.dtype, a_type, b_type)
        return Lanes(MASK) if gives_mask else lanes_type

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes_type = next(arg_type for arg_type in signature.args if isinstance(arg_type, Lanes))
        if symbol in ("<<", ">>") and isinstance(args[1], ir.Constant) and not 0 <= args[1].constant < _INT_BITS:
            raise TypingError(f"Int lanes shift by 0 to {_INT_BITS - 1} bits, and not by {args[1].constant}.")
        a, b = (convert(context, builder, arg, arg_type, lanes_type) for arg, arg_type in zip(args, signature.args))
        return emitters[lanes_type.dtype](context, builder, a, b)

    for function in functions:
        type_callable(function)(lambda context: result_type)
        lower_builtin(function, Lanes, Lanes)(lower)
        for scalar_class in (types.Float, types.Integer, types.Boolean):
            lower_builtin(function, Lanes, scalar_class)(lower)
            lower_builtin(function, scalar_class, Lanes)(lower)


def _define_float_unary(symbol: str, function: Any, emit: Callable[[Any, Any], Any]) -> None:
    def result_type(value_type: Any) -> Any:
        if not isinstance(value_type, Lanes):
            return None
        _require_defined(symbol, value_type, [FLOAT])
        return value_type

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, Lanes)(lambda context, builder, signature, args: emit(builder, args[0]))


def _instruction(name: str, **options: Any) -> Emitter:
    return lambda context, builder, a, b: getattr(builder, name)(a, b, **options)


def _int_instruction(name: str) -> Emitter:
    """Scalars widen to 64 bits where lanes wrap at 32, so the checked mode raises if the two results differ."""

    def emit(context: Any, builder: Any, a: Any, b: Any) -> Any:
        instruction = getattr(builder, name)
        result = instruction(a, b)
        if context.enable_boundscheck:
            if name in ("shl", "ashr"):
                too_far = builder.icmp_unsigned(">=", b, repeated(I32(_INT_BITS)))
                raise_if(context, builder, too_far, OverflowError, "Int lanes shift by 0 to 31 bits only")
            wide_a, wide_b, wide_result = (builder.sext(x, ir.VectorType(I64, LANES)) for x in (a, b, result))
            wrapped = builder.icmp_signed("!=", instruction(wide_a, wide_b), wide_result)
            raise_if(context, builder, wrapped, OverflowError, "a result does not fit the 32 bits of Int lanes")
        return result

    return emit


def _comparison(instruction: str, symbol: str) -> Emitter:
    return lambda context, builder, a, b: getattr(builder, instruction)(symbol, a, b)


def _first_if(instruction: str, symbol: str) -> Emitter:
    """`a if a < b else b` and its like, which is one instruction. With a NaN, it gives `b`."""
    return lambda context, builder, a, b: builder.select(getattr(builder, instruction)(symbol, a, b), a, b)


def _with_in_place(name: str) -> list[Any]:
    return [getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")]


def _define_operators() -> None:
    for symbol, name in {"+": "add", "-": "sub", "*": "mul"}.items():
        # As in scalar rules, a product and a sum may fuse into one instruction.
        emitters = {FLOAT: _instruction(f"f{name}", flags=("contract",)), INT: _int_instruction(name)}
        _define_binary(symbol, _with_in_place(name), emitters)
    _define_binary("/", _with_in_place("truediv"), {FLOAT: _instruction("fdiv")})
    for symbol, name in {"&": "and", "|": "or"}.items():
        _define_binary(symbol, _with_in_place(name), dict.fromkeys([INT, MASK], _instruction(f"{name}_")))
    _define_binary("<<", _with_in_place("lshift"), {INT: _int_instruction("shl")})
    _define_binary(">>", _with_in_place("rshift"), {INT: _int_instruction("ashr")})
    for symbol, comparison in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
        emitters = {FLOAT: _comparison("fcmp_ordered", symbol), INT: _comparison("icmp_signed", symbol)}
        _define_binary(symbol, [comparison], emitters, gives_mask=True)
    for symbol, extreme in {"<": min, ">": max}.items():
        emitters = {FLOAT: _first_if("fcmp_ordered", symbol), INT: _first_if("icmp_signed", symbol)}
        _define_binary(extreme.__name__, [extreme], emitters)
    _define_float_unary("-x", operator.neg, lambda builder, value: builder.fneg(value))
    _define_float_unary("abs", abs, lambda builder, value: call_llvm(builder, "fabs", value))


_define_operators()
