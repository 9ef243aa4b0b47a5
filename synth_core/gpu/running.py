"""Running many programs on a GPU at once: one upload, and one launch for each step that they have in common."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from synth_core.backend import Buffer
from synth_core.gpu.arrays import aligned
from synth_core.gpu.kernel import TABLE_COLUMNS, GpuKernel
from synth_core.gpu.packing import WORD_BYTES
from synth_core.gpu.plan import FIRST_OWN_BUFFER, KEPT, TEMPORARY, UPLOADED, Launch, Program

_WARP_THREADS = 32
_MOST_RESIDENT_BYTES = 1 << 27
_ROW_BYTES = TABLE_COLUMNS * WORD_BYTES
_WORK_HEADROOM = 1.25  # so that a batch that is a little larger than the last needs no new memory

# It takes a kernel, its jobs' layout, the address and rows of the table of jobs, and the items in all.
Launcher = Callable[[GpuKernel, str, int, int, int], None]


class Device(Protocol):
    """What a `Runner` needs of a GPU. `CudaBackend` has it."""

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        """An unfilled tensor on the GPU."""

    def pinned(self, size_bytes: int) -> Buffer:
        """Unfilled bytes on the host, for `upload`."""

    def upload(self, pinned: Buffer, on_device: Buffer) -> None:
        """Queue a copy."""

    def launcher(self) -> AbstractContextManager[Launcher]:
        """Gives the function that queues a launch."""


def _tables(programs: Sequence[Program], upload_addresses: list[int]) -> dict[Launch, list[tuple[int, int, int]]]:
    """Each launch's table, in the order in which they run."""
    tables: dict[Launch, list[tuple[int, int, int]]] = defaultdict(list)
    for program, address in zip(programs, upload_addresses):
        for launch, jobs in program.launches.items():
            table = tables[launch]
            for items, offset_bytes in jobs:
                first_item = -(-table[-1][1] // _WARP_THREADS) * _WARP_THREADS if table else 0
                table.append((first_item, first_item + items, address + offset_bytes))
    return dict(sorted(tables.items(), key=lambda entry: entry[0].place))


class Runner:
    """Holds what stays on a GPU from batch to batch: the resident arrays, and the programs' working memory."""

    def __init__(self, backend: Device, most_work_bytes: int = 0) -> None:
        self._backend, self._most_work_bytes = backend, most_work_bytes
        self._residents: dict[bytes, Buffer] = {}
        self._work = backend.empty((0,), np.uint8)

    def run(self, programs: Sequence[Program], outputs: Sequence[dict[int, int]]) -> None:
        """Queue the programs, and wait for nothing. `outputs` has each program's addresses for them, by buffer."""
        jobs = sum(len(jobs) for program in programs for jobs in program.launches.values())
        if not jobs:
            return
        self._make_room(sum(program.work_bytes for program in programs))
        # The upload holds the launches' tables, and then each program's own.
        starts = np.cumsum([aligned(jobs * _ROW_BYTES), *(len(program.upload) for program in programs)]).tolist()
        on_device, on_host = self._backend.empty((starts[-1],), np.uint8), self._backend.pinned(starts[-1])
        staged, upload_addresses = on_host.numpy(), [on_device.data_ptr() + start for start in starts]

        work_address = self._work.data_ptr()
        for number, program in enumerate(programs):
            own = staged[starts[number] : starts[number + 1]]
            own[:] = program.upload
            addresses = self._addresses(program, upload_addresses[number], work_address, outputs[number])
            words, buffers = program.pointers.T
            own.view(np.int64)[words] += addresses[buffers]
            work_address += program.work_bytes
        tables = _tables(programs, upload_addresses)
        rows = [row for table in tables.values() for row in table]
        np.ndarray((jobs, TABLE_COLUMNS), np.int64, staged)[:] = rows
        self._backend.upload(on_host, on_device)

        table_address = on_device.data_ptr()
        with self._backend.launcher() as launch:
            for (_, kernel, layout), table in tables.items():
                launch(kernel, layout, table_address, len(table), table[-1][1])
                table_address += len(table) * _ROW_BYTES

    def _make_room(self, work_bytes: int) -> None:
        if sum(map(len, self._residents.values())) > _MOST_RESIDENT_BYTES:
            self._residents.clear()
        if work_bytes > len(self._work):
            self._work = None  # First, so that torch can give its memory back.
            size_bytes = max(work_bytes, min(int(_WORK_HEADROOM * work_bytes), self._most_work_bytes))
            self._work = self._backend.empty((size_bytes,), np.uint8)

    def _addresses(self, program: Program, upload: int, work: int, outputs: dict[int, int]) -> np.ndarray:
        """The address of each of a program's buffers."""
        addresses = np.zeros(FIRST_OWN_BUFFER + len(program.residents) + len(program.outputs), np.int64)
        addresses[[UPLOADED, KEPT, TEMPORARY]] = upload, work, work + program.kept_bytes
        for buffer, (digest, contents) in program.residents.items():
            addresses[buffer] = self._resident(digest, contents).data_ptr()
        for buffer in program.outputs:
            addresses[buffer] = outputs[buffer]
        return addresses

    def _resident(self, digest: bytes, contents: np.ndarray) -> Buffer:
        if digest not in self._residents:
            on_host = self._backend.pinned(len(contents))
            on_host.numpy()[:] = contents
            self._residents[digest] = self._backend.empty(contents.shape, np.uint8)
            self._backend.upload(on_host, self._residents[digest])
        return self._residents[digest]
