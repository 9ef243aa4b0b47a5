"""The command that makes a bundled model's frames, trains it on them, and writes its weights."""

import functools
from pathlib import Path
from typing import Annotated, Literal

import typer

from synth.workers import Machine
from synth_core.progress import progress_bar
from synth_motions.body_files import load_body_model
from synth_training.bundled_models import bundled_file
from synth_training.checkpoints import save_bundled
from synth_training.devices import torch_device
from synth_training.keypoints.examples import distort_mask, distort_surface
from synth_training.keypoints.model import KeypointConfig, KeypointModel
from synth_training.models import build_model, recipe_of
from tools.remake import fitting, shards

# Clips, and then steps of the finder and of the lift.
_BUDGETS = {"event-pose": (12_000, 29_500, 8800), "silhouette-pose": (11_000, 4400, 4800)}


def _shard_writer(name: str, motions: str, folder: Path, device: str) -> functools.partial:
    return functools.partial(shards.write_shard, name, motions, folder)


def main(
    name: Literal["event-pose", "silhouette-pose"],
    work: Annotated[Path, typer.Argument(help="Holds the frames and checkpoints. Run again to resume.")],
    motions: Annotated[str, typer.Option(metavar="cmu|PATH")] = "cmu",
    scale: Annotated[float, typer.Option(min=0, help="Multiplies the clips and the steps.")] = 1.0,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="For training.")] = "auto",
    out: Annotated[Path | None, typer.Option(help="[default: the bundled file itself]")] = None,
) -> None:
    """Remake a bundled model from nothing."""
    clips, finder_steps, lift_steps = (max(1, round(scale * amount)) for amount in _BUDGETS[name])
    seen_motions = [source.id for source in shards.samplers(name, motions)[0].library.sides["train"]]
    frames = work / name / "frames"
    frames.mkdir(parents=True, exist_ok=True)
    numbers = range(-(-clips // shards.CLIPS_PER_SHARD))
    written = Machine("cpu", None).run(functools.partial(_shard_writer, name, motions, frames), numbers)
    list(progress_bar(written, total=len(numbers)))

    model = build_model(recipe_of(name), KeypointConfig(reads_polarity=name == "event-pose")).to(torch_device(device))
    assert isinstance(model, KeypointModel)
    model.use_body(load_body_model(None))
    distort = distort_surface if model.main_input == "events" else distort_mask
    fitting.fit_finder(model, frames, distort, finder_steps, work / name / "finder.pt")
    fitting.fit_lift(model, frames, distort, lift_steps, work / name / "lift.pt")
    save_bundled(out or bundled_file(name), model, seen_motions, finder_steps)


if __name__ == "__main__":
    typer.run(main)
