import numpy as np
import torch

from synth_motions.body_files import load_body_model
from synth_training.data import collate
from synth_training.runs import make_run_config, task_class

TINY = {"side_px": 64, "flow_width": 4}


def new_task(name, size="small", **model):
    torch.manual_seed(0)
    kind = task_class(name)
    task = kind(make_run_config(kind, kind.sizes[size], {"model": model}).model, fresh=True)
    task.use_body(load_body_model())
    return task


def overfit(task, clips, steps, learning_rate=3e-3):
    """The key metric of the model and of the trivial predictor, on the clips that it was fitted to."""
    task.calibrate(clips)
    batch = collate([task.example(clip, None) for clip in clips])
    optimiser = torch.optim.Adam(
        [parameter for parameter in task.parameters() if parameter.requires_grad], learning_rate
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        sum(task.train().losses(batch).values()).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        scores = task.eval().score(batch)
    return [np.mean(scores[who][task.key_metric]) for who in ("model", "baseline")]
