"""What one of `generate`'s workers does with its share of the clips, on the CPU or on a GPU."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from synth.config import Config
from synth.cpu_clips import make_on_cpu
from synth.gpu.batches import HostBatch, with_events_unpacked
from synth.gpu.feed import Feed
from synth.gpu.owner import MOST_CLIPS_IN_A_BATCH
from synth.gpu.request import Request
from synth.plugins import Plugins
from synth.sampling.scenes import SceneSampler
from synth_core.clip import Clip
from synth_core.devices import get_backend
from synth_core.formats.clip_files import clip_path, encode_clip, store_clip
from synth_motions.library import MotionLibrary, Screening
from synth_motions.sources import Source

Job = tuple[str, int]  # split and index
Place = tuple[str, int, int]  # and view


@dataclass
class Done:
    """What came of some jobs."""

    unstored: dict[Place, bytes] = field(default_factory=dict)
    clips: int = 0
    size_bytes: int = 0
    screenings: dict[str, Screening] = field(default_factory=dict)  # of the motions first read for these clips

    def add(self, other: "Done") -> None:
        """Count another's in."""
        self.unstored |= other.unstored
        self.clips += other.clips
        self.size_bytes += other.size_bytes
        self.screenings |= other.screenings


class DatasetClips:
    """Samples a dataset's scenes, and stores its clips. With no folder, the files' contents go back to the caller."""

    def __init__(self, config: Config, sides: dict[str, list[Source]], plugins: Plugins, folder: Path | None) -> None:
        self._sampler = SceneSampler(config, MotionLibrary(config.motion, config.clip.duration_s, sides), plugins)
        self._sample = functools.lru_cache(maxsize=1)(self._sampler.sample_with_screenings)  # for a rig's views
        self._folder = folder

    def request(self, place: Place) -> Request:
        """One view of a clip. Its notes are the screenings of the motions that were first read for it."""
        split, index, view = place
        scene, screenings = self._sample(split, index)
        return Request(self._sampler.config, [scene], self._sampler.plugins, view, screenings)

    def store(self, clips: dict[Place, Clip]) -> Done:
        """Compress and write clips, in their order."""
        done = Done()
        for place, clip in clips.items():
            contents = encode_clip(with_events_unpacked(clip))
            done.add(Done(clips=int(place[2] == 0), size_bytes=len(contents)))
            if self._folder:
                store_clip(clip_path(self._folder, *place), contents)
            else:
                done.unstored[place] = contents
        return done


def _places(jobs: list[Job], views: int) -> list[Place]:
    """The first camera's file comes last, as it marks the clip as made."""
    return [(*job, view) for job in jobs for view in reversed(range(views))]


def _make_on_cpu(dataset: DatasetClips, views: int, jobs: list[Job]) -> Done:
    done = Done()
    for place in _places(jobs, views):
        request = dataset.request(place)
        (clip,) = make_on_cpu(request.config, request.scenes, request.plugins, request.view)
        done.add(dataset.store({place: clip}))
        done.screenings |= request.notes
    return done


class _GpuMaker:
    """Owns a GPU. Its helpers plan the next batches and write the last, while that draws one."""

    def __init__(self, feed: Feed, views: int) -> None:
        self._feed, self._views, self.close = feed, views, feed.close

    def __call__(self, jobs: list[Job]) -> Done:
        done, helpers = Done(), self._feed.helpers
        writing: deque[Callable[[], Any]] = deque()

        def wait_until_writing(at_most: int) -> None:
            while len(writing) > at_most:
                stored, release = writing.popleft()()
                done.add(stored)
                release()

        views_of_job: dict[Place, Clip] = {}
        for place, screenings, (clip,) in self._feed.make(_places(jobs, self._views), HostBatch):
            done.screenings |= screenings
            views_of_job[place] = clip
            if len(views_of_job) == self._views:
                writing.append(helpers.submit(DatasetClips.store, views_of_job))
                views_of_job = {}
                wait_until_writing(helpers.most_calls(DatasetClips.store, MOST_CLIPS_IN_A_BATCH) - 1)
        wait_until_writing(0)
        return done


def open_maker(
    open_dataset: Callable[[], DatasetClips], views: int, helpers: int, device: str
) -> Callable[[list[Job]], Done]:
    """The function that does a worker's jobs on a device. A GPU's has so many `helpers`."""
    if device == "cpu":
        return functools.partial(_make_on_cpu, open_dataset(), views)
    return _GpuMaker(Feed(open_dataset, get_backend(device), helpers), views)
