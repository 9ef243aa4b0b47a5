"""What a sweep scores: trained runs, users' callables, or the data itself."""

import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from synth.sweeps.hidden_labels import check_labels, with_labels_hidden
from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.metrics.flow import flow_errors
from synth_core.metrics.pose import joint_errors
from synth_motions.body import BodyModel
from synth_training.seen_motions import SeenMotions

Scores = Mapping[str, Mapping[str, np.ndarray]]  # "model" and perhaps "baseline", to metrics with a value for each clip


@dataclass(frozen=True)
class Model:
    name: str
    score: Callable[[list[Clip], BodyModel], Scores]
    outputs: frozenset[str] | None = None  # None for whatever the config makes
    digest: str | None = None  # of all that its scores depend on. With none, a score of it is never reused.
    true_labels: str = ""  # what it is given that no real recording has
    seen_motions: SeenMotions | None = None  # None where we did not train it


def named(models: Sequence[Model]) -> dict[str, Model]:
    names = [model.name for model in models]
    return {
        name if names.count(name) == 1 else f"{name} ({n + 1})": model
        for n, (name, model) in enumerate(zip(names, models))
    }


def _fired(clip: Clip) -> np.ndarray:
    from synth_emulators.representations import binary_bins

    if clip.events is None:
        return np.ones(clip.flow.shape[:3])
    return binary_bins(clip.events, clip.t_us, (clip.height, clip.width), 1)[:, 0]


def _checked(name: str, predictions: Any, field: str, true: np.ndarray) -> np.ndarray:
    predicted = to_numpy(predictions[field]).astype(np.float32)
    if predicted.shape != true.shape:
        raise SynthError(f"The model {name!r} must give {field} of shape {true.shape}, and gave {predicted.shape}.")
    if not np.isfinite(predicted).all():
        raise SynthError(
            f"The model {name!r} gave {field} that is not finite. Note that a batch's labels are NaN after the first "
            "frame's pose, unless they are asked for with --labels, or in Python with labels."
        )
    return predicted


def user_model(name: str, predict: Callable[[Clip], Mapping[str, Any]], labels: Sequence[str]) -> Model:
    """A callable that is shown these true labels, beside the start pose. The baselines hold that, and zero flow."""
    check_labels(labels)

    def score(clips: list[Clip], body: BodyModel) -> Scores:
        from synth.dataset.torch_data import collate_clips

        predictions = predict(collate_clips([with_labels_hidden(clip, labels) for clip in clips]))
        if not isinstance(predictions, Mapping) or not {"joints3d", "flow"} & {*predictions}:
            raise SynthError(
                f"The model {name!r} must return a dict with joints3d, flow or both, shaped like the batch's."
            )
        scores: dict[str, dict[str, np.ndarray]] = {"model": {}, "baseline": {}}
        if "joints3d" in predictions:
            true = np.stack([clip.joints3d for clip in clips])
            for who, joints in zip(
                scores, (_checked(name, predictions, "joints3d", true), np.broadcast_to(true[:, :1], true.shape))
            ):
                scores[who] |= {
                    metric: errors.mean(1) for metric, errors in joint_errors(joints[:, 1:], true[:, 1:]).items()
                }
        if "flow" in predictions:
            if clips[0].flow is None:
                raise SynthError(f"The model {name!r} predicts flow, so clip.outputs must include it.")
            true, fired = (
                np.stack([clip.flow for clip in clips]).astype(np.float32),
                np.stack([_fired(clip) for clip in clips]),
            )
            on_body = None if clips[0].silhouette is None else np.stack([clip.silhouette[:-1] for clip in clips])
            for who, flow in zip(scores, (_checked(name, predictions, "flow", true), np.zeros_like(true))):
                scores[who] |= flow_errors(flow, true, fired, on_body)
        return scores

    return Model(name, score, true_labels=" and true ".join(["the true start pose", *labels]))


def callable_from_file(spec: str, labels: Sequence[str]) -> Model:
    """FILE.py:NAME. Running the file is what the user asks for."""
    file, _, name = spec.rpartition(":")
    module_spec = importlib.util.spec_from_file_location("synth_user_model", file) if Path(file).is_file() else None
    if module_spec is None or module_spec.loader is None:
        raise SynthError(f"--model takes FILE.py:NAME, with a Python file that exists, and got {spec!r}.")
    sys.path.append(str(Path(file).absolute().parent))
    module = sys.modules[module_spec.name] = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    if not callable(predict := getattr(module, name, None)):
        raise SynthError(f"{file} defines no callable {name!r}.")
    return user_model(name, predict, labels)


def _statistics(clip: Clip) -> dict[str, float]:
    values = {}
    if clip.events is not None:
        events = clip.events
        values["event_rate_hz"] = len(events) / (clip.width * clip.height * clip.t_us[-1] / 1e6)
        share = 100 / len(events) if len(events) else np.nan
        if "signal" in events.dtype.names:
            values["noise_percent"] = share * np.count_nonzero(~events["signal"])
        if clip.silhouette is not None:
            nearest = np.searchsorted((clip.t_us[1:] + clip.t_us[:-1]) // 2, events["t"])
            values["events_on_body_percent"] = share * np.count_nonzero(
                clip.silhouette[nearest, events["y"], events["x"]]
            )
    if clip.flow is not None:
        values["flow_px"] = float(np.hypot(*np.moveaxis(clip.flow.astype(np.float32), -1, 0)).mean())
    if clip.silhouette is not None:
        values["silhouette_percent"] = 100 * float(clip.silhouette.mean())
    return values


def _score_data(clips: list[Clip], body: BodyModel) -> Scores:
    rows = [_statistics(clip) for clip in clips]
    return {"model": {name: np.array([row[name] for row in rows]) for name in rows[0]}}


DATA = Model("data", _score_data, digest="statistics")
