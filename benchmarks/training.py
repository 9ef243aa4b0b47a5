"""Each trainer's step in 32 bits, on a batch that is already there, and what loading or streaming that batch costs."""

import itertools
from pathlib import Path

import numpy as np
import torch

import synth
from benchmarks.measure import Keys, report, seconds, unused
from synth_motions.body_files import load_body_model
from synth_training.data import collate, raised
from synth_training.runs import TASKS, make_run_config, task_class

_BATCH_CLIPS = 2


def _time_task(name: str, size: str, keys: Keys, data: Path) -> None:
    kind, device, rng = task_class(name), keys["device"], np.random.default_rng(0)
    task = kind(make_run_config(kind, kind.sizes[size]).model, fresh=False).to(device).train()
    task.use_body(load_body_model())
    clips, stream = synth.open(data, fields=task.needs(True) | task.wants()), iter(synth.stream(keys))
    optimiser = torch.optim.AdamW([parameter for parameter in task.parameters() if parameter.requires_grad], 1e-5)

    def batch_of(source: object) -> dict[str, torch.Tensor]:
        examples = [task.example(clip, rng) for clip in itertools.islice(source, _BATCH_CLIPS)]
        return {key: value.to(device) for key, value in raised(collate(examples)).items()}

    def step(batch: dict[str, torch.Tensor]) -> float:
        optimiser.zero_grad()
        (loss := sum(task.losses(batch).values())).backward()
        optimiser.step()
        return loss.item()

    step(batch := batch_of(clips))
    times_s = seconds(step, batch), seconds(batch_of, clips, repeats=3), seconds(batch_of, stream)
    report(f"{name}, {size}", *(f"{1000 * own_s / _BATCH_CLIPS:.1f}" for own_s in times_s))


def run(keys: Keys, folder: Path) -> None:
    report("milliseconds a clip", "step", "load from disk", "make in a stream")
    for name in TASKS:
        own = keys | {"preset": "silhouette" if name == "silhouette" else "default", "n": _BATCH_CLIPS, "n_test": 0}
        data = synth.generate(own | {"workers": 1}, unused(folder))
        for size in ("small", "paper"):
            _time_task(name, size, own, data)
