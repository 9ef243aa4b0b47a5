"""Updates of an integer in an array that other threads may update at the same time. Each gives the old value."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(typing: Any, array_type: Any, index_type: Any, value_type: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            array = context.make_array(array_type)(context, builder, args[0])
            axes = cgutils.unpack_tuple(builder, args[1])
            index = [context.cast(builder, axis, axis_type, types.intp) for axis, axis_type in zip(axes, index_type)]
            is_checked = bool(context.enable_boundscheck)
            pointer = cgutils.get_item_pointer(context, builder, array_type, array, index, boundscheck=is_checked)
            return builder.atomic_rmw(operation, pointer, args[2], "monotonic")

        return array_type.dtype(array_type, index_type, array_type.dtype), lower

    return update


# Each takes the array, a tuple of indices, and the value.
atomic_add = _atomic("add")
atomic_max = _atomic("max")
atomic_exchange = _atomic("xchg")
