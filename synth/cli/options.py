"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set any config key, to a TOML value.")
]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="Config keys in TOML, or a dataset.json.")]
Seed = Annotated[int | None, Option(help="Seed of every random choice.  [default: 0]")]
Device = Annotated[str | None, Option(metavar="auto|cpu|cuda", help="Where to compute.  [default: auto]")]
Sensor = Annotated[str | None, Option(metavar="NAME", help="A sensor preset, such as ideal, random, v2e or davis346.")]
EmulatorName = Annotated[str | None, Option("--emulator", metavar="native|v2e", help="What turns frames into events.")]
Motions = Annotated[
    str | None, Option(metavar="builtin|cmu|PATH", help="Procedural motions (the default), CMU's, or your own.")
]
Preset = Annotated[str | None, Option(metavar="default|silhouette|mmhpsd|standard", help="Starting values.")]
BodyModel = Annotated[Path | None, Option(help="Your SMPL .pkl or .npz, or an open body's name.")]
Renderer = Annotated[str | None, Option(metavar="native|pyrender|blender", help="What makes the frames.")]
Workers = Annotated[int | None, Option(help="Processes.  [default: one for each core]")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster. `local` starts one here.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
TimeUnit = Annotated[str | None, Option(metavar="s|ms|us|ns", help="Of an event file's times.  [default: by the file]")]
Columns = Annotated[
    str | None, Option(metavar="t,x,y,p", help="An event file's columns in order, with - to skip one, or t=NAME,x=...")
]
SensorSize = Annotated[str | None, Option("--size", metavar="W,H", help="The sensor's size, if the file does not say.")]
View = Annotated[str | None, Option(metavar="NAME|N", help="Which camera of an event file.  [default: the first]")]
From = Annotated[float | None, Option("--from", metavar="SECONDS", help="Begin this long after the recording's start.")]
To = Annotated[float | None, Option("--to", metavar="SECONDS", help="End this long after the recording's start.")]
Dataset = Annotated[Path, Argument(metavar="DIR", help="A dataset.")]
# Not a Path, which would drop the `./` that tells a folder from the bundled model of the same name.
RunFolder = Annotated[
    str, Argument(metavar="MODEL", help="A folder that `synth train` wrote, event-pose, silhouette-pose or eventcap.")
]


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user gave: those that are not None."""
    return {key: value for key, value in flags.items() if value is not None}


def layers(config: Path | None, flags: dict[str, Any], assignments: list[str] | None) -> list[dict[str, Any]]:
    """The config file, the flags and `--set`, of which the later wins."""
    from synth_core.overrides import parse_assignments, read_config_file

    return [read_config_file(config) if config else {}, flags, parse_assignments(assignments or [])]


def settings(config: Path | None, flags: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """The config file, the flags and `--set`, merged into one set of the keys of `generate` or `train`."""
    from synth.config import without_shorthands
    from synth_core.overrides import merged

    return merged(*map(without_shorthands, layers(config, flags, assignments)))
