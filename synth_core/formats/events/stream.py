"""Events on their way to or from a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

READ_EVENTS = 1 << 20


@dataclass(frozen=True)
class EventStream:
    """Events as blocks that are made or read on demand, with what a file says about them."""

    width: int  # 0 where a file does not say
    height: int
    blocks: Iterable[np.ndarray]  # at least one, which may be empty
    start_us: int = 0
    end_us: Callable[[], int] = lambda: 0  # known once the blocks have run out
    notes: dict[str, str] = field(default_factory=dict)  # kept by the formats that have room for them
