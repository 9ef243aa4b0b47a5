"""Running a sweep. Workers make the clips, and the caller's process scores them, so a model need not pickle."""

import contextlib
import functools
import glob
import itertools
import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from synth.cluster import open_workers
from synth.config import make_config
from synth.dataset.disk_space import check_disk_space
from synth.dataset.manifest import differences, may_be_empty, start_or_join
from synth.generation import describe, open_sampler, with_absolute_paths
from synth.plugins import Plugins
from synth.preview import panels
from synth.sampling.scenes import SceneSampler
from synth.sweeps.grid import Axes, Cell, default_axes, make_cells
from synth.sweeps.makers import Variants, open_maker
from synth.sweeps.models import DATA, Scorer
from synth.sweeps.report import cell_folder, write_report
from synth_core.clip import Clip
from synth_core.drawing.pictures import write_picture
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.folders import SWEEP, Record, claimed
from synth_core.formats.clip_files import clip_path, encode_clip, store_clip
from synth_core.progress import progress_bar
from synth_motions.library import MotionLibrary
from synth_training.seen_motions import SeenMotions

log = logging.getLogger("synth")

_BATCH_CLIPS = 4
_MOST_SHARING = 16  # cells that one task holds in memory
_CLIPS_AT_ONCE_ON_A_GPU = 64
_SCORES = "scores.json"


class _Tally:
    """One cell's rows. They reach the disk together, once all its clips are scored."""

    def __init__(self, folder: Path, sampler: SceneSampler, models: dict[str, Scorer], keep: bool) -> None:
        self._folder, self._sampler, self._models, self._keep = folder, sampler, models, keep
        self._waiting: dict[int, dict[int, Clip]] = defaultdict(dict)
        self._rows: list[dict[str, Any]] = []

    def add(self, index: int, clip: Clip) -> None:
        """Take one clip, and score its batch if that is now whole."""
        count = self._sampler.config.n_test or 0
        if self._keep:
            store_clip(clip_path(self._folder / "data", "test", index), encode_clip(clip))
        if index == 0:
            write_picture(self._folder / "sample.png", panels(clip, (len(clip.t_us) - 1) // 2))
        # Fixed batches, whatever order the clips arrive in, so that rounding is the same in every run.
        first = index - index % _BATCH_CLIPS
        self._waiting[first][index] = clip
        if len(self._waiting[first]) == min(_BATCH_CLIPS, count - first):
            self._score(dict(sorted(self._waiting.pop(first).items())))
        if len(self._rows) == count * len(self._models):
            with written_atomically(self._folder / _SCORES) as partial:
                partial.write_text(json.dumps(self._rows))

    def _score(self, clips: dict[int, Clip]) -> None:
        for name, model in self._models.items():
            scores = model.score(list(clips.values()), self._sampler.model)
            columns = dict(scores["model"]) | {
                f"baseline_{metric}": values for metric, values in scores.get("baseline", {}).items()
            }
            for place, (index, clip) in enumerate(clips.items()):
                metrics = {
                    column: None if np.isnan(values[place]) else float(values[place])
                    for column, values in columns.items()
                }
                self._rows.append({"model": name, "clip": index, "motion": clip.motion} | metrics)


def _plan(
    models: dict[str, Scorer], axes: Axes, layers: Sequence[Mapping[str, Any]], keep: bool
) -> tuple[Axes, list[Cell]]:
    """The axes and cells, with configs that make what the models need."""
    any_takes_all = any(model.outputs is None for model in models.values())
    needed = {output for model in models.values() for output in model.outputs or ()}
    if needed == {"silhouette"} and not any_takes_all:
        layers = [{"preset": "silhouette"}, *layers]
    base = make_config(*layers)
    if base.shard:
        raise SynthError("A sweep cannot be sharded. Use --ray for several machines.")
    clips_per_cell = base.n if base.n_test is None else base.n_test
    if not clips_per_cell:
        raise SynthError("A sweep needs --n of 1 or more.")
    outputs = needed | {"silhouette"}
    if keep or any_takes_all:
        outputs.update(base.clip.outputs)
    overrides: dict[str, Any] = {"n": 0, "n_test": clips_per_cell, "clip.outputs": sorted(outputs)}
    if DATA in models.values() and base.emulator == "native":
        overrides["sensor.label_noise"] = True
    axes = axes or default_axes("events" in outputs)
    return axes, make_cells(axes, [*layers, overrides])


def _check_same_sweep(folder: Path, new: Record, old: Record) -> Record:
    """Return the new record, unless the folder holds scores of another sweep."""
    if any(folder.glob(f"cells/*/{_SCORES}")):
        changed = [f"other {key}" for key in ("axes", "models", "keep") if old.get(key) != new[key]]
        for old_cell, new_cell in zip(old["cells"], new["cells"]):
            changed = changed or differences(old_cell, new_cell)
        if changed:
            raise SynthError(
                f"{folder} holds a sweep with {', '.join(changed[:4])}. Repeat its command, or use another --out."
            )
    return new


def _open_samplers(cells: list[Cell], plugins: Plugins = Plugins()) -> dict[int, SceneSampler]:
    """Open every cell's sampler before any work starts, so that a bad value in the last cell stops nothing halfway."""
    samplers = {}
    libraries: dict[str, MotionLibrary] = {}
    for cell in cells:
        key = repr((cell.config.motion, cell.config.split, cell.config.clip.duration_s))
        samplers[cell.number] = sampler = open_sampler(cell.config, libraries.get(key), plugins)
        libraries[key] = sampler.library
        if sampler.config.camera.others or may_be_empty(sampler.config.model_dump()):
            raise SynthError(
                "A sweep scores one camera's view of a person. Unset camera.rig, and keep scene.people above 0."
            )
        if not sampler.library.sides["test"]:
            raise SynthError(
                f"A sweep uses test motions only, and {cell.config.motion.source} has none that is usable and that "
                "no model was trained on. Give it other motions, or the split.by of the training data."
            )
        sampler.check_motions_travel("test")
    return samplers


def _without_seen_motions(cells: list[Cell], models: dict[str, Scorer]) -> tuple[list[Cell], str]:
    """Cells that exclude each test motion that any model was trained on, and a note that says so."""
    records = [model.seen_motions for model in models.values() if model.seen_motions is not None]
    if not records:
        return cells, ""
    seen, samplers = SeenMotions.union(records), _open_samplers(cells)
    test_ids = {source.id for sampler in samplers.values() for source in sampler.library.sides["test"]}
    patterns = [glob.escape(motion) for motion in sorted(test_ids) if motion in seen]
    cells = [
        replace(cell, config=make_config(cell.config, {"motion.exclude": [*cell.config.motion.exclude, *patterns]}))
        for cell in cells
    ]
    return cells, seen.report(len(patterns), len(test_ids), "motions")


def _make_and_score(
    cells: list[Cell], samplers: dict[int, SceneSampler], tallies: dict[int, _Tally], workers: Any
) -> None:
    sharing, plans = defaultdict(list), {}
    for cell in cells:
        sharing[cell.rendering].append(cell.number)
        plans[cell.number] = (
            with_absolute_paths(samplers[cell.number].config),
            samplers[cell.number].library.sides["test"],
        )
    groups = [
        tuple(group[first : first + _MOST_SHARING])
        for group in sharing.values()
        for first in range(0, len(group), _MOST_SHARING)
    ]
    tasks = [(group, index) for group in groups for index in range(cells[0].config.n_test or 0)]
    at_once = 1 if workers.device == "cpu" else _CLIPS_AT_ONCE_ON_A_GPU // max(map(len, groups), default=1)
    shares = [tasks[first : first + at_once] for first in range(0, len(tasks), at_once)]
    open_variants = functools.partial(Variants, plans, samplers[0].plugins)
    factory = functools.partial(open_maker, open_variants, min(workers.helpers, at_once, len(tasks)))
    total_clips = sum(len(group) for group, _ in tasks)
    with progress_bar(total=total_clips) as progress, contextlib.closing(workers.run(factory, shares)) as results:
        for (group, index), clips in itertools.chain.from_iterable(results):
            for number, clip in zip(group, clips):
                tallies[number].add(index, clip)
            progress.update(len(clips))


def run_sweep(
    models: dict[str, Scorer],
    axes: Axes,
    layers: Sequence[Mapping[str, Any]],
    folder: Path,
    keep: bool,
    command: str,
    plugins: Plugins,
) -> Path:
    """Score the models in each cell of the grid, write the report, and return its path."""
    models = models or {"data": DATA}
    axes, cells = _plan(models, axes, layers, keep)
    cells, motions_note = _without_seen_motions(cells, models)
    samplers, count = _open_samplers(cells, plugins), cells[0].config.n_test or 0
    if motions_note:
        log.info(motions_note)
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(open_workers(cells[0].config, plugins))
        manifests = [describe(samplers[cell.number], workers.device, {"train": 0, "test": count}) for cell in cells]
        record = {
            "axes": list(axes.items()),
            "models": {name: [model.digest, model.true_labels, count] for name, model in models.items()},
            "keep": keep,
            "cells": [{key: value for key, value in manifest.items() if key != "motions"} for manifest in manifests],
        }
        record = json.loads(json.dumps(record))  # As it will read back.
        stack.enter_context(claimed(folder, SWEEP, record, functools.partial(_check_same_sweep, folder, record)))

        # A callable may hold other weights each time, and nothing tells us.
        reusable = all(model.digest for model in models.values())
        lacking = [cell for cell in cells if not (reusable and (cell_folder(folder, cell) / _SCORES).exists())]
        if keep:
            check_disk_space([samplers[0].config], folder, count * len(lacking))
            for cell in lacking:
                start_or_join(cell_folder(folder, cell) / "data", manifests[cell.number])
        tallies = {
            cell.number: _Tally(cell_folder(folder, cell), samplers[cell.number], models, keep) for cell in lacking
        }
        _make_and_score(lacking, samplers, tallies, workers)
        log.info("Scored %d cells, and found %d done.", len(lacking), len(cells) - len(lacking))

        rows = [json.loads((cell_folder(folder, cell) / _SCORES).read_bytes()) for cell in cells]
        true_labels = {name: model.true_labels for name, model in models.items()}
        return write_report(folder, axes, cells, rows, true_labels, command, motions_note)
