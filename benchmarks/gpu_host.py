"""The CPU time that a standard clip costs the process that owns the GPU, and a helper. The GPU is a stub."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from benchmarks.measure import Keys, report
from benchmarks.stub_gpu.backend import StubBackend
from synth import clip_makers, streams
from synth.config import make_config
from synth.generation import open_sampler
from synth.gpu.owner import MOST_CLIPS_IN_A_BATCH, GpuOwner
from synth.plugins import Plugins
from synth.workers import one_thread

# Until so many clips have passed, buffers and mailboxes are still being made, and touched for the first time.
_WARMING_CLIPS, _TIMED_CLIPS = 5 * MOST_CLIPS_IN_A_BATCH, 3 * MOST_CLIPS_IN_A_BATCH
_PLANNED_CLIPS = 16


def _report(name: str, work: Callable[[], object], clips: int) -> None:
    started_s = time.process_time()  # It counts all of this process's threads, and none of its helpers.
    work()
    report(name, f"{1000 * (time.process_time() - started_s) / clips:.2f}")


def _jobs(count: int) -> list[clip_makers.Job]:
    return [("train", index) for index in range(count)]


def run(keys: Keys, folder: Path) -> None:
    config, backend = make_config({"preset": "standard", "motions": keys["motions"]}), StubBackend()
    sampler = open_sampler(config)
    open_dataset = functools.partial(clip_makers.DatasetClips, config, sampler.library.sides, Plugins(), folder)
    report("CPU milliseconds a standard clip, with no GPU", "")

    clips = streams.fresh_clips(sampler, "cuda", "stream", itertools.count(), helpers=1)
    with mock.patch.object(streams, "get_backend", lambda _: backend), contextlib.closing(clips):
        list(itertools.islice(clips, _WARMING_CLIPS))
        _report("the GPU's owner, in a stream", lambda: list(itertools.islice(clips, _TIMED_CLIPS)), _TIMED_CLIPS)

    with mock.patch.object(clip_makers, "get_backend", lambda _: backend):
        make = clip_makers.open_maker(open_dataset, views=1, helpers=1, device="cuda")
    with contextlib.closing(make):
        make(_jobs(_WARMING_CLIPS))
        _report("the GPU's owner, in generate", lambda: make(_jobs(_TIMED_CLIPS)), _TIMED_CLIPS)

    owner = GpuOwner(backend, open_dataset().request)
    with one_thread():
        upload = owner.plan(("test", 0, 0)).program.upload
        places = [(*job, 0) for job in _jobs(_PLANNED_CLIPS)]
        _report("a helper, to sample and plan", lambda: list(map(owner.plan, places)), _PLANNED_CLIPS)
    report("megabytes uploaded", f"{len(upload) / 1e6:.1f}")
