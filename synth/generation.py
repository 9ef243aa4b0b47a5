"""`synth generate`: work out what a folder lacks, and make it."""

import contextlib
import functools
import hashlib
import logging
import math
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from synth.clip_makers import DatasetClips, Job, open_maker
from synth.cluster import open_workers
from synth.config import ClipConfig, Config, make_config
from synth.dataset.disk_space import check_disk_space
from synth.dataset.manifest import SPLITS, Manifest, check_remake, missing_clips, remove_scraps, start_or_join
from synth.pipeline import check_can_record
from synth.plugins import Plugins
from synth.release import GENERATOR_VERSION
from synth.sampling.rigs import view_configs
from synth.sampling.scenes import SceneSampler
from synth.workers import Machine
from synth_core.formats.clip_files import FORMAT_VERSION, clip_path, store_clip
from synth_core.overrides import merged
from synth_core.progress import progress_bar
from synth_emulators.emulation import emulate
from synth_motions.body_files import OPEN_BODY_FILES
from synth_motions.library import MotionLibrary, report_screenings

log = logging.getLogger("synth")

_TEST_CLIPS_PER_TRAINING_CLIP = 2 / 15
_PIXELS_PER_TASK = 1 << 20  # Small clips go to a worker several at a time.
# A GPU idles as each task starts and ends. But progress shows only then, and files that go back to us wait in memory.
_MOST_CLIPS_PER_GPU_TASK, _PIXELS_PER_GPU_TASK, _UNSTORED_PIXELS_PER_GPU_TASK = 1024, 1 << 30, 1 << 28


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

    with open_workers(config, plugins) as workers:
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


def _compile_the_sensor() -> None:
    """Workers need the sensor's kernel last. On a first run, it is compiled here while they compile the renderer's."""
    emulate(np.ones((2, 1, 1), np.float32), fps=100, sensor="ideal", device="cpu")


def _clips_per_task(clip: ClipConfig, workers: Any, clips: int) -> int:
    label_pixels = clip.width * clip.height * clip.frames
    if workers.device == "cpu":
        size = 1 if clip.makes("events") else _PIXELS_PER_TASK // label_pixels
        return max(1, min(size, clips // workers.slots))
    size = (_PIXELS_PER_GPU_TASK if workers.shares_our_disk else _UNSTORED_PIXELS_PER_GPU_TASK) // label_pixels
    return max(1, min(size, _MOST_CLIPS_PER_GPU_TASK, math.ceil(clips / workers.slots)))


def make_clips(sampler: SceneSampler, folder: Path, workers: Any, jobs: list[Job]) -> None:
    """Make and store these clips on the workers, with a progress bar."""
    if not jobs:
        return
    config, clip = with_absolute_paths(sampler.config), sampler.config.clip
    screenings, size_bytes, start_s = dict(sampler.library.screenings), 0, time.perf_counter()
    size = _clips_per_task(clip, workers, len(jobs))
    if isinstance(workers, Machine) and workers.device == "cpu" and clip.makes("events"):
        workers = replace(workers, while_starting=_compile_the_sensor)
    stored_in = folder.absolute() if workers.shares_our_disk else None
    open_dataset = functools.partial(DatasetClips, config, sampler.library.sides, sampler.plugins, stored_in)
    factory = functools.partial(open_maker, open_dataset, 1 + len(config.camera.others), min(workers.helpers, size - 1))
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
