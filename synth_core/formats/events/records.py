"""Reading a file that has a header, and then a record of one size for each event."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from synth_core.formats.events.stream import Origin

RECORDS_AT_ONCE = 1 << 16


def read_records(path: Path, header_bytes: int, dtype: np.dtype, origin: Origin) -> Iterator[np.ndarray]:
    """The records, a block at a time. Half of one at the end becomes a warning."""
    with path.open("rb") as file:
        file.seek(header_bytes)
        while data := file.read(RECORDS_AT_ONCE * dtype.itemsize):
            count, spare_bytes = divmod(len(data), dtype.itemsize)
            if spare_bytes:
                origin.warnings.append("is cut off in the middle of an event, which is left out.")
            yield np.frombuffer(data, dtype, count)


def bits(words: np.ndarray, mask: int) -> np.ndarray:
    """The number that these bits of each word hold."""
    lowest_bit = (mask & -mask).bit_length() - 1
    return ((words & mask) >> lowest_bit).astype(np.int16)
