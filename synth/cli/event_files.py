"""The commands that take any event file. Two of them take a dataset too."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import synth
from synth.cli import options
from synth_core.errors import SynthError

if TYPE_CHECKING:
    from synth_core.formats.events import ReadOptions


def _is_dataset(source: Path) -> bool:
    """Whether a dataset is meant, though it may be missing. Some recordings are folders too."""
    from synth_core.formats.events.reading import holds_events

    return not holds_events(source) if source.is_dir() else not (source.exists() or source.suffix)


def _refuse_options(reading: "ReadOptions", source: Path) -> None:
    if any(value is not None for value in vars(reading).values()):
        raise SynthError(f"--time-unit, --columns, --size and --view are for event files, and {source} is not one.")


def preview(
    source: Annotated[Path, Argument(metavar="DIR|CLIP|EVENTS", help="A dataset, one clip's file, or any event file.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write.  [default: the dataset, or here]")] = None,
    n: Annotated[int, Option("--n", min=1, max=200, help="How many of a dataset's clips to show.")] = 8,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    size: options.SensorSize = None,
    view: options.View = None,
) -> None:
    """Write a contact sheet and a video: of clips with their labels, or of a recording's events."""
    from synth_core.formats.events import ReadOptions
    from synth_core.formats.recorded_frames import is_clip

    reading = ReadOptions(time_unit, columns, size, view)
    if is_clip(source) or _is_dataset(source):
        from synth.preview import preview

        _refuse_options(reading, source)
        paths = preview(source, out, n)
    else:
        from synth.event_preview import preview_events

        paths = preview_events(source, out or Path(), reading)
    print(*paths, sep="\n")


def info(
    source: Annotated[Path, Argument(metavar="DIR|EVENTS", help="A dataset, or any event file.")],
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    size: options.SensorSize = None,
    view: options.View = None,
) -> None:
    """Sum up a dataset or an event file."""
    from synth_core.formats.events import ReadOptions

    reading = ReadOptions(time_unit, columns, size, view)
    if _is_dataset(source):
        from synth.info import summarise

        _refuse_options(reading, source)
        print(summarise(source))
    else:
        from synth.event_info import summarise_events

        print(summarise_events(source, reading))


def convert(
    source: Annotated[Path, Argument(metavar="INPUT", help="Any event file.")],
    target: Annotated[
        Path | None, Argument(metavar="[OUTPUT]", help="As .h5, .npz, .npy, .txt, .csv, .aedat4 or .raw (EVT3).")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The output, as other commands take it.")] = None,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    size: options.SensorSize = None,
    view: options.View = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn one format of events into another."""
    if (target is None) == (out is None):
        raise SynthError("Name the output once, as in `synth convert walk.raw walk.h5`.")
    reading = options.given(time_unit=time_unit, columns=columns, size=size, view=view)
    count = synth.convert(source, path := target or out or Path(), **reading, overwrite=overwrite)
    print(f"Wrote {count:,} events to {path}")
