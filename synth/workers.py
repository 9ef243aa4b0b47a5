"""Making clips on all of a machine's cores and GPUs."""

import contextlib
import itertools
import os
import signal
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path

import cv2
import loky
from loky.backend.context import get_context
from threadpoolctl import threadpool_limits

from motions.library import MotionLibrary, Screening
from motions.sources import Source
from synth.config import Config
from synth.dataset.clip_files import clip_path, write_clip
from synth.pipeline import make_clip
from synth.sampling.scenes import SceneSampler
from synth_core.backend import get_backend, gpu_count
from synth_core.errors import SynthError

Job = tuple[str, int]  # split and index
_WORKERS_PER_GPU = 8
_PIXELS_PER_TASK = 1 << 20  # Small clips go to a worker several at a time.


@dataclass(frozen=True)
class Done:
    clips: int
    size_bytes: int
    screenings: dict[str, Screening]  # of the motions first read for these clips


class ClipWriter:
    def __init__(self, sampler: SceneSampler, folder: Path, device: str) -> None:
        self._sampler, self._folder, self._backend = sampler, folder, get_backend(device)

    def write(self, jobs: list[Job]) -> Done:
        screenings, size_bytes = self._sampler.library.screenings, 0
        known = len(screenings)
        for split, index in jobs:
            path = clip_path(self._folder, split, index)
            write_clip(path, make_clip(self._sampler.config, self._sampler.sample(split, index), self._backend))
            size_bytes += path.stat().st_size
        return Done(len(jobs), size_bytes, dict(itertools.islice(screenings.items(), known, None)))


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Clips are the unit of parallel work, and a threaded BLAS would round differently for each thread count."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)


_writer: ClipWriter
_worker_lifetime = contextlib.ExitStack()


def _start_worker(config: Config, sides: dict[str, list[Source]], folder: Path, devices: "loky.Queue", parent: int) -> None:
    global _writer

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends us.
    threading.Thread(target=end_with_parent, daemon=True).start()
    _worker_lifetime.enter_context(_one_thread())
    devices.put(device := devices.get())
    _writer = ClipWriter(SceneSampler(config, MotionLibrary(config.motion, config.clip.duration_s, sides)), folder, device)


def _write_in_worker(jobs: list[Job]) -> Done:
    return _writer.write(jobs)


def write_clips(sampler: SceneSampler, folder: Path, device: str, jobs: list[Job]) -> Generator[Done, None, None]:
    config, clip = sampler.config, sampler.config.clip
    devices = [f"cuda:{gpu}" for gpu in range(gpu_count())] if device == "cuda" else [device]
    most = loky.cpu_count() if device == "cpu" else min(loky.cpu_count(), _WORKERS_PER_GPU * len(devices))
    workers = min(most if config.workers is None else config.workers, len(jobs))
    if workers <= 1:
        writer = ClipWriter(sampler, folder, devices[0])
        with _one_thread():
            yield from (writer.write([job]) for job in jobs)
        return

    size = 1 if clip.makes("events") else _PIXELS_PER_TASK // (clip.width * clip.height * clip.frames)
    size = max(1, min(size, len(jobs) // workers))
    tasks = (jobs[start : start + size] for start in range(0, len(jobs), size))
    turns = get_context().SimpleQueue()
    for name in devices:
        turns.put(name)
    start = config, sampler.library.sides, folder.absolute(), turns, os.getpid()
    pool = loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=start)
    running: set[Future[Done]] = set()
    try:
        while True:
            running |= {pool.submit(_write_in_worker, task) for task in itertools.islice(tasks, 2 * workers - len(running))}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    except loky.BrokenProcessPool:
        raise SynthError(
            "A worker died, most likely killed for want of memory. Every finished clip is kept: "
            "run the same command again, with fewer --workers."
        ) from None
    finally:
        pool.shutdown(kill_workers=True)
