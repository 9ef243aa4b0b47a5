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

from synth_core.devices import gpu_count
from synth_core.errors import SynthError
from synth_core.processes import end_with_parent

TASKS_AHEAD = 2  # submitted for each worker: it never waits, and results do not pile up
# Given a device, makes the function that does a task. It is pickled, and called once in each process.
# If that function has a `close`, it is called once the tasks are done, or its process is ended.
WorkerFactory = Callable[[str], Callable[[Any], Any]]
# loky takes a process that has grown by 300 MB to be leaking, and starts another. In these variables, it never does.
NEVER_RESTART = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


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


def worker_died() -> SynthError:
    """The error for a pool that has lost a process."""
    return SynthError(
        "A worker died, most likely killed for want of memory. All finished work is kept: "
        "run the same command again, with fewer --workers."
    )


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
    """This machine's worker processes. With `workers` as None, there is one for each core.

    On GPUs, one process owns each GPU and does its tasks, and the other processes are the owners' helpers.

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
    def _processes(self) -> int:
        return loky.cpu_count() if self.workers is None else max(1, self.workers)

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        return self._processes if self.device == "cpu" else min(self._processes, len(self._devices))

    @property
    def helpers(self) -> int:
        """How many more processes each running task may start."""
        return self._processes // self.slots - 1

    def run(self, factory: WorkerFactory, tasks: Sequence[Any]) -> Generator[Any, None, None]:
        """Do the tasks, and yield each result as it is ready."""
        workers = min(self.slots, len(tasks))
        if workers <= 1:
            with one_thread(), contextlib.ExitStack() as stack:
                work = factory(self._devices[0])
                stack.callback(getattr(work, "close", lambda: None))
                yield from map(work, tasks)
            return
        turns, waiting = get_context().SimpleQueue(), iter(tasks)
        for name in self._devices:
            turns.put(name)
        variables = None if self.device == "cpu" else NEVER_RESTART  # A new owner could take another's GPU.
        start = factory, turns, os.getpid()
        pool = loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=start, env=variables)
        try:
            running = {pool.submit(_do, task) for task in itertools.islice(waiting, TASKS_AHEAD * workers)}
            self.while_starting()
            while running:
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in finished)
                running |= {pool.submit(_do, task) for task in itertools.islice(waiting, len(finished))}
        except loky.BrokenProcessPool:
            raise worker_died() from None
        finally:
            pool.shutdown(kill_workers=True)
