"""What one of a sweep's workers does: make the clips of the cells that share a rendering."""

import functools
from collections.abc import Callable

from synth.config import Config
from synth.cpu_clips import make_on_cpu
from synth.gpu.batches import HostBatch, with_events_unpacked
from synth.gpu.feed import Feed
from synth.gpu.owner import SHARED_GPU
from synth.gpu.request import Request
from synth.plugins import Plugins
from synth.sampling.scenes import SceneSampler
from synth_core.clip import Clip
from synth_core.devices import get_backend
from synth_motions.library import MotionLibrary
from synth_motions.sources import Source

Task = tuple[tuple[int, ...], int]  # the cells that share a rendering, and the clip's index
Made = list[tuple[Task, list[Clip]]]


class Variants:
    """Samples the scenes of a task. `plans` has each cell's config and test motions."""

    def __init__(self, plans: dict[int, tuple[Config, list[Source]]], plugins: Plugins) -> None:
        self._plans, self._plugins = plans, plugins
        self._samplers = functools.lru_cache(maxsize=2)(self._open_samplers)

    def _open_samplers(self, cells: tuple[int, ...]) -> list[SceneSampler]:
        config, sources = self._plans[cells[0]]
        library = MotionLibrary(config.motion, config.clip.duration_s, {"test": sources})
        return [SceneSampler(self._plans[cell][0], library, self._plugins) for cell in cells]

    def request(self, task: Task) -> Request:
        """One scene for each of the task's cells."""
        samplers = self._samplers(task[0])
        return Request(samplers[0].config, [sampler.sample("test", task[1]) for sampler in samplers], self._plugins)


def _make_on_cpu(variants: Variants, tasks: list[Task]) -> Made:
    requests = map(variants.request, tasks)
    return [(task, make_on_cpu(own.config, own.scenes, own.plugins, own.view)) for task, own in zip(tasks, requests)]


class _GpuMaker:
    def __init__(self, feed: Feed) -> None:
        self._feed, self.close = feed, feed.close

    def __call__(self, tasks: list[Task]) -> Made:
        return [(task, list(map(with_events_unpacked, clips))) for task, _, clips in self._feed.make(tasks, HostBatch)]


def open_maker(open_variants: Callable[[], Variants], helpers: int, device: str) -> Callable[[list[Task]], Made]:
    """The function that makes some tasks' clips on a device, as NumPy arrays. The models may share a GPU."""
    if device == "cpu":
        return functools.partial(_make_on_cpu, open_variants())
    return _GpuMaker(Feed(open_variants, get_backend(device), helpers, SHARED_GPU))
