"""The `synth` command. Each command imports what it needs, so that `--help` is instant."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from synth_core.errors import SynthError

app = typer.Typer(
    help="Training data for 3D human pose estimation with event cameras.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set any config key, to a TOML value.")]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="Read config keys from a file.")]
Seed = Annotated[int | None, Option(help="Seed of every random choice.  [default: 0]")]
Device = Annotated[str | None, Option(metavar="auto|cpu|cuda", help="Where to compute.  [default: auto]")]
Sensor = Annotated[str | None, Option(metavar="NAME", help="A sensor preset, such as ideal, random, v2e or davis346.")]
EmulatorName = Annotated[str | None, Option("--emulator", metavar="native|v2e", help="What turns frames into events.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Dataset = Annotated[Path, Argument(metavar="DIR", help="A dataset.")]


def given(**flags: Any) -> dict[str, Any]:
    return {key: value for key, value in flags.items() if value is not None}


@app.command()
def generate(
    motions: Annotated[
        str | None, Option(metavar="builtin|cmu|PATH", help="Procedural motions (the default), CMU's, or your own.")
    ] = None,
    n: Annotated[int | None, Option("--n", help="Training clips.  [default: 100]")] = None,
    n_test: Annotated[int | None, Option(help="Test clips, from other motions.  [default: 2/15 of --n]")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or a dataset to finish or extend.")] = Path("synth-data"),
    seed: Seed = None,
    preset: Annotated[str | None, Option(metavar="default|silhouette|mmhpsd|standard", help="Starting values.")] = None,
    body_model: Annotated[Path | None, Option(help="Your SMPL .pkl or .npz.  [default: the open body]")] = None,
    sensor: Sensor = None,
    renderer: Annotated[str | None, Option(metavar="native|pyrender|blender", help="What makes the frames.")] = None,
    emulator: EmulatorName = None,
    device: Device = None,
    workers: Annotated[int | None, Option(help="Processes.  [default: one for each core]")] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Make a dataset of clips: events, gray frames, silhouettes, flow and poses."""
    from synth.config import make_config
    from synth_core.overrides import parse_assignments

    flags = given(motions=motions, n=n, n_test=n_test, seed=seed, preset=preset, body_model=body_model)
    flags |= given(sensor=sensor, renderer=renderer, emulator=emulator, device=device, workers=workers)
    resolved = make_config(config, flags, parse_assignments(assignments or []))
    from synth import generation

    generation.generate(resolved, out)


@app.command()
def emulate(
    source: Annotated[Path, Argument(metavar="INPUT", help="A video, a folder of images, a .npy stack or an .aedat4.")],
    out: Annotated[Path, Option(metavar="FILE", help="Events, as .h5, .npz, .txt, .aedat4 or .raw (EVT3).")],
    fps: Annotated[float | None, Option(help="The frames' rate.  [default: a video's own times]")] = None,
    timestamps: Annotated[Path | None, Option(metavar="FILE", help="One time a line, in seconds.")] = None,
    sensor: Sensor = None,
    seed: Seed = None,
    emulator: EmulatorName = None,
    device: Device = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn any video into events."""
    from emulators.config import make_emulation_config
    from emulators.conversion import emulate_file
    from synth_core.overrides import parse_assignments, read_toml

    flags = given(sensor=sensor, seed=seed, emulator=emulator, device=device)
    resolved = make_emulation_config(read_toml(config) if config else {}, flags, parse_assignments(assignments or []))
    emulate_file(source, out, resolved, fps, timestamps, overwrite)


@app.command()
def preview(
    source: Annotated[Path, Argument(metavar="DIR|CLIP", help="A dataset, or one clip's file.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write.  [default: the dataset, or here]")] = None,
    n: Annotated[int, Option("--n", min=1, max=200, help="How many of a dataset's clips to show.")] = 8,
) -> None:
    """Write a contact sheet and a video: gray with the skeleton, silhouette, events and flow."""
    from synth.preview import preview

    for path in preview(source, out, n):
        print(path)


@app.command()
def info(folder: Dataset) -> None:
    """Sum up a dataset."""
    from synth.info import summarise

    print(summarise(folder))


@app.command()
def export(
    format_name: Annotated[str, Option("--format", metavar="smpl", help="smpl: the open body, for smplx.SMPL.")],
    out: Annotated[Path, Option(metavar="PATH", help="What to write.")],
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A dataset.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a dataset's body model for other tools."""
    from synth.export import export

    export(folder, format_name, out, overwrite)
    print(out)


def main() -> None:
    handler = logging.StreamHandler()
    logger = logging.getLogger("synth")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="synth")
    except (SynthError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
