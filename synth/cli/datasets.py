"""The commands that make and look at datasets."""

import gc
import importlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import synth
from synth.cli import options
from synth.cli.options import given, layers, settings
from synth_core.garbage import collector_paused


def generate(
    motions: options.Motions = None,
    n: Annotated[int | None, Option("--n", help="Training clips.  [default: 100]")] = None,
    n_test: Annotated[int | None, Option(help="Test clips, from other motions.  [default: 2/15 of --n]")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or a dataset to finish or extend.")] = Path(
        "synth-data"
    ),
    seed: options.Seed = None,
    preset: options.Preset = None,
    body_model: options.BodyModel = None,
    sensor: options.Sensor = None,
    renderer: options.Renderer = None,
    emulator: options.EmulatorName = None,
    device: options.Device = None,
    workers: options.Workers = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Make only share I of N, counted from 0.")] = None,
    ray: options.Ray = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Make a dataset of clips: events, gray frames, silhouettes, flow and poses."""
    flags = given(
        motions=motions, n=n, n_test=n_test, seed=seed, preset=preset, body_model=body_model, shard=shard, ray=ray
    )
    flags |= given(sensor=sensor, renderer=renderer, emulator=emulator, device=device, workers=workers)
    with collector_paused():
        importlib.import_module("synth.generation")
        gc.freeze()  # Modules last as long as the command, so no later sweep need visit them, nor the one at exit.
    synth.generate(config, out, settings=settings(None, flags, assignments))


def verify(
    folder: options.Dataset,
    repair: Annotated[bool, Option("--repair", help="Make the bad clips again.")] = False,
    workers: options.Workers = None,
    motions: Annotated[
        str | None, Option(metavar="cmu|PATH", help="The dataset's motions, if they have moved.")
    ] = None,
    body_model: Annotated[Path | None, Option(help="The dataset's SMPL file, if it has moved.")] = None,
    assignments: options.Assignments = None,
) -> None:
    """Find missing, cut-off and bit-flipped clips, and labels that disagree. Exits with 1 if there are any."""
    from synth.verification import verify

    flags = given(workers=workers, motions=motions, body_model=body_model)
    raise Exit(0 if verify(folder, repair, *layers(None, flags, assignments)) else 1)


def export(
    format_name: Annotated[
        str, Option("--format", metavar="coco|yolo|npz|aedat4|mmhpsd|smpl", help="smpl is the body model, for smplx.")
    ],
    out: Annotated[Path, Option(metavar="PATH", help="A .pkl file for smpl, and otherwise a new folder.")],
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A dataset.")] = None,
    view: Annotated[int, Option(help="Which camera of a rig.")] = 0,
    skeleton: Annotated[
        str | None, Option(metavar="coco17|dhp19|h36m|smpl", help="For coco and yolo.  [default: coco17]")
    ] = None,
    images: Annotated[
        str | None, Option(metavar="events|eros|gray", help="For coco and yolo.  [default: events]")
    ] = None,
    body_model: options.BodyModel = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a dataset, or its body model, for other tools."""
    from synth.export.command import ExportOptions, export

    export(folder, out, ExportOptions(format_name, view, skeleton, images, body_model, overwrite))
    print(out)
