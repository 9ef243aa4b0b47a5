"""The commands that train and use models."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import synth
from synth.cli import options
from synth.cli.options import given, settings
from synth_core.errors import SynthError


def _folder_of(run: str) -> Path:
    """A run may be named by its folder, or by the checkpoint in it."""
    return Path(run) if Path(run).is_dir() else Path(run).parent


def _bundled_name(run: str) -> str | None:
    """The name of the bundled model that is meant, whether by that name or by its file, or else EventCap's."""
    from synth_training.any_model import is_eventcap
    from synth_training.bundled_models import BUNDLED_FOLDER, is_bundled

    is_named = is_bundled(run) or is_eventcap(run)
    return Path(run).stem if is_named or _folder_of(run).resolve() == BUNDLED_FOLDER.resolve() else None


def train(
    name: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="event-pose, silhouette-pose, silhouette, flownet, eventhpe, eventhpe-guided, dhp19 or start-pose.",
        ),
    ],
    out: Annotated[Path, Option(metavar="RUN", help="A new folder, or a run to resume.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="A dataset of ours, MMHPSD or DHP19.")] = None,
    stream: Annotated[bool, Option("--stream", help="Train on endless fresh clips, with no disk.")] = False,
    mix: Annotated[
        str | None, Option(metavar="DIR|stream", help="Take train.mix_share of the clips from here.")
    ] = None,
    size: Annotated[str | None, Option(metavar="small|paper", help="[default: paper on a GPU, small on a CPU]")] = None,
    max_minutes: Annotated[float | None, Option(metavar="M", help="Fit the schedule into this time.")] = None,
    init: Annotated[str | None, Option(metavar="RUN", help="Start from this run's or bundled model's weights.")] = None,
    flownet: Annotated[
        Path | None, Option(metavar="RUN", help="A trained FlowNet.  [default: train one first]")
    ] = None,
    motions: options.Motions = None,
    preset: options.Preset = None,
    sensor: options.Sensor = None,
    body_model: options.BodyModel = None,
    seed: options.Seed = None,
    device: options.Device = None,
    workers: Annotated[
        int | None, Option(help="Loading processes.  [default: the spare cores with a GPU, else 0]")
    ] = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Train a model. --set takes `train.*` and `model.*`, and for a stream the keys of `generate`."""
    if stream == (data is not None):
        raise SynthError("Give either --data DIR or --stream. To use both, add --mix stream to --data.")
    flags = given(motions=motions, preset=preset, sensor=sensor)
    flags |= {"train": given(max_minutes=max_minutes, seed=seed, device=device, workers=workers)}
    synth.train(
        name,
        data or "stream",
        out,
        settings(config, flags, assignments),
        mix=mix,
        size=size,
        init=init,
        flownet=flownet,
        body_model=body_model,
    )


def evaluate(
    run: options.RunFolder,
    data: Annotated[Path, Option(metavar="DIR", help="A dataset of ours, MMHPSD or DHP19. Its test split is used.")],
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE.json", help="Figures go beside it.  [default: RUN/evaluation.json, or NAME-evaluation.json]"
        ),
    ] = None,
    n: Annotated[int | None, Option("--n", min=1, help="Use at most this many clips, evenly spread.")] = None,
    compare: Annotated[list[Path] | None, Option(metavar="RUN", help="Draw this silhouette run's loss too.")] = None,
    start_pose: Annotated[
        Path | None, Option(metavar="RUN", help="Also score EventHPE from this run's start. `eventcap` needs one.")
    ] = None,
    body_model: options.BodyModel = None,
    device: options.Device = None,
) -> None:
    """Score a run beside the trivial predictor, and draw what it predicts."""
    from synth_training.evaluation import as_table

    if out is None:
        name = _bundled_name(run)
        out = Path(f"{name}-evaluation.json") if name else _folder_of(run) / "evaluation.json"
    scores = synth.evaluate(
        run,
        data,
        out,
        n=n,
        compare=compare or (),
        start_pose=start_pose,
        body_model=body_model,
        device=device or "auto",
    )
    print(as_table(scores))


def predict(
    run: options.RunFolder,
    source: Annotated[
        Path, Argument(metavar="INPUT", help="Events or EROS images; masks or a fixed camera's video; or a clip.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For the poses and the overlay video.")] = Path("prediction"),
    skeleton: Annotated[str, Option(metavar="smpl|coco17|dhp19|h36m", help="Of the 2D keypoints.")] = "smpl",
    fps: Annotated[
        float | None, Option(metavar="F", help="Poses a second, or the rate of a folder's images.  [default: by input]")
    ] = None,
    from_s: options.From = None,
    to_s: options.To = None,
    camera: Annotated[str | None, Option(metavar="FX,FY,CX,CY", help="Intrinsics, in pixels.")] = None,
    fov: Annotated[
        float | None, Option(min=1, max=170, help="Or the field of view across the longer side, in degrees.")
    ] = None,
    distortion: Annotated[str | None, Option(metavar="K1,K2,P1,P2[,K3]", help="As OpenCV has it.")] = None,
    start: Annotated[
        Path | None,
        Option(metavar="RUN|FILE.npz", help="A start-pose run, or for EventHPE SMPL parameters."),
    ] = None,
    crop: Annotated[str | None, Option(metavar="X,Y,W,H", help="The part of the sensor to look at.")] = None,
    size: options.SensorSize = None,
    time_unit: options.TimeUnit = None,
    columns: options.Columns = None,
    view: options.View = None,
    body_model: options.BodyModel = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the poses in your own event recording, masks or video."""
    from synth_training.prediction.results import OVERLAY_FILE

    flags = given(camera=camera, fov=fov, distortion=distortion, start=start, crop=crop, size=size)
    flags |= given(skeleton=skeleton, fps=fps, from_s=from_s, to_s=to_s)
    flags |= given(time_unit=time_unit, columns=columns, view=view)
    print(synth.predict(run, source, out, **flags, **given(body_model=body_model, device=device), overwrite=overwrite))
    print(out / OVERLAY_FILE)


def sweep(
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or a sweep to finish.")],
    runs: Annotated[
        list[str] | None,
        Argument(metavar="[MODEL]...", help="Runs, bundled models or eventcap. With none, the data's statistics."),
    ] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,C", help="An axis.  [default: camera speed and noise]")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="FILE.py:NAME", help="Your own model, as a Python callable.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="A,B", help="Show --model these true labels too, and mark its scores.")
    ] = None,
    start_pose: Annotated[Path | None, Option(metavar="RUN", help="The run that `eventcap` is built on.")] = None,
    keep: Annotated[bool, Option("--keep", help="Save each cell as a dataset with a test split.")] = False,
    motions: options.Motions = None,
    n: Annotated[int | None, Option("--n", help="Clips in each cell.  [default: 100]")] = None,
    seed: options.Seed = None,
    preset: options.Preset = None,
    body_model: options.BodyModel = None,
    sensor: options.Sensor = None,
    renderer: options.Renderer = None,
    emulator: options.EmulatorName = None,
    device: options.Device = None,
    workers: options.Workers = None,
    ray: options.Ray = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Score models in every cell of a grid of settings, on test motions, and write a report."""
    from synth.sweeps.grid import parse_axes
    from synth.sweeps.models import callable_from_file, with_unique_names

    flags = given(motions=motions, n=n, seed=seed, preset=preset, body_model=body_model, ray=ray)
    flags |= given(sensor=sensor, renderer=renderer, emulator=emulator, device=device, workers=workers)
    axes = parse_axes(vary or [])
    trained = [(_bundled_name(run) or _folder_of(run).resolve().name, run) for run in runs or []]
    models = with_unique_names([*trained, *map(callable_from_file, model or [])])
    shown = (labels or "").replace(",", " ").split()
    command = shlex.join(["synth", *sys.argv[1:]])
    keys = settings(config, flags, assignments)
    print(synth.sweep(models, axes, keys, out, keep, shown, start_pose=start_pose, command=command))
