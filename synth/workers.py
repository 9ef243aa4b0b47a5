"""Running tasks on all of a machine's cores and GPUs, or on a Ray cluster's."""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from typing import Any

import cv2
import loky
from loky.backend.context import get_context
from threadpoolctl import threadpool_limits

from synth_core.devices import gpu_count, workers_that_fit
from synth_core.errors import SynthError
from synth_core.processes import end_with_parent

GPU_MEMORY_SHARE = 0.75  # that workers fill by default. The rest is for a display, or a model that scores their clips.
TASKS_AHEAD = 2  # submitted for each worker: it never waits, and results do not pile up
# Given a device, makes the function that does a task. It is pickled, and called once in each process.
WorkerFactory = Callable[[str], Callable[[Any], Any]]


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Clips are the unit of parallel work, and a threaded BLAS would round differently for each thread count."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


_work: Callable[[Any], Any]
_worker_lifetime = contextlib.ExitStack()


def _start_worker(factory: WorkerFactory, devices: "loky.Queue", parent: int) -> None:
    global _work
    end_with_parent(parent)
    _worker_lifetime.enter_context(one_thread())
    device = devices.get()
    devices.put(device)  # Back at the end of the queue, so that the workers take the devices in turn.
    _work = factory(device)


def _do(task: Any) -> Any:
    return _work(task)


@dataclass(frozen=True)
class Machine:
    """This machine's worker processes. With `workers` as None, there is one for each core,
    or as many as fit in the GPUs' memory.

    This process calls `while_starting` when it would otherwise only wait for its workers to start.
    """

    device: str
    workers: int | None
    while_starting: Callable[[], None] = lambda: None
    shares_our_disk = True

    @property
    def _devices(self) -> list[str]:
        return [f"cuda:{gpu}" for gpu in range(gpu_count())] if self.device == "cuda" else [self.device]

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        if self.workers is not None:
            return max(1, self.workers)
        if self.device == "cpu":
            return loky.cpu_count()
        # Workers take the GPUs in turn, so the smallest sets the number for all.
        per_gpu = min(workers_that_fit(device, GPU_MEMORY_SHARE) for device in self._devices)
        return min(loky.cpu_count(), per_gpu * len(self._devices))

    def run(self, factory: WorkerFactory, tasks: Sequence[Any]) -> Generator[Any, None, None]:
        """Do the tasks, and yield each result as it is ready."""
        workers = min(self.slots, len(tasks))
        if workers <= 1:
            with one_thread():
                yield from map(factory(self._devices[0]), tasks)
            return
        turns, waiting = get_context().SimpleQueue(), iter(tasks)
        for name in self._devices:
            turns.put(name)
        pool = loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(factory, turns, os.getpid()))
        try:
            running = {pool.submit(_do, task) for task in itertools.islice(waiting, TASKS_AHEAD * workers)}
            self.while_starting()
            while running:
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in finished)
                running |= {pool.submit(_do, task) for task in itertools.islice(waiting, len(finished))}
        except loky.BrokenProcessPool:
            raise SynthError(
                "A worker died, most likely killed for want of memory. All finished work is kept: "
                "run the same command again, with fewer --workers."
            ) from None
        finally:
            pool.shutdown(kill_workers=True)
