"""Trained runs, as a sweep scores them."""

from pathlib import Path

from synth.learning.sources import OUTPUTS
from synth.sweeps.models import Model, Scores
from synth_core.clip import Clip
from synth_motions.body import BodyModel
from synth_training.evaluation import score_clips
from synth_training.runs import load_run
from synth_training.trainer import torch_device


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

    outputs = frozenset((task.needs(False) | task.wants()) & OUTPUTS)
    return Model(run.folder.resolve().name, score, outputs, run.digest(), task.true_labels, run.seen_motions)
