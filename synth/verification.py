"""`synth verify`: find the clips that are missing, damaged or inconsistent, and make them again."""

import functools
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from synth.clip_geometry import views_of_clip
from synth.clip_makers import Job
from synth.cluster import open_workers
from synth.config import OUTPUTS, Config, make_config
from synth.dataset.manifest import SPLITS, Manifest, body_model_of, differences, read_manifest, remove_scraps
from synth.generation import describe, make_clips, open_sampler
from synth.sampling.rigs import view_configs
from synth.workers import Machine
from synth_core.clip import Clip
from synth_core.devices import gpu_count
from synth_core.errors import SynthError
from synth_core.formats.clip_files import clip_path, is_intact, read_clip
from synth_core.progress import progress_bar
from synth_motions.body import BodyModel, smpl_to_poses

log = logging.getLogger("synth")

_CLIPS_PER_TASK = 50
_TOLERANCE_M, _TOLERANCE_PX = 1e-4, 0.05


def _events_agree(clip: Clip, path: Path) -> bool:
    x, y, t_us = (clip.events[name] for name in "xyt")
    with h5py.File(path) as file:
        ms_to_idx = file["ms_to_idx"][()]
    in_image = ((x >= 0) & (x < clip.width) & (y >= 0) & (y < clip.height)).all()
    in_order = (np.diff(t_us) >= 0).all() and t_us.max(initial=0) <= clip.t_us[-1]
    is_indexed = np.array_equal(ms_to_idx, np.searchsorted(t_us, 1000 * np.arange(len(ms_to_idx))))
    return bool(in_image and in_order and is_indexed)


def person_disagreement(clip: Clip, person: int, body: BodyModel | None) -> str:
    """How one person's labels contradict one another, or an empty string."""
    names = "joints3d", "joints2d", "joints_visible", "betas", "pose", "transl"
    joints3d, joints2d, visible, betas, pose, transl = (clip.of_person(person, name) for name in names)
    views = views_of_clip(clip)
    inside = views.in_image(joints3d)
    if not np.allclose(views.to_pixels(joints3d)[inside], joints2d[inside], rtol=0, atol=_TOLERANCE_PX):
        return "joints2d is not the projection of joints3d"
    if body:
        posed = views.to_camera(smpl_to_poses(body.shaped(betas), pose, transl).joints)
        if not np.allclose(posed, joints3d, rtol=0, atol=_TOLERANCE_M):
            return "joints3d is not what the body's parameters give"
    is_damaged = any(clip.params.get("mask", {}).values())
    owners = clip.instances if clip.instances is not None else None if is_damaged else clip.silhouette
    if owners is not None:
        frames, joints = np.nonzero(visible * inside)
        x, y = joints2d[frames, joints].round().astype(int).clip(0, [clip.width - 1, clip.height - 1]).T
        if (owners[frames, y, x] != person + 1).sum() > 1 + len(frames) // 100:  # Rounding may land beside the edge.
            return "visible joints lie outside the silhouette"
    return ""


def _disagreement(clip: Clip, path: Path, config: Config, body: BodyModel | None) -> str:
    for name in sorted(OUTPUTS):
        if config.clip.makes(name) == (clip[name] is None):
            return f"{name} is {'missing' if clip[name] is None else 'not in the config'}"
    if (len(clip.t_us), clip.height, clip.width) != (config.clip.frames, config.clip.height, config.clip.width):
        return "its size is not the dataset's"
    for person in range(clip.people):
        if problem := person_disagreement(clip, person, body):
            return problem
    if clip.flow is not None and not np.isfinite(clip.flow[:, ::4]).all():
        return "flow is not finite"
    if clip.events is not None and not _events_agree(clip, path):
        return "the events are out of order, of bounds, or of step with ms_to_idx"
    return ""


def _checker(
    folder: Path, manifest: Manifest, body: BodyModel | None, device: str
) -> Callable[[list[Job]], dict[Job, str]]:
    configs = view_configs(make_config(manifest["config"]))
    motions = {split: set(ids) for split, ids in manifest["motions"].items()}

    def problem_of_view(job: Job, view: int) -> str:
        path, place = clip_path(folder, *job, view), {"split": job[0], "index": job[1]}
        if not path.exists():
            return "missing"
        if not is_intact(path):
            return "cut off or changed: its checksum does not match"
        clip = read_clip(path)
        is_from_side = clip.motion in motions[job[0]] or not clip.people
        if clip.params.get("clip", place) != place or clip.view != view or not is_from_side:
            return "it is another clip, copied here"
        return _disagreement(clip, path, configs[view], body)

    def problem(job: Job) -> str:
        for view in range(len(configs)):
            if found := problem_of_view(job, view):
                return f"view {view}: {found}" if view else found
        return ""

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
