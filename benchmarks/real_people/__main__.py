"""The commands that measure a config on real people."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
import torch
import typer
from PIL import Image

import synth
from benchmarks.real_people import bundled, real, stages, tables
from benchmarks.real_people.examples import Part, stacked
from benchmarks.real_people.sheet import draw_part

app = typer.Typer(help=__doc__, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

RealFolder = Annotated[Path, typer.Argument(help="holds dhp19-surfaces/ and utd-silhouettes.npz")]
WorkFolder = Annotated[Path, typer.Argument(help="holds a folder of examples, networks and scores for each name")]
Motions = Annotated[str, typer.Option(metavar="cmu|builtin|PATH")]
Settings = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="a config key")]
Only = Annotated[Literal["events", "silhouettes"] | None, typer.Option(help="do this part alone")]
Seed = Annotated[int, typer.Option(min=0, help="of the training; --set seed=N draws other clips")]
Count = Annotated[int, typer.Option(min=1)]


def _config_keys(motions: str, settings: list[str] | None) -> dict[str, Any]:
    keys: dict[str, Any] = {"motions": motions}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise synth.SynthError(f"--set takes KEY=VALUE, and got {setting!r}.")
        try:
            keys[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:  # A word needs no quotes, as in synth's own --set.
            keys[key] = value
    return keys


def _parts(only: Part | None) -> list[Part]:
    return [only] if only else ["events", "silhouettes"]


@app.command()
def score(real_folder: RealFolder, event_model: str = "event-pose", silhouette_model: str = "silhouette-pose") -> None:
    """Score the bundled models, or runs of them, on whole real images."""
    model = synth.load(event_model)
    for rate_hz in (2, 10):  # their true rate, and that which `predict` assumes
        recordings = bundled.on_dhp19(model, real_folder, 1_000_000 // rate_hz)
        errors_px = {name: np.linalg.norm(true - own, axis=2).mean() for name, (_, true, own, _) in recordings.items()}
        found = np.concatenate([track.found for *_, track in recordings.values()]).mean()
        each = ", ".join(f"{name} {error_px:.1f}" for name, error_px in errors_px.items())
        print(f"DHP19 at {rate_hz} Hz: {np.mean([*errors_px.values()]):.2f} px ({each}), {found:.0%} found")
    angles_deg, tracks = bundled.on_utd(synth.load(silhouette_model), real_folder)
    print(f"UTD-MHAD: {angles_deg.mean():.1f} degrees, {np.mean([track.found for track in tracks]):.0%} found")


@app.command()
def run(
    real_folder: RealFolder,
    work: WorkFolder,
    name: str,
    motions: Motions = "cmu",
    settings: Settings = None,
    only: Only = None,
    seed: Seed = 0,
    event_clips: Count = 180,
    event_steps: Count = 1200,
    mask_clips: Count = 2000,
    mask_steps: Count = 1200,
) -> None:
    """Make a config's examples, train on them and score, going on from the last finished stage."""
    keys = _config_keys(motions, settings)
    recipes = {
        "events": stages.Recipe(keys, event_clips, event_steps),
        "silhouettes": stages.Recipe(keys, mask_clips, mask_steps),
    }
    real_examples = {part: stacked(real.read_examples(part, real_folder)) for part in _parts(only)}
    print(f"Measuring the synth in {Path(synth.__file__).parent}")
    for part, examples in real_examples.items():
        stages.measure(part, work / name / part, recipes[part], examples, seed)
    table(work)


@app.command()
def table(work: WorkFolder) -> None:
    """Print the scores of all names."""
    print(tables.score_tables(work))


@app.command()
def compare(work: WorkFolder, before: str, after: str) -> None:
    """Print one name's gain over another, with a paired bootstrap interval."""
    print(tables.gain_table(work, before, after))


@app.command()
def sheet(
    real_folder: RealFolder,
    png: Path,
    motions: Motions = "cmu",
    settings: Settings = None,
    only: Only = None,
    networks: Annotated[Path | None, typer.Option(metavar="WORK/NAME", help="also draw its predictions")] = None,
    seed: Seed = 0,
) -> None:
    """Draw our surfaces and masks under real ones, at the same scale."""
    keys = _config_keys(motions, settings)
    pictures = []
    for part in _parts(only):
        network = stages.read_network(part, networks / part, seed) if networks else None
        pictures.append(draw_part(part, real.read_examples(part, real_folder), keys, network))
    Image.fromarray(np.vstack(pictures)).save(png)


if __name__ == "__main__":
    # One thread makes results repeat, and lets several configs run side by side.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        app()
    except (synth.SynthError, OSError) as error:
        sys.exit(f"error: {error}")
