"""What the stages that take a recording block by block have in common: the filters and the EROS surface."""

import numpy as np

from synth_core.errors import SynthError
from synth_core.events import Events, events_to_host, field_names

Size = tuple[int, int]  # height, width

LONG_AGO_US = -(2**62)  # Before any event, and far enough from int64's end that differences do not overflow.


class BlockReader:
    """Brings each block of a recording to the host, and checks it, since compiled loops check no index."""

    def __init__(self, size: Size) -> None:
        if len(size) != 2 or min(size) < 1:
            raise SynthError(f"size must be the sensor's (height, width), and is {size}.")
        self._height, self._width = size
        self._latest_us = LONG_AGO_US

    def read(self, events: Events) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The x, y and time of the next block's events, as contiguous int64 arrays."""
        if not isinstance(events, np.ndarray | dict) or not {*"xytp"} <= {*field_names(events)}:
            raise SynthError("Events must be a structured array or a dict of tensors, with the fields x, y, t and p.")
        on_host = events_to_host(events)
        x, y, t_us = (on_host[name].astype(np.int64) for name in "xyt")
        if len(t_us) == 0:
            return x, y, t_us
        if min(x.min(), y.min()) < 0 or x.max() >= self._width or y.max() >= self._height:
            raise SynthError(f"Events must lie within the size (height, width) = {(self._height, self._width)}.")
        if t_us[0] < self._latest_us or (t_us[1:] < t_us[:-1]).any():
            raise SynthError("Events must be sorted by time, within each block and from one block to the next.")
        self._latest_us = int(t_us[-1])
        return x, y, t_us
