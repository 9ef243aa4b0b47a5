"""`synth evaluate`: a model's scores on a stored test set, with pictures of its predictions."""

import json
import logging
import math
from pathlib import Path
from typing import Any

import torch

from synth_core.drawing.pictures import caption
from synth_core.drawing.signature import refuse_to_replace_foreign
from synth_core.drawing.video import write_video
from synth_core.errors import SynthError
from synth_core.files import written_atomically
from synth_core.folders import RECORD_NAMES
from synth_core.progress import progress_bar
from synth_training.data import Clips, Sources, Split
from synth_training.model import Model
from synth_training.scoring import batches, mean_scores, score_clips
from synth_training.seen_motions import SeenMotions
from synth_training.splits import split_for

log = logging.getLogger("synth")

Evaluation = dict[str, dict[str, Any]]  # mean scores of "model", "baseline" and others, and "notes" on them

_SHOWN_CLIPS = 8
_VIDEO_FPS = 7.5
_LEGEND = {
    "oracle": "also given the true flow, which no real recording has",
    "unrefined": "fitted to the events' trajectories, and not yet to their outline",
    "estimated_start": "from the start pose that --start-pose gives",
}


def _unseen_clips(split: Split, seen: SeenMotions, data: Path) -> tuple[Clips, str]:
    """The test clips whose motions the model has not seen, and a note that says so."""
    # In a dataset whose sides share their actions, no clip would be left. It is scored, and marked.
    barred = seen.ids if split.shares_actions else seen
    numbers = [number for number, ids in enumerate(split.motions()) if not any(motion in barred for motion in ids)]
    if not numbers:
        raise SynthError(f"The model was trained on the motions of all test clips in {data}. Score it on others.")
    note = seen.report(split.count - len(numbers), split.count, "clips")
    if split.shares_actions:
        note = "This is no test of unseen motion: the dataset's test motions are variants of its training motions."
    return Clips(split.read, numbers), note


def _picture_paths(model: Model, out: Path) -> list[Path]:
    """The overlay video and then the recipe's figures, beside `out`. Raises if any may not be written."""
    if out.suffix != ".json":
        raise SynthError(f"--out takes a name that ends in .json, and got {out}.")
    if out.name in RECORD_NAMES:
        raise SynthError(f"{out.name} is the name of a dataset's, run's or sweep's own record. Use another --out.")
    paths = [out.with_suffix(".mp4"), *(out.with_name(f"{out.stem}-{name}.png") for name in model.recipe.figures)]
    refuse_to_replace_foreign(paths)
    return paths


@torch.no_grad()
def _draw(models: list[Model], clips: Clips, paths: list[Path]) -> None:
    model = models[0].eval()
    batch = next(batches(model, clips.spread(_SHOWN_CLIPS)))
    pictures = model.recipe.pictures(model, batch)
    if model.true_labels:
        pictures = (caption(picture, f"given {model.true_labels}") for picture in pictures)
    write_video(paths[0], pictures, _VIDEO_FPS)
    for draw_figure, path in zip(model.recipe.figures.values(), paths[1:]):
        draw_figure(models, batch, path)


def evaluate(
    model: Model,
    sources: Sources,
    data: Path,
    out: Path | None,
    most_clips: int | None,
    compared: list[Model],
    start_model: Model | None,
    body_model: Path | None,
) -> Evaluation:
    """Score a model on the test clips whose motions it has not seen. With `out`, write the scores and pictures."""
    recipe = model.recipe
    if start_model and not recipe.takes_start_pose:
        raise SynthError(f"--start-pose goes with `eventcap` or `eventhpe`, and this is a run of `{recipe.name}`.")
    pictures = _picture_paths(model, out) if out else []
    models = [model, start_model] if start_model else [model]
    fields = recipe.fields(model.config)
    needed = {name for own in models for name in own.recipe.fields(own.config).needed}
    split = split_for(model, sources, data, "test", needed, fields.optional | fields.optional_to_evaluate, body_model)
    for own in models:
        own.use_body(split.body)
    clips, motions_note = _unseen_clips(split, SeenMotions.union(own.seen_motions for own in models), data)
    clips = clips.spread(most_clips or split.count)

    means = mean_scores(score_clips(model, progress_bar(clips, total=len(clips)), True, start_model))
    legend = {"model": model.true_labels and f"given {model.true_labels}", "baseline": recipe.baseline} | _LEGEND
    notes = {"clips": f"{recipe.name} on {len(clips)} test clips of {data}"}
    notes |= {who: f"{text}." for who, text in legend.items() if who in means and text}
    evaluation: Evaluation = {**means, "notes": notes | {"motions": motions_note}}
    if out:
        with written_atomically(out) as partial:
            partial.write_text(json.dumps(evaluation, indent=1))
        _draw([model, *compared], clips, pictures)
        log.info("Wrote %s.", ", ".join(map(str, [out, *pictures])))
    return evaluation


def as_table(evaluation: Evaluation) -> str:
    """The scores side by side, with their notes."""
    means, notes = dict(evaluation), dict(evaluation["notes"])
    del means["notes"]
    lines = [notes.pop("clips"), f"{'':<22}" + "".join(f"{who:>17}" for who in means)]
    for name in means["model"]:
        lines.append(f"{name:<22}" + "".join(f"{metrics.get(name, math.nan):>17.3f}" for metrics in means.values()))
    return "\n".join([*lines, *(f"{subject}: {text}" for subject, text in notes.items())])
