"""The backend of a process that has the stub driver."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from synth_core.cuda_backend import CudaBackend

EVENTS_IN_A_CLIP = 750_000  # A standard clip has 0.5 to 1 million.


class StubBackend(CudaBackend):
    """It replaces just what torch cannot do with no GPU, and `counts` those calls."""

    def __init__(self, memory_bytes: float = 80e9) -> None:
        super().__init__("meta")
        self.counts: Counter[str] = Counter()
        self._memory_bytes = int(memory_bytes)
        self._unused: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)

    def free_bytes(self) -> int:
        return self._memory_bytes

    def stream_handle(self) -> int:
        return 0

    def _host_bytes(self, size_bytes: int, use: str) -> np.ndarray:
        """As torch's pinned memory, it comes in powers of two, and is used again."""
        unused = self._unused[use, size_bytes.bit_length()]
        block = unused.pop() if unused else np.full(1 << size_bytes.bit_length(), 0, np.uint8)
        lent = np.frombuffer(memoryview(block), np.uint8, size_bytes)
        weakref.finalize(lent, unused.append, block)
        return lent

    def pinned(self, size_bytes: int) -> torch.Tensor:
        return torch.from_numpy(self._host_bytes(size_bytes, "uploads"))

    def upload(self, pinned: torch.Tensor, on_device: torch.Tensor) -> None:
        self.counts.update(uploads=1, uploaded_bytes=len(pinned))

    def download(self, on_device: torch.Tensor) -> np.ndarray:
        self.counts.update(downloads=1, downloaded_bytes=on_device.nbytes)
        dtype: Any = str(on_device.dtype).removeprefix("torch.")
        on_host = (
            self._host_bytes(on_device.nbytes, f"{on_device.ndim}-D downloads").view(dtype).reshape(on_device.shape)
        )
        if on_host.ndim == 2:  # the sensors' tallies
            on_host[:] = EVENTS_IN_A_CLIP, 0
        return on_host

    def mark(self) -> Callable[[], None]:
        return lambda: self.counts.update(waits=1)
