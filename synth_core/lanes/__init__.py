"""Many-lane values for Numba, so that one rule serves a CPU's vector unit and a GPU's threads.

A rule is ordinary scalar code. A GPU thread calls it with one index. A CPU loop calls it with `consecutive(start)`,
16 adjacent indices, and everything derived from them becomes an LLVM vector. Unlike LLVM's loop vectoriser, this
cannot quietly fall back to scalar code. docs/lanes.md says what a rule may use.
"""

from typing import TypeAlias

import numpy as np

from synth_core.lanes import operators  # noqa: F401 (importing it teaches Numba the operators)
from synth_core.lanes.functions import (
    any_lane,
    bits_to_float,
    broadcast,
    consecutive,
    float_to_bits,
    lane_bits,
    lane_value,
    select,
    shifted,
    sqrt,
    sums_of_eight,
    to_float,
    to_int,
)
from synth_core.lanes.memory import load, load_quad, prefetch, store, store_quad
from synth_core.lanes.values import LANES

# A rule is annotated, and checked by mypy, as its scalar form. These names mark the values that may have lanes.
Float: TypeAlias = np.float32
Int: TypeAlias = int | np.int32 | np.int64  # 32 bits in each lane
Mask: TypeAlias = bool | np.bool_
Index: TypeAlias = int  # one index, or `consecutive` ones

__all__ = [
    "LANES",
    "Float",
    "Index",
    "Int",
    "Mask",
    "any_lane",
    "bits_to_float",
    "broadcast",
    "consecutive",
    "float_to_bits",
    "lane_bits",
    "lane_value",
    "load",
    "load_quad",
    "prefetch",
    "select",
    "shifted",
    "sqrt",
    "store",
    "store_quad",
    "sums_of_eight",
    "to_float",
    "to_int",
]
