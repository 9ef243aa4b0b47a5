"""The commands that work on users' own footage and recordings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from synth.cli import options
from synth.cli.options import given, layers


def emulate(
    source: Annotated[Path, Argument(metavar="INPUT", help="A video, a folder of images, a .npy stack or an .aedat4.")],
    out: Annotated[Path, Option(metavar="FILE", help="Events, as .h5, .npz, .txt, .csv, .aedat4 or .raw (EVT3).")],
    fps: Annotated[float | None, Option(help="The frames' rate.  [default: a video's own times]")] = None,
    timestamps: Annotated[Path | None, Option(metavar="FILE", help="A time a line, and perhaps an image.")] = None,
    size: Annotated[
        str | None, Option(metavar="WxH|NAME", help="Cut and resize to a sensor, such as 346x260 or davis346.")
    ] = None,
    crop: Annotated[str | None, Option(metavar="X,Y,W,H", help="The part of the frames to use.")] = None,
    from_s: options.From = None,
    to_s: options.To = None,
    pattern: Annotated[str | None, Option(metavar="GLOB", help="Which of a folder's images are the frames.")] = None,
    interpolate: Annotated[
        bool | None, Option(help="Add frames along the motion, where it needs them.  [default: interpolate]")
    ] = None,
    sensor: options.Sensor = None,
    seed: options.Seed = None,
    emulator: options.EmulatorName = None,
    device: options.Device = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn any video into events."""
    from synth_emulators.config import make_emulation_config
    from synth_emulators.conversion import convert_footage

    flags = given(sensor=sensor, seed=seed, emulator=emulator, device=device)
    flags["input"] = given(size=size, crop=crop, from_s=from_s, to_s=to_s, pattern=pattern, interpolate=interpolate)
    convert_footage(source, out, make_emulation_config(*layers(config, flags, assignments)), fps, timestamps, overwrite)


def calibrate(
    recording: Annotated[Path, Argument(metavar="RECORDING", help="Any event file, or a clip.")],
    out: Annotated[Path, Option(metavar="FILE.toml", help="The sensor, for --config. A plot goes beside it.")],
    seconds: Annotated[
        float | None, Option(min=0, help="Use only the start.  [default: up to 20 million events]")
    ] = None,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    size: options.SensorSize = None,
    view: options.View = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Estimate a real camera's noise, timing and thresholds from a recording."""
    from synth_core.formats.events import ReadOptions
    from synth_emulators.calibration import calibrate_file

    print(calibrate_file(recording, out, seconds, overwrite, ReadOptions(time_unit, columns, size, view)))
