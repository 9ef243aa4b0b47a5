"""`synth verify`: find the clips that are missing, damaged or inconsistent, and make them again."""

import functools
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from synth.cluster import open_workers
from synth.config import Config, make_config
from synth.dataset.manifest import SPLITS, Manifest, body_model_of, differences, read_manifest, remove_scraps
from synth.generation import Job, describe, make_clips, open_sampler
from synth.workers import Machine
from synth_core.clip import Clip
from synth_core.devices import gpu_count
from synth_core.errors import SynthError
from synth_core.formats.clip_files import clip_path, is_intact, read_clip
from synth_core.progress import progress_bar
from synth_motions.body import BodyModel, smpl_to_poses
from synth_renderers.cameras import views_of_clip

log = logging.getLogger("synth")

_CLIPS_PER_TASK = 50
_TOLERANCE_M, _TOLERANCE_PX = 1e-4, 0.05


def _events_agree(clip: Clip, path: Path) -> bool:
    x, y, t_us = (clip.events[name] for name in "xyt")
    with h5py.File(path) as file:
        index = file["ms_to_idx"][()]
    in_bounds = ((x >= 0) & (x < clip.width) & (y >= 0) & (y < clip.height)).all() and t_us.max(initial=0) <= clip.t_us[
        -1
    ]
    return bool(
        in_bounds
        and (np.diff(t_us) >= 0).all()
        and np.array_equal(index, np.searchsorted(t_us, 1000 * np.arange(len(index))))
    )


def _disagreement(clip: Clip, path: Path, config: Config, body: BodyModel | None) -> str:
    shape = config.clip.frames, config.clip.height, config.clip.width
    for name in ("gray", "silhouette", "flow", "depth", "parts", "events"):
        if config.clip.makes(name) == (clip[name] is None):
            return f"{name} is {'missing' if clip[name] is None else 'not in the config'}"
    if (len(clip.t_us), clip.height, clip.width) != shape:
        return "its size is not the dataset's"
    views = views_of_clip(clip)
    inside = views.in_image(clip.joints3d)
    if not np.allclose(views.to_pixels(clip.joints3d)[inside], clip.joints2d[inside], 0, _TOLERANCE_PX):
        return "joints2d is not the projection of joints3d"
    if body and not np.allclose(
        views.to_camera(smpl_to_poses(body.shaped(clip.betas), clip.pose, clip.transl).joints),
        clip.joints3d,
        0,
        _TOLERANCE_M,
    ):
        return "joints3d is not what the body's parameters give"
    if clip.silhouette is not None and not any(clip.params["mask"].values() if "mask" in clip.params else ()):
        frames, joints = np.nonzero(clip.joints_visible * inside)
        x, y = clip.joints2d[frames, joints].round().astype(int).clip(0, [clip.width - 1, clip.height - 1]).T
        if (clip.silhouette[frames, y, x] == 0).sum() > 1 + len(frames) // 100:  # Rounding may land beside the edge.
            return "visible joints lie outside the silhouette"
    if clip.flow is not None and not np.isfinite(clip.flow[:, ::4]).all():
        return "flow is not finite"
    return (
        ""
        if clip.events is None or _events_agree(clip, path)
        else "the events are out of order, of bounds, or of step with ms_to_idx"
    )


def _checker(
    folder: Path, manifest: Manifest, body: BodyModel | None, device: str
) -> Callable[[list[Job]], dict[Job, str]]:
    config, motions = make_config(manifest["config"]), {split: set(ids) for split, ids in manifest["motions"].items()}

    def problem(job: Job) -> str:
        path, place = clip_path(folder, *job), {"split": job[0], "index": job[1]}
        if not path.exists():
            return "missing"
        if not is_intact(path):
            return "cut off or changed: its checksum does not match"
        clip = read_clip(path)
        if clip.params.get("clip", place) != place or clip.motion not in motions[job[0]]:
            return "it is another clip, copied here"
        return _disagreement(clip, path, config, body)

    return lambda jobs: {job: problem(job) for job in jobs}


def _find_problems(folder: Path, manifest: Manifest, jobs: list[Job], config: Config) -> dict[Job, str]:
    try:
        body = body_model_of(folder, manifest, config.body.model)
    except SynthError as error:
        body = None
        log.warning("Not checking the joints against the body's parameters. %s", error)
    tasks = [jobs[first : first + _CLIPS_PER_TASK] for first in range(0, len(jobs), _CLIPS_PER_TASK)]
    problems: dict[Job, str] = {}
    with progress_bar(total=len(jobs)) as progress:
        for checked in Machine("cpu", config.workers).run(
            functools.partial(_checker, folder.absolute(), manifest, body), tasks
        ):
            problems |= {job: problem for job, problem in checked.items() if problem}
            progress.update(len(checked))
    for job, problem in sorted(problems.items()):
        print(f"{clip_path(folder, *job)}: {problem}")
    return problems


def _repair(folder: Path, manifest: Manifest, config: Config, jobs: list[Job]) -> None:
    if manifest["backend"] == "cuda" and not gpu_count():
        raise SynthError(f"{folder} was made on a GPU, and a CPU would make slightly other clips. Repair it on a GPU.")
    sampler = open_sampler(config)
    with open_workers(config) as machine:
        if found := differences(manifest, describe(sampler, machine.device, manifest["clips"])):
            raise SynthError(
                f"{folder} cannot be repaired, as it was made with {', '.join(found[:6])}. Nothing was changed. "
                "It needs the release and files that made it: give moved ones with --motions, --body-model or --set."
            )
        make_clips(sampler, folder, machine, jobs)
    remove_scraps(folder)


def verify(folder: Path, repair: bool, *layers: Mapping[str, Any]) -> bool:
    """Whether every clip is sound by the end. `layers` give the workers, and the paths of inputs that have moved."""
    manifest = read_manifest(folder)
    config = make_config(manifest["config"], {"device": manifest["backend"], "workers": None}, *layers)
    jobs = [(split, index) for split in SPLITS for index in range(manifest["clips"][split])]
    problems = _find_problems(folder, manifest, jobs, config)
    if problems and repair:
        _repair(folder, manifest, config, sorted(problems))
        problems = _find_problems(folder, manifest, sorted(problems), config)
    hint = "" if repair else " `synth verify --repair` makes them again."
    print(f"{len(problems)} of {len(jobs)} clips are bad.{hint}" if problems else f"All {len(jobs)} clips are sound.")
    return not problems
