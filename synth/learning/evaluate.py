"""`synth evaluate`."""

import json
from pathlib import Path

from tqdm import tqdm

from synth.learning.sources import split_for
from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.folders import RECORD_NAMES
from synth_training.data import Clips, Split
from synth_training.evaluation import as_table, batches, mean_scores, score_clips, write_overlay
from synth_training.events.shape_task import ShapeTask
from synth_training.events.start_task import StartTask
from synth_training.runs import load_run
from synth_training.seen_motions import SeenMotions
from synth_training.silhouette.figures import figure_paths, write_figures
from synth_training.silhouette.task import SilhouetteTask
from synth_training.trainer import torch_device

_SHOWN_CLIPS = 8
_LEGEND = {
    "oracle": "also given the true flow, which no real recording has",
    "estimated_start": "from the start pose that --start-pose gives",
}


def evaluate(
    folder: Path,
    data: Path,
    out: Path | None,
    most: int | None,
    compare: list[Path],
    start_pose: Path | None,
    body_model: Path | None,
    device: str,
) -> str:
    run, others = load_run(folder), [load_run(other) for other in compare]
    start = load_run(start_pose, "start-pose") if start_pose else None
    task, out = run.task.to(torch_device(device)), out or run.folder / "evaluation.json"
    if out.suffix != ".json":
        raise SynthError(f"--out takes a name that ends in .json, and got {out}.")
    if out.name in RECORD_NAMES:
        raise SynthError(f"{out.name} is the name of a dataset's, run's or sweep's own record. Use another --out.")
    task.thorough = True
    split = split_for(task, data, "test", False, body_model, start.task.needs(False) if start else ())
    run.use_body(split.body)
    if start:
        if not isinstance(task, ShapeTask):
            raise SynthError(f"--start-pose goes with a run of `eventhpe`, and {folder} is one of `{task.name}`.")
        assert isinstance(start.task, StartTask)
        start.use_body(split.body)
        task.estimate_start = start.task.start_of
    video = out.with_suffix(".mp4")
    figures = figure_paths(out.with_suffix("")) if isinstance(task, SilhouetteTask) else []
    refuse_to_replace_foreign([video, *figures])
    clips, motions_note = _unseen_clips(split, SeenMotions.union(own.seen_motions for own in (run, start) if own), data)
    clips = clips.spread(most or split.count)
    means = mean_scores(score_clips(task, tqdm(clips, total=len(clips), unit="clip", disable=None)))
    legend = {"model": task.true_labels and f"given {task.true_labels}", "baseline": task.baseline} | _LEGEND
    notes = {who: f"{text}." for who, text in legend.items() if who in means and text} | {"motions": motions_note}
    with written_atomically(out) as partial:
        partial.write_text(json.dumps(means | {"notes": notes}, indent=1))
    write_overlay(task, clips.spread(_SHOWN_CLIPS), video)
    if isinstance(task, SilhouetteTask):
        write_figures(task, next(batches(task, clips.spread(_SHOWN_CLIPS))), [run, *others], figures)
    lines = [f"{task.name} on {len(clips)} test clips of {data}", as_table(means)]
    lines += [f"{subject}: {text}" for subject, text in notes.items()]
    return "\n".join([*lines, *map(str, [out, video, *figures])])


def _unseen_clips(split: Split, seen: SeenMotions, data: Path) -> tuple[Clips, str]:
    """The test clips whose motions the model has not seen, and a note that says so."""
    # In a dataset whose sides share their actions, no clip would be left. It is scored, and marked.
    barred = seen.ids if split.shares_actions else seen
    numbers = [number for number, motion in enumerate(split.motions()) if motion not in barred]
    if not numbers:
        raise SynthError(
            f"The model was trained on the motions of all test clips in {data}. Score it on other motions."
        )
    note = seen.report(split.count - len(numbers), split.count, "clips")
    if split.shares_actions:
        note = "This is no test of unseen motion: the dataset's test motions are variants of its training motions."
    return Clips(split.read, numbers), note
