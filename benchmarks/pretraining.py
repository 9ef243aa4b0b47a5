"""What pretraining is worth: `python -m benchmarks.pretraining WORK`. It needs pyrender and v2e, and resumes.

The target's clips come from another renderer and another emulator than `event-pose` learned from. On each number of
them, the model is trained from scratch and from the bundled weights, until validation stops improving. Validation
clips count among the labelled ones.
"""

import json
import logging
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

import synth
from benchmarks.measure import Keys
from synth_core.files import written_atomically
from synth_training.checkpoints import model_digest
from synth_training.config import TrainConfig
from synth_training.curves import read_curves
from synth_training.model import Model
from synth_training.plateaus import has_converged

# Small and short, as both simulators are slow, and in bare rooms, as pyrender pays for each face of each prop.
_TARGET: Keys = {
    "renderer": "pyrender", "emulator": "v2e", "sensor": "v2e", "render.rate_hz": 40,
    "clip.width": 128, "clip.height": 128, "clip.fps": 10, "clip.frames": 9, "clip.outputs": ["events"],
    "camera.path": ["static", "handheld"], "camera.fill": [1.0, 1.2],
    "scene.props": 0, "scene.furniture": False, "scene.seats": False, "scene.outdoor_share": 0, "scene.patches": 2,
}  # fmt: skip
_TRAINING: Keys = {
    "train.schedule": "plateau", "train.patience": 2, "train.validate_every": 40,
    "train.validation_share": 0.2, "train.validation_clips": 16, "train.batch": 4, "model.windows": 8,
}  # fmt: skip
_METRICS = {"pel_mpjpe_mm": "PEL-MPJPE in mm", "joints2d_px": "2D error in px"}


def _labelled_sets(target: Keys, counts: list[int], work: Path) -> dict[int, Path]:
    """A dataset for each count. Each begins as a copy of the one before, so that no clip is made twice."""
    sets: dict[int, Path] = {}
    for count in sorted(counts):
        folder = work / f"train-{count}"
        if sets and not folder.exists():
            shutil.copytree(sets[max(sets)], folder.with_suffix(".partial"), dirs_exist_ok=True).rename(folder)
        sets[count] = synth.generate(target | {"n": count, "n_test": 0}, folder)
    return sets


def _scores(model: Model, test: Path, path: Path) -> dict[str, Any]:
    """The model's scores on all the test clips. They are kept at `path`, for as long as both stay the same."""
    identity = [model_digest(model), len(synth.open(test, "test"))]
    if not path.exists() or json.loads(path.read_bytes())["of"] != identity:
        played = {motion for ids in synth.open(test, "test").motions_played() for motion in ids}
        if seen := sorted(motion for motion in played if motion in model.seen_motions):
            raise typer.BadParameter(f"The model has seen the test motion {seen[0]}. Give other --motions.")
        with written_atomically(path) as partial:
            partial.write_text(json.dumps(synth.evaluate(model, test) | {"of": identity}))
    return json.loads(path.read_bytes())


def _steps_taken(run: Path) -> str:
    config = TrainConfig(**json.loads((run / "run.json").read_bytes())["train"])
    curves = read_curves(run)
    return f"{curves[-1]['step']:.0f}" + ("" if has_converged(curves, config) else ", still improving")


def _print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def main(
    work: Annotated[Path, typer.Argument(help="A folder for the clips, runs and scores.")],
    clips: Annotated[list[int], typer.Option(min=0, help="A number of labelled clips. Repeat it.")] = [0, 8, 80],  # noqa: B006
    test_clips: Annotated[int, typer.Option(min=1)] = 40,
    motions: str = "cmu",
    init: Annotated[str, typer.Option(help="The pretrained model.")] = "event-pose",
    most_steps: Annotated[int, typer.Option(min=1, help="Of each run. Raise it to go on.")] = 4000,
    workers: Annotated[int | None, typer.Option(help="That make the clips.  [default: one for each core]")] = None,
) -> None:
    """Print a Markdown table of test errors against the number of labelled clips."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("v2ecore").setLevel(logging.ERROR)  # It warns of each frame with no events.
    logging.getLogger("synth").setLevel(logging.INFO)
    target = _TARGET | {"motions": motions, "workers": workers}
    pretrained = synth.load(init)
    test = synth.generate(target | {"n": 0, "n_test": test_clips}, work / "test")
    untuned = _scores(pretrained, test, work / "pretrained.json")
    rows = [(0, "a fixed standing pose", untuned["baseline"], 0), (0, "pretrained", untuned["model"], 0)] * (0 in clips)
    for count, data in _labelled_sets(target, [count for count in clips if count], work).items():
        for name, start in (("scratch", None), ("pretrained", init)):
            settings = _TRAINING | {"train.steps": most_steps}
            run = synth.train("event-pose", data, work / f"{name}-{count}", settings, size="small", init=start)
            rows.append(
                (count, name, _scores(synth.load(run), test, run.with_suffix(".json"))["model"], _steps_taken(run))
            )

    _print_row("labelled clips", "start", *_METRICS.values(), "steps")
    _print_row(*["---"] * (3 + len(_METRICS)))
    for count, name, means, steps in rows:
        _print_row(count, name, *(f"{means[metric]:.1f}" for metric in _METRICS), steps)


if __name__ == "__main__":
    typer.run(main)
