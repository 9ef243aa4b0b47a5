"""Writing down what a GPU is to do for one clip: its memory, and its kernels in order."""

import contextlib
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from synth_core.backend import is_tensor
from synth_core.gpu.arrays import ArraySpec, DeviceArray, aligned
from synth_core.gpu.kernel import MOST_ITEMS, GpuKernel
from synth_core.gpu.packing import WORD_BYTES, PackedJobs

# The buffers that every plan has. The first starts at address 0, for tensors that exist already.
ANYWHERE, UPLOADED, KEPT, TEMPORARY, FIRST_OWN_BUFFER = range(5)


class Launch(NamedTuple):
    """Steps with the same `Launch` run as one, whichever plans they are in. Launches run in the order of `place`."""

    place: tuple[int, ...]
    kernel: GpuKernel
    layout: str  # the `repr` of its jobs' layout


@dataclass(frozen=True)
class Program:
    """A finished plan, as plain data."""

    upload: np.ndarray  # uint8: its arrays, and then its jobs
    pointers: np.ndarray  # (P, 2): each word of `upload` that is an offset, and the buffer that it is in
    launches: dict[Launch, list[tuple[int, int]]]  # for each job: its items, and its offset in `upload`
    kept_bytes: int
    temporary_bytes: int
    residents: dict[int, tuple[bytes, np.ndarray]]  # by buffer: a digest, and the bytes
    outputs: dict[int, ArraySpec]  # by buffer. Whoever runs the program gives their memory.

    @property
    def work_bytes(self) -> int:
        """The memory that it needs while it runs, beside its upload and its outputs."""
        return self.kept_bytes + self.temporary_bytes


class Plan:
    """A NumPy array in a job is uploaded with the plan. All other memory is asked for here, and starts unfilled."""

    def __init__(self) -> None:
        self.steps = Steps(self, ())
        self._jobs = PackedJobs(self.on_device)
        self._launches: dict[Launch, list[tuple[int, int]]] = defaultdict(list)
        self._layouts: dict[tuple, str] = {}
        self._used_bytes = dict.fromkeys((UPLOADED, KEPT, TEMPORARY), 0)
        self._most_temporary_bytes = 0
        self._uploads: dict[int, tuple[np.ndarray, DeviceArray]] = {}  # by `id`, so that each goes once
        self._own_buffers = itertools.count(FIRST_OWN_BUFFER)
        self._residents: dict[int, tuple[bytes, np.ndarray]] = {}
        self._outputs: dict[int, ArraySpec] = {}

    def _allocate(self, buffer: int, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        array = DeviceArray(buffer, self._used_bytes[buffer], shape, dtype)
        self._used_bytes[buffer] += aligned(array.nbytes)
        self._most_temporary_bytes = max(self._most_temporary_bytes, self._used_bytes[TEMPORARY])
        return array

    def kept(self, shape: tuple[int, ...], dtype: Any = np.float32) -> DeviceArray:
        """An array that is its own from the first step to the last."""
        return self._allocate(KEPT, shape, dtype)

    def temporary(self, shape: tuple[int, ...], dtype: Any = np.float32) -> DeviceArray:
        """An array whose memory is used again once the innermost `scope` has ended."""
        return self._allocate(TEMPORARY, shape, dtype)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """All steps that use this scope's temporary arrays must come before those that use a later scope's."""
        used_before = self._used_bytes[TEMPORARY]
        yield
        self._used_bytes[TEMPORARY] = used_before

    def output(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        """An array that outlives the run, in a buffer of its own."""
        array = DeviceArray(next(self._own_buffers), 0, shape, dtype)
        self._outputs[array.buffer] = ArraySpec(array.shape, array.dtype)
        return array

    def resident(self, contents: np.ndarray) -> DeviceArray:
        """An array that many clips share, and no kernel changes. It is uploaded once, and stays on the device."""
        as_bytes = np.ascontiguousarray(contents).reshape(-1).view(np.uint8)
        array = DeviceArray(next(self._own_buffers), 0, contents.shape, contents.dtype)
        self._residents[array.buffer] = hashlib.sha256(as_bytes.data).digest(), as_bytes
        return array

    def on_device(self, array: Any) -> DeviceArray:
        """Where a NumPy array will be once it is uploaded, or where a contiguous tensor is."""
        if isinstance(array, DeviceArray):
            return array
        if is_tensor(array) and array.is_contiguous():
            return DeviceArray(ANYWHERE, array.data_ptr(), array.shape, str(array.dtype).removeprefix("torch."))
        if not isinstance(array, np.ndarray) or array.dtype == np.float64:
            raise TypeError(f"A job takes integers, float32 and contiguous arrays, and no doubles: {array!r}")
        if id(array) not in self._uploads:
            self._uploads[id(array)] = array, self._allocate(UPLOADED, array.shape, array.dtype)
        return self._uploads[id(array)][1]

    def add_job(self, place: tuple[int, ...], kernel: GpuKernel, items: int, job: Any) -> None:
        """For `Steps`, which knows the place."""
        if items >= MOST_ITEMS:
            raise ValueError(f"{kernel.name} has {items:,} items in one job.")
        offset_bytes = WORD_BYTES * len(self._jobs.words)
        layout = self._jobs.add(job)
        if layout not in self._layouts:
            self._layouts[layout] = repr(layout)
        self._launches[Launch(place, kernel, self._layouts[layout])].append((int(items), offset_bytes))

    def finish(self) -> Program:
        """The program. Only now are the NumPy arrays read."""
        jobs_start = self._used_bytes[UPLOADED]
        upload = np.zeros(aligned(jobs_start + WORD_BYTES * len(self._jobs.words)), np.uint8)
        for contents, array in self._uploads.values():
            np.ndarray(array.shape, array.dtype, upload, array.offset_bytes)[...] = contents
        np.ndarray(len(self._jobs.words), np.uint64, upload, jobs_start)[:] = self._jobs.words
        return Program(
            upload=upload,
            pointers=np.array(self._jobs.pointers, np.int64).reshape(-1, 2) + [jobs_start // WORD_BYTES, 0],
            launches={
                launch: [(items, jobs_start + offset_bytes) for items, offset_bytes in jobs]
                for launch, jobs in self._launches.items()
            },
            kept_bytes=self._used_bytes[KEPT],
            temporary_bytes=self._most_temporary_bytes,
            residents=self._residents,
            outputs=self._outputs,
        )


class Steps:
    """A sequence of steps, each of which starts when the one before it is done.

    Steps are numbered, and those of several clips share a launch where their numbers and kernels are the same. So add
    a step that only some clips need with no items, and put a run of steps whose length varies in a `group`.
    """

    def __init__(self, plan: Plan, place: tuple[int, ...]) -> None:
        self._plan, self._place, self._numbers = plan, place, itertools.count()

    def add(self, kernel: GpuKernel, items: int, job: Any) -> None:
        """Add a step that calls `kernel(job, item)` for each item."""
        self.add_all(kernel, [(items, job)])

    def add_all(self, kernel: GpuKernel, jobs: Iterable[tuple[int, Any]]) -> None:
        """Add one step for any number of jobs, each with its items, that do not depend on one another."""
        place = (*self._place, next(self._numbers))
        for items, job in jobs:
            if items:
                self._plan.add_job(place, kernel, items, job)

    def group(self) -> "Steps":
        """Add a step that is a sequence itself. It can be filled in later."""
        return Steps(self._plan, (*self._place, next(self._numbers)))

    def beside(self) -> "Steps":
        """A sequence that starts where this one does, for work that is independent of it, and shares its launches."""
        return Steps(self._plan, self._place)
