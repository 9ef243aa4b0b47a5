"""`synth generate`: work out what a folder lacks, and make it."""

import contextlib
import functools
import hashlib
import itertools
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from synth.cluster import open_workers
from synth.config import Config, make_config
from synth.dataset.disk_space import check_disk_space
from synth.dataset.manifest import SPLITS, Manifest, check_remake, missing_clips, remove_scraps, start_or_join
from synth.pipeline import check_can_record, make_clip
from synth.plugins import Plugins
from synth.release import GENERATOR_VERSION
from synth.sampling.rigs import view_configs
from synth.sampling.scenes import SceneSampler
from synth.workers import Machine
from synth_core.devices import get_backend
from synth_core.formats.clip_files import FORMAT_VERSION, clip_path, encode_clip, store_clip
from synth_core.overrides import merged
from synth_core.progress import progress_bar
from synth_emulators.emulation import emulate
from synth_motions.body_files import OPEN_BODY_FILES
from synth_motions.library import MotionLibrary, Screening, report_screenings
from synth_motions.sources import Source

log = logging.getLogger("synth")

Job = tuple[str, int]  # split and index
_TEST_CLIPS_PER_TRAINING_CLIP = 2 / 15
_PIXELS_PER_TASK = 1 << 20  # Small clips go to a worker several at a time.


def _sha256(items: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(items)).encode()).hexdigest()


def with_absolute_paths(config: Config) -> Config:
    """The config with absolute paths, for a manifest, and for processes that start in another folder."""
    paths = {
        "body.model": None if config.body.model in OPEN_BODY_FILES else config.body.model,
        "camera.file": config.camera.file,
        "scene.textures": config.scene.textures,
        "scene.models": config.scene.models,
        "scene.panoramas": config.scene.panoramas,
    }
    paths["motion.source"] = None if config.motion.source in ("builtin", "cmu") else config.motion.source
    return make_config(config, {key: str(Path(path).expanduser().absolute()) for key, path in paths.items() if path})


def describe(sampler: SceneSampler, device: str, clips: dict[str, int]) -> Manifest:
    """The manifest of a dataset with so many clips on each side."""
    config, sides = with_absolute_paths(sampler.config), sampler.library.sides
    plugins = sampler.plugins.describe()
    image_paths = [*sampler.images, *sampler.place_files.panoramas]
    images = [(Path(image).name, Path(image).stat().st_size) for image in image_paths]
    models = [_sha256(array.tobytes() for array in shape) for shape in sampler.place_files.models]
    camera_path = Path(config.camera.file).read_bytes() if config.camera.file else None
    return {
        "format_version": FORMAT_VERSION,
        "clips": clips,
        "config": merged(config.model_dump(mode="json"), {"n_test": clips["test"], "shard": None, "ray": None}),
        "backend": device.partition(":")[0],
        "generator": GENERATOR_VERSION,
        "body_model": {"name": sampler.model.name, "sha256": sampler.model.digest},
        "motions_sha256": _sha256((source.id, source.size_bytes) for split in SPLITS for source in sides[split]),
        "other_inputs_sha256": _sha256([*images, *models, camera_path]),
        "plugins": list(plugins),
        "plugins_sha256": _sha256(plugins.items()) if plugins else None,
        "motions": {split: [source.id for source in sides[split]] for split in SPLITS},
    }


def open_sampler(config: Config, library: MotionLibrary | None = None, plugins: Plugins = Plugins()) -> SceneSampler:
    """A sampler. It raises for anything that the config needs and cannot have, before a folder is touched."""
    sampler = SceneSampler(config, library, plugins)
    for view_config in view_configs(sampler.config):
        check_can_record(view_config)
    return sampler


def generate(config: Config, folder: Path, plugins: Plugins, config_file: Path | None = None) -> None:
    """Make the clips that a folder lacks. `config_file` is where the config came from, if anywhere."""
    sampler = open_sampler(config, plugins=plugins)
    config = sampler.config
    n_test = round(config.n * _TEST_CLIPS_PER_TRAINING_CLIP) if config.n_test is None else config.n_test
    if not sampler.library.sides["test"]:
        log.warning("The motions cannot be split, as all usable ones fall on one side: making training clips only.")
        n_test = 0
    counts = {"train": config.n, "test": n_test}
    for split in filter(counts.get, SPLITS):
        sampler.check_motions_travel(split)
    if config.motion.source == "builtin":
        log.info("Using the built-in procedural motions. For real motion capture, pass --motions cmu.")
    shard, shards = map(int, (config.shard or "0/1").split("/"))

    def lacking(counts: dict[str, int]) -> list[Job]:
        return [(split, index) for split in SPLITS for index in missing_clips(folder, split, counts[split])]

    with open_workers(config) as workers:
        check_disk_space(view_configs(config), folder, len(lacking(counts)) // shards)
        manifest = describe(sampler, workers.device, counts)
        if config_file:
            check_remake(config_file, manifest)
        counts = start_or_join(folder, manifest)["clips"]
        make_clips(sampler, folder, workers, [job for job in lacking(counts) if job[1] % shards == shard])
    if left := len(lacking(counts)):
        log.info("This shard is done. %s still lacks %d clips of the others.", folder, left)
    else:
        remove_scraps(folder)
        log.info("%s holds %d training and %d test clips.", folder, *counts.values())


@dataclass(frozen=True)
class _Done:
    unstored: dict[tuple[str, int, int], bytes]  # by split, index and view
    clips: int
    size_bytes: int
    screenings: dict[str, Screening]  # of the motions first read for these clips


class _ClipMaker:
    """Makes clips in one process. With no folder, the files' contents go back to the caller."""

    def __init__(
        self, config: Config, sides: dict[str, list[Source]], plugins: Plugins, folder: Path | None, device: str
    ) -> None:
        self._sampler = SceneSampler(config, MotionLibrary(config.motion, config.clip.duration_s, sides), plugins)
        self._folder, self._backend = folder, get_backend(device)

    def __call__(self, jobs: list[Job]) -> _Done:
        sampler, unstored, size_bytes = self._sampler, {}, 0
        screenings = sampler.library.screenings
        known = len(screenings)
        for job in jobs:
            scene = sampler.sample(*job)
            # The first camera's file comes last, as it marks the clip as made.
            for view in reversed(range(len(scene.cameras))):
                contents = encode_clip(make_clip(sampler.config, scene, self._backend, sampler.plugins, view))
                size_bytes += len(contents)
                if self._folder:
                    store_clip(clip_path(self._folder, *job, view), contents)
                else:
                    unstored[*job, view] = contents
        return _Done(unstored, len(jobs), size_bytes, dict(itertools.islice(screenings.items(), known, None)))


def _compile_the_sensor() -> None:
    """Workers need the sensor's kernel last. On a first run, it is compiled here while they compile the renderer's."""
    emulate(np.ones((2, 1, 1), np.float32), fps=100, sensor="ideal", device="cpu")


def make_clips(sampler: SceneSampler, folder: Path, workers: Any, jobs: list[Job]) -> None:
    """Make and store these clips on the workers, with a progress bar."""
    if not jobs:
        return
    config, clip = with_absolute_paths(sampler.config), sampler.config.clip
    screenings, size_bytes, start_s = dict(sampler.library.screenings), 0, time.perf_counter()
    size = 1 if clip.makes("events") else _PIXELS_PER_TASK // (clip.width * clip.height * clip.frames)
    size = max(1, min(size, len(jobs) // workers.slots))
    if isinstance(workers, Machine) and workers.device == "cpu" and clip.makes("events"):
        workers = replace(workers, while_starting=_compile_the_sensor)
    factory = functools.partial(
        _ClipMaker,
        config,
        sampler.library.sides,
        sampler.plugins,
        folder.absolute() if workers.shares_our_disk else None,
    )
    with (
        progress_bar(total=len(jobs)) as progress,
        contextlib.closing(
            workers.run(factory, [jobs[first : first + size] for first in range(0, len(jobs), size)])
        ) as results,
    ):
        for done in results:
            for place, contents in done.unstored.items():
                store_clip(clip_path(folder, *place), contents)
            screenings |= done.screenings
            size_bytes += done.size_bytes
            progress.update(done.clips)
    if config.motion.source != "builtin":
        report_screenings(screenings)
    log.info(
        "Made %d clips (%.1f MB) on %s in %.1f s.",
        len(jobs),
        size_bytes / 1e6,
        workers.device,
        time.perf_counter() - start_s,
    )
