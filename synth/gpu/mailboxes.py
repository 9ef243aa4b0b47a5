"""Passing large arrays between processes, with one copy and no pipe."""

import mmap
import os
import pickle
import tempfile
from typing import IO, Any, NamedTuple

import numpy as np

from synth_core.gpu.arrays import aligned

_HEADROOM = 1.25


class Letter(NamedTuple):
    """What is needed to read a value from a mailbox. It is small."""

    pickled: bytes
    spans: list[tuple[int, int]]  # where the value's arrays start and end


class Mailbox:
    """A file in memory that holds one value at a time, and grows to fit. Used again, it costs no page faults.

    It has no name, so nothing is left of it after a kill. Nor is it in /dev/shm, which containers keep small.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._bytes = file, np.zeros(0, np.uint8)
        self.path = f"/proc/{os.getpid()}/fd/{file.fileno()}"  # by which another process opens it

    @staticmethod
    def create() -> "Mailbox":
        """An empty one."""
        if hasattr(os, "memfd_create"):  # Some builds of Python lack it.
            return Mailbox(open(os.memfd_create("synth"), "r+b"))
        return Mailbox(tempfile.TemporaryFile())

    @property
    def size_bytes(self) -> int:
        """The memory that it has grown to."""
        return os.fstat(self._file.fileno()).st_size

    def _at_least(self, size_bytes: int) -> np.ndarray:
        if size_bytes > len(self._bytes):
            if size_bytes > self.size_bytes:
                self._file.truncate(int(_HEADROOM * size_bytes))
            self._bytes = np.frombuffer(mmap.mmap(self._file.fileno(), 0), np.uint8)
        return self._bytes

    def put(self, value: Any) -> Letter:
        """Write a value over the last one."""
        buffers: list[pickle.PickleBuffer] = []
        pickled, spans, end = pickle.dumps(value, 5, buffer_callback=buffers.append), [], 0
        for buffer in buffers:
            start = aligned(end)
            end = start + buffer.raw().nbytes
            spans.append((start, end))
        memory = self._at_least(end)
        for buffer, (start, end) in zip(buffers, spans):
            memory[start:end] = np.frombuffer(buffer.raw(), np.uint8)
        return Letter(pickled, spans)

    def get(self, letter: Letter) -> Any:
        """The value. Its arrays are the mailbox's own memory, which the next `put` overwrites."""
        memory = self._at_least(letter.spans[-1][1] if letter.spans else 0)
        return pickle.loads(letter.pickled, buffers=[memory[start:end] for start, end in letter.spans])

    def close(self) -> None:
        """Its memory is freed once no array uses it."""
        self._file.close()
