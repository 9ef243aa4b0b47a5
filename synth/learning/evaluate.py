"""`synth evaluate`."""

import json
from pathlib import Path

from tqdm import tqdm

from synth.learning.sources import split_for
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from training.evaluation import as_table, batches, mean_scores, score_clips, write_overlay
from training.events.shape_task import ShapeTask
from training.events.start_task import StartTask
from training.runs import load_run
from training.silhouette.figures import write_figures
from training.silhouette.task import SilhouetteTask
from training.trainer import torch_device

_SHOWN_CLIPS = 8
_LEGEND = {
    "oracle": "given the true flow, which no real recording has",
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
    task.thorough = True
    split = split_for(task, data, "test", False, body_model, start.task.needs(False) if start else ())
    run.use_body(split.body)
    if start:
        if not isinstance(task, ShapeTask):
            raise SynthError(f"--start-pose goes with a run of `eventhpe`, and {folder} is one of `{task.name}`.")
        assert isinstance(start.task, StartTask)
        start.use_body(split.body)
        task.estimate_start = start.task.start_of
    clips = split.clips.spread(most or split.count)
    means = mean_scores(score_clips(task, tqdm(clips, total=len(clips), unit="clip", disable=None)))
    with written_atomically(out) as partial:
        partial.write_text(json.dumps(means, indent=1))
    paths = [out, out.with_suffix(".mp4")]
    write_overlay(task, clips.spread(_SHOWN_CLIPS), paths[1])
    if isinstance(task, SilhouetteTask):
        paths += write_figures(
            task, next(batches(task, clips.spread(_SHOWN_CLIPS))), [run, *others], out.with_suffix("")
        )
    legend = [f"{who}: {text}." for who, text in ({"baseline": task.baseline} | _LEGEND).items() if who in means]
    return "\n".join([f"{task.name} on {len(clips)} test clips of {data}", as_table(means), *legend, *map(str, paths)])
