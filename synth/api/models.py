"""Training, loading, scoring and running models."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from synth.config import ConfigLike, as_layer, make_config, without_shorthands
from synth.plugins import Plugins
from synth_core.errors import SynthError

if TYPE_CHECKING:
    from torch import nn

    from synth_training.any_model import ModelLike
    from synth_training.model import Model
    from synth_training.prediction.request import Numbers

PathLike = str | os.PathLike


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


def _check_start_pose_is_used(start_pose: PathLike | None, models: Iterable[object]) -> None:
    from synth_training.any_model import is_eventcap

    if start_pose is not None and not any(map(is_eventcap, models)):
        raise SynthError("Here a start-pose run goes with `eventcap` alone. Leave it out, or name that model.")


def train(
    model: "str | nn.Module",
    data: PathLike,
    out: PathLike,
    settings: ConfigLike = None,
    *,
    mix: PathLike | None = None,
    size: str | None = None,
    init: PathLike | None = None,
    flownet: PathLike | None = None,
    body_model: PathLike | None = None,
    loss: Callable[..., Any] | None = None,
    plugins: Plugins = Plugins(),
) -> Path:
    """Train a model, or resume its run, and return the run's folder.

    `model` is one of our names, such as `"silhouette"`, or your own torch module, which ends up with the best weights.
    `data` and `mix` are each a dataset's folder, or `"stream"` for fresh clips. `settings` has the `train.*` and
    `model.*` keys, and for a stream those of `generate`. `init` and `flownet` are runs to take weights from,
    and `init` may be a bundled model's name.
    For your own module, `loss(outputs, batch)` replaces the mean distance from the true labels.
    """
    from torch import nn

    from synth.training_sources import GeneratedSources
    from synth_training import runs
    from synth_training.checkpoints import read_model
    from synth_training.models import CUSTOM

    def source(given: PathLike) -> Path | str:
        return runs.STREAM if given == runs.STREAM else Path(given)

    if not isinstance(model, str | nn.Module):
        raise SynthError(f"synth.train takes a model's name or a torch module, and got {model!r}.")
    network = None if isinstance(model, str) else model
    if network is None and loss is not None:
        raise SynthError(f"`{model}` has its own loss. A loss goes with your own torch module.")
    if network is not None and hasattr(network, "recipe"):
        raise SynthError("To go on from a loaded model, give its name or its network, and its run as init.")
    request = runs.Request(
        name=model if isinstance(model, str) else CUSTOM,
        out=Path(out),
        sources=GeneratedSources(plugins),
        data=source(data),
        mix=None if mix is None else source(mix),
        size=size,
        init=init,
        flownet=_path(flownet),
        body_model=_path(body_model),
        settings=without_shorthands(as_layer(settings)),
        network=network,
        loss=loss,
    )
    runs.train(request)
    if network is not None:
        read_model(request.out, network=network)
    return request.out


def load(
    run: PathLike,
    network: "nn.Module | None" = None,
    *,
    start_pose: PathLike | None = None,
    body_model: PathLike | None = None,
    device: str = "cpu",
) -> "Model":
    """Load a run, `"event-pose"` or `"silhouette-pose"` as a torch module, which takes clips or raw inputs.

    A run of your own network holds no code: give a `network` to fill. `"eventcap"` is built on the run in `start_pose`.
    `body_model` is the SMPL file that poses are on, or an open body's name. Without it, a run of an open body keeps
    that one.
    """
    from synth_motions.body_files import load_body_model
    from synth_training.any_model import as_model, is_eventcap
    from synth_training.checkpoints import read_model
    from synth_training.devices import torch_device

    _check_start_pose_is_used(start_pose, [run])
    model = as_model(run, device="cpu", start_pose=start_pose) if is_eventcap(run) else read_model(run, network=network)
    model.use_body(load_body_model(_path(body_model) or model.trained_open_body))
    return model.to(torch_device(device))


def evaluate(
    model: "ModelLike",
    data: PathLike,
    out: PathLike | None = None,
    *,
    n: int | None = None,
    labels: Sequence[str] = (),
    compare: "Sequence[ModelLike]" = (),
    start_pose: PathLike | None = None,
    body_model: PathLike | None = None,
    device: str = "auto",
) -> dict[str, dict[str, Any]]:
    """Score a model on a dataset's test split, and return `{"model": {...}, "baseline": {...}, "notes": {...}}`.

    `model` is a run's folder, a bundled name, a loaded model, or your own callable, which is shown the true `labels`
    beside the start pose. It may give only 2D keypoints, under their skeleton's name, as in `{"coco17": pixels}`.
    At most `n` clips are used. With `out`, a `.json` name, the scores go there and pictures beside it, in which
    the runs to `compare` have their loss curves too. `start_pose` is a run whose estimate EventHPE also starts from,
    or that `"eventcap"` is built on.
    """
    from synth.training_sources import GeneratedSources
    from synth_training import evaluation
    from synth_training.any_model import as_model, is_eventcap
    from synth_training.checkpoints import read_model

    if n is not None and n < 1:
        raise SynthError(f"n must be 1 or more, and is {n}.")
    return evaluation.evaluate(
        model=as_model(model, labels, device, start_pose),
        sources=GeneratedSources(),
        data=Path(data),
        out=_path(out),
        most_clips=n,
        compared=[as_model(other, device="cpu") for other in compare],
        start_model=None if start_pose is None or is_eventcap(model) else read_model(Path(start_pose), "start-pose"),
        body_model=_path(body_model),
    )


def predict(
    model: "ModelLike",
    recording: PathLike,
    out: PathLike = "prediction",
    *,
    skeleton: str = "smpl",
    fps: float | None = None,
    from_s: float | None = None,
    to_s: float | None = None,
    camera: "Numbers" = None,
    fov: float | None = None,
    distortion: "Numbers" = None,
    start: "PathLike | Model | None" = None,
    crop: "Numbers" = None,
    size: "Numbers" = None,
    time_unit: str | None = None,
    columns: str | None = None,
    view: str | int | None = None,
    body_model: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Path:
    """Run a model of people on your own recording, masks or video, and return the file of poses.

    `model` is `"event-pose"`, `"silhouette-pose"`, a run or a loaded model. [Predicting](predict.md) lists the inputs
    and the files. `skeleton` is that of the 2D keypoints, `fps` the rows a second, and `from_s` and `to_s` count from
    the recording's start. Give the `camera` as (fx, fy, cx, cy) in pixels, or the `fov` across the longer side in
    degrees, and perhaps OpenCV's `distortion`. `crop` is (x, y, width, height), and `size` is the sensor's (width,
    height) if the file does not say. For EventHPE, `start` is a start-pose run or a `.npz` of SMPL parameters.
    For `"eventcap"` it is a start-pose run. `time_unit`, `columns` and `view` are as for `read_events`.
    """
    from synth_motions.body_files import load_body_model
    from synth_training.any_model import as_model
    from synth_training.checkpoints import read_model
    from synth_training.prediction.request import Request

    first_pose: Any = Path(start) if isinstance(start, str | os.PathLike) else start
    if isinstance(first_pose, Path) and (first_pose.is_dir() or first_pose.suffix == ".pt"):
        first_pose = read_model(first_pose, "start-pose")
    loaded = as_model(model, device=device, start_pose=first_pose)
    if loaded.recipe.predict is None:
        raise SynthError(
            f"`predict` takes one of our models of people, and this is `{loaded.recipe.name}`. "
            "In Python, any model can be called on raw inputs."
        )
    if body_model is not None or loaded.body_model is None:
        loaded.use_body(load_body_model(_path(body_model) or loaded.trained_open_body))
    request = Request(
        source=Path(recording),
        out=Path(out),
        skeleton=skeleton,
        fps=fps,
        from_s=from_s,
        to_s=to_s,
        camera=camera,
        fov_deg=fov,
        distortion=distortion,
        start=first_pose,
        crop=crop,
        size=size,
        time_unit=time_unit,
        columns=columns,
        view=view,
        overwrite=overwrite,
    )
    return loaded.recipe.predict(loaded.eval(), request)


def sweep(
    models: "Mapping[str, ModelLike] | None" = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    config: ConfigLike = None,
    out: PathLike = "sweep",
    keep: bool = False,
    labels: Sequence[str] = (),
    *,
    start_pose: PathLike | None = None,
    plugins: Plugins = Plugins(),
    command: str | None = None,
) -> Path:
    """Score models in every cell of a grid of settings, on test motions, and return the report's path.

    `models` maps names to anything that `evaluate` takes as a model. `vary` gives each axis's
    values, as in `{"camera.speed": [0, 1, 2]}`. `keep` saves each cell as a dataset. The report shows `command`.
    `start_pose` is the run that `"eventcap"` is built on.
    """
    from synth.sweeps.models import scorer_of
    from synth.sweeps.running import run_sweep

    device = make_config(config).device
    if start_pose is not None:  # A sweep of the data alone does without torch.
        _check_start_pose_is_used(start_pose, (models or {}).values())
    scorers = {name: scorer_of(model, labels, device, start_pose) for name, model in (models or {}).items()}
    axes = {key: list(values) for key, values in (vary or {}).items()}
    call = f"synth.sweep(models={list(scorers)}, vary={vary!r}, config={config!r}, keep={keep}, labels={labels!r})"
    return run_sweep(scorers, axes, [as_layer(config)], Path(out), keep, command or call, plugins)
