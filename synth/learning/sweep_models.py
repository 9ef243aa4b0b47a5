"""Trained runs, as a sweep scores them."""

import hashlib
from pathlib import Path

from motions.body import BodyModel
from synth.learning.sources import OUTPUTS
from synth.sweeps.models import Model, Scores
from synth_core.clip import Clip
from training.evaluation import score_clips
from training.runs import load_run
from training.trainer import torch_device


def trained_model(folder: Path) -> Model:
    run = load_run(folder)
    bodies: list[str] = []
    task = run.task.to(torch_device("auto"))

    def score(clips: list[Clip], body: BodyModel) -> Scores:
        if bodies[-1:] != [body.digest]:
            run.use_body(body)
            bodies.append(body.digest)
        scores = score_clips(task, clips)
        # Outside `evaluate`, the mesh is only sampled.
        return {
            who: {name: values for name, values in scores[who].items() if not name.startswith("pve")}
            for who in ("model", "baseline")
        }

    weights = hashlib.sha256(
        b"".join(value.cpu().numpy().tobytes() for value in task.state_dict().values())
    ).hexdigest()
    return Model(run.folder.resolve().name, score, frozenset((task.needs(False) | task.wants()) & OUTPUTS), weights)
