"""`synth generate`: work out what a folder lacks, and make it."""

import contextlib
import errno
import hashlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from motions.library import report_screenings
from renderers.filming import check_renderer
from synth.config import Config
from synth.dataset.clip_files import FORMAT_VERSION
from synth.dataset.manifest import SPLITS, Manifest, claim_folder, missing_clips
from synth.sampling.scenes import SceneSampler
from synth.workers import Job, write_clips
from synth_core.backend import resolve_device
from synth_core.cache import source_digest
from synth_core.errors import SynthError
from synth_core.overrides import merged

log = logging.getLogger("synth")

_TEST_CLIPS_PER_TRAINING_CLIP = 2 / 15
_GENERATOR_SOURCES = (
    *("motions/*.py", "renderers/**/*.py", "synth/sampling/*.py", "synth/pipeline.py", "synth_core/draws.py"),
    *("emulators/kernels/*.py", "emulators/native.py", "emulators/config.py", "synth_core/fast_math.py"),
)


def _sha256(items: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(items)).encode()).hexdigest()


def describe(sampler: SceneSampler, device: str, clips: dict[str, int]) -> Manifest:
    config, sides = sampler.config, sampler.library.sides
    paths = {"body.model": config.body.model, "camera.file": config.camera.file, "scene.textures": config.scene.textures}
    paths["motion.source"] = None if config.motion.source in ("builtin", "cmu") else config.motion.source
    absolute = {key: str(Path(path).expanduser().absolute()) for key, path in paths.items() if path}
    images = [(Path(image).name, Path(image).stat().st_size) for image in sampler.images]
    camera_path = Path(absolute["camera.file"]).read_bytes() if config.camera.file else None
    root = Path(__file__).parent.parent
    return {
        "format_version": FORMAT_VERSION,
        "clips": clips,
        "config": merged(config.model_dump(mode="json"), absolute, {"n_test": clips["test"]}),
        "backend": device.partition(":")[0],
        "generator": source_digest(path for pattern in _GENERATOR_SOURCES for path in root.glob(pattern)),
        "body_model": {"name": sampler.model.name, "sha256": sampler.model.digest},
        "motions_sha256": _sha256((source.id, source.size_bytes) for split in SPLITS for source in sides[split]),
        "other_inputs_sha256": _sha256([*images, camera_path]),
        "motions": {split: [source.id for source in sides[split]] for split in SPLITS},
    }


def open_sampler(config: Config) -> SceneSampler:
    """Raises for anything that the config needs and cannot have, before a folder is touched."""
    if config.clip.makes("gray") or config.clip.makes("events"):
        check_renderer(config.render.renderer)
    if config.emulator == "v2e" and config.clip.makes("events"):
        from emulators.v2e_adapter import check_v2e

        check_v2e(dict(config.sensor))
    return SceneSampler(config)


def generate(config: Config, folder: Path) -> None:
    device = resolve_device(config.device)
    sampler = open_sampler(config)
    n_test = round(config.n * _TEST_CLIPS_PER_TRAINING_CLIP) if config.n_test is None else config.n_test
    if not sampler.library.sides["test"]:
        log.warning("The motions cannot be split, as all usable ones fall on one side: making training clips only.")
        n_test = 0
    if config.motion.source == "builtin":
        log.info("Using the built-in procedural motions. For real motion capture, pass --motions cmu.")
    manifest = claim_folder(folder, describe(sampler, device, {"train": config.n, "test": n_test}))
    jobs = [(split, index) for split in SPLITS for index in missing_clips(folder, split, manifest["clips"][split])]
    make_clips(sampler, folder, device, jobs)
    log.info("%s holds %d training and %d test clips.", folder, *manifest["clips"].values())


def make_clips(sampler: SceneSampler, folder: Path, device: str, jobs: list[Job]) -> None:
    if not jobs:
        return
    screenings, size_bytes, start_s = dict(sampler.library.screenings), 0, time.perf_counter()
    try:
        with (
            tqdm(total=len(jobs), unit="clip", disable=None, smoothing=0.05) as progress,
            contextlib.closing(write_clips(sampler, folder, device, jobs)) as results,
        ):
            for done in results:
                screenings |= done.screenings
                size_bytes += done.size_bytes
                progress.update(done.clips)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise SynthError(
            f"The disk under {folder} is full. Every finished clip is kept: free some space and run the same command again."
        ) from None
    if sampler.config.motion.source != "builtin":
        report_screenings(screenings)
    log.info("Made %d clips (%.1f MB) on %s in %.1f s.", len(jobs), size_bytes / 1e6, device, time.perf_counter() - start_s)
