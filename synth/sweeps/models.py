"""What a sweep scores: trained runs, users' callables, or the data itself."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from synth.config import OUTPUTS
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_motions.body import BodyModel
from synth_training.recipe import Scores
from synth_training.seen_motions import SeenMotions


@dataclass(frozen=True)
class Scorer:
    """One series of a sweep."""

    score: Callable[[list[Clip], BodyModel], Scores]
    outputs: frozenset[str] | None = None  # that it needs; None for whatever the config makes
    digest: str | None = None  # of all that its scores depend on. With none, a score of it is never reused.
    true_labels: str = ""  # what it is given that no real recording has
    seen_motions: SeenMotions | None = None  # None where we did not train it


def scorer_of(given: Any, labels: Sequence[str], device: str, start_pose: Any = None) -> Scorer:
    """The scorer of a run's folder, a loaded model, or a callable that is shown these true labels."""
    from synth_training.any_model import as_model  # These import torch, which a sweep of the data can do without.
    from synth_training.checkpoints import model_digest
    from synth_training.models import CUSTOM
    from synth_training.scoring import score_clips

    model = as_model(given, labels, device, start_pose)

    def score(clips: list[Clip], body: BodyModel) -> Scores:
        if model.body_model is not body:
            model.use_body(body)
        return score_clips(model, clips, thorough=False)

    if model.recipe.name == CUSTOM:  # Its code may have changed, whatever its weights.
        return Scorer(score, None, None, model.true_labels, model.seen_motions if model.folder else None)
    fields = model.recipe.fields(model.config)
    outputs = frozenset(OUTPUTS & (fields.needed | fields.optional))
    return Scorer(score, outputs, model_digest(model), model.true_labels, model.seen_motions)


def with_unique_names(named: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """A dict of the pairs, in which names that repeat are numbered."""
    names = [name for name, _ in named]
    return {name if names.count(name) == 1 else f"{name} ({n})": value for n, (name, value) in enumerate(named, 1)}


def callable_from_file(spec: str) -> tuple[str, Callable[..., Any]]:
    """The name and the callable that FILE.py:NAME stands for. Running the file is what the user asks for."""
    file, _, name = spec.rpartition(":")
    module_spec = importlib.util.spec_from_file_location("synth_user_model", file) if Path(file).is_file() else None
    if module_spec is None or module_spec.loader is None:
        raise SynthError(f"--model takes FILE.py:NAME, with a Python file that exists, and got {spec!r}.")
    sys.path.insert(0, str(Path(file).absolute().parent))  # as if the file were run, so that it finds its neighbours
    module = sys.modules[module_spec.name] = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    if not callable(predict := getattr(module, name, None)):
        raise SynthError(f"{file} defines no callable {name!r}.")
    return name, predict


def _statistics(clip: Clip) -> dict[str, float]:
    values = {}
    if clip.events is not None:
        events = clip.events
        values["event_rate_hz"] = len(events) / (clip.width * clip.height * clip.t_us[-1] / 1e6)
        percent_per_event = 100 / len(events) if len(events) else np.nan
        if "signal" in events.dtype.names:
            values["noise_percent"] = percent_per_event * np.count_nonzero(~events["signal"])
        if clip.silhouette is not None:
            midpoints_us = (clip.t_us[1:] + clip.t_us[:-1]) // 2
            nearest_frame = np.searchsorted(midpoints_us, events["t"])
            on_body = clip.silhouette[nearest_frame, events["y"], events["x"]]
            values["events_on_body_percent"] = percent_per_event * np.count_nonzero(on_body)
    if clip.flow is not None:
        values["flow_px"] = float(np.hypot(*np.moveaxis(clip.flow.astype(np.float32), -1, 0)).mean())
    if clip.silhouette is not None:
        values["silhouette_percent"] = 100 * float(clip.silhouette.mean())
    return values


def _score_data(clips: list[Clip], body: BodyModel) -> Scores:
    rows = [_statistics(clip) for clip in clips]
    return {"model": {name: np.array([row[name] for row in rows]) for name in rows[0]}}


DATA = Scorer(_score_data, digest="statistics")
