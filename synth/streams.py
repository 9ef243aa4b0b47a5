"""An endless `IterableDataset` of fresh clips, with no disk."""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import loky
import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

import synth_core.batches  # noqa: F401  It teaches `DataLoader` to collate clips.
from synth.gpu.batches import DeviceBatch, UnsortedDeviceBatch
from synth.gpu.feed import Feed
from synth.gpu.owner import SHARED_GPU
from synth.gpu.request import device_for
from synth.gpu.sequences import SceneSequence
from synth.pipeline import make_clip
from synth.sampling.scenes import SceneSampler
from synth.views import check_view
from synth_core.clip import Clip
from synth_core.devices import device_of_rank, get_backend, gpu_count
from synth_core.errors import SynthError

log = logging.getLogger("synth")

_MOST_LOADER_WORKERS = 256
_FORKED = (
    "A forked loader worker cannot use the GPU. To render there, give the DataLoader "
    'multiprocessing_context="spawn", or num_workers=0.'
)


def rank_and_count() -> tuple[int, int]:
    """This process's rank in a distributed job, and how many ranks there are."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class _EpochCounter:
    """Counts the iterations over a stream, also those that run on loader workers' copies of it."""

    def __init__(self) -> None:
        # A row for each number of workers and a column for each worker. No cell has two writers, so none needs a lock.
        self._begun = torch.zeros((_MOST_LOADER_WORKERS + 1, _MOST_LOADER_WORKERS), dtype=torch.int32).share_memory_()

    def begin(self, worker: int, workers: int) -> int:
        """Note that a worker starts an iteration, and return how many came before it."""
        if workers > _MOST_LOADER_WORKERS:
            raise SynthError(f"A stream takes at most {_MOST_LOADER_WORKERS} loader workers, and has {workers}.")
        begun = self._begun.numpy()
        by_other_loaders = np.delete(begun, workers, axis=0).max(axis=1).sum()
        epoch = int(begun[workers, worker] + by_other_loaders)
        begun[workers, worker] += 1
        return epoch


class ClipStream(IterableDataset[Clip]):
    """Endless clips of the training motions. Every epoch, rank and loader worker gets other ones."""

    def __init__(
        self,
        sampler: SceneSampler,
        start: int = 0,
        first_epoch: int = 0,
        transform: Callable[[Clip], Any] | None = None,
        view: int = 0,
        sort_events: bool = True,
    ) -> None:
        check_view(view, 1 + len(sampler.config.camera.others), "The config")
        sampler.check_motions_travel("train")
        sampler.library.name_new_problems()  # Here, so that each loader worker does not name these again.
        self.view, self._sort_events = view, sort_events
        self.sampler, self.transform = sampler, transform
        self._start, self._first_epoch = start, first_epoch
        self._epochs = _EpochCounter()
        self._rank, self._ranks = rank_and_count()
        self._device = device_of_rank(sampler.config.device)
        self._process_id = os.getpid()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A spawned worker unpickles its stream. A forked one does not, and so keeps its parent's process id."""
        vars(self).update(state, _process_id=os.getpid())

    def _usable_device(self, worker: int) -> str:
        """CUDA does not survive a fork, so there `auto` means the CPU."""
        if self._device == "cpu" or self._process_id == os.getpid():
            return self._device
        if self.sampler.config.device != "auto":
            raise SynthError(_FORKED)
        if worker == 0:
            log.warning("The stream renders on the CPU. %s", _FORKED)
        return "cpu"

    def __iter__(self) -> Iterator[Clip]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        epoch = self._first_epoch + self._epochs.begin(worker, workers)
        sequence = f"stream {epoch}" if epoch else "stream"
        indices = itertools.count(self._start + worker * self._ranks + self._rank, workers * self._ranks)
        device = self._usable_device(worker)
        share = SHARED_GPU / workers
        clips = fresh_clips(self.sampler, device, sequence, indices, self.view, None, share, self._sort_events)
        return clips if self.transform is None else map(self.transform, clips)


def fresh_clip(sampler: SceneSampler, device: str, sequence: str, index: int, view: int = 0) -> Clip:
    """Make one clip of a named endless sequence, as tensors on `device`."""
    backend = get_backend(device)
    scene = sampler.sample(sequence, index)
    sampler.library.name_new_problems()
    clip = make_clip(sampler.config, scene, backend, sampler.plugins, view)
    return clip.to(getattr(backend, "device", "cpu"))


def fresh_clips(
    sampler: SceneSampler,
    device: str,
    sequence: str,
    indices: Iterable[int],
    view: int = 0,
    helpers: int | None = None,
    memory_share: float = SHARED_GPU,
    sort_events: bool = True,
) -> Iterator[Clip]:
    """Each `fresh_clip` in turn. A GPU makes them ahead in batches, with `helpers`, which end with the iterator."""
    backend = get_backend(device)
    if device_for(sampler.config, sampler.plugins, device) == "cpu":
        for index in indices:
            yield fresh_clip(sampler, "cpu", sequence, index, view).to(getattr(backend, "device", "cpu"))
        return
    if helpers is None:
        helpers = _spare_cores(sampler.config.workers)
    open_sequence = functools.partial(SceneSequence, sampler, sequence, view)
    with contextlib.closing(Feed(open_sequence, backend, helpers, memory_share)) as feed:
        for made in feed.make(indices, DeviceBatch if sort_events else UnsortedDeviceBatch):
            sampler.library.screenings.update(made.notes)
            sampler.library.name_new_problems()
            yield made.clips[0]


def _spare_cores(workers: int | None) -> int:
    """Of `workers` processes, or else of this rank's share of the machine's cores, all but this one."""
    if workers is None:
        workers = loky.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE") or min(rank_and_count()[1], gpu_count()))
    return max(0, workers - 1)
