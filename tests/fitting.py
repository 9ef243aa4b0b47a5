import numpy as np
import torch

from synth_motions.body_files import load_body_model
from synth_training.data import collate
from synth_training.models import build_model, make_run_config, recipe_of
from synth_training.recipe import Randomness

TINY = {"side_px": 64, "flow_width": 4}


def new_model(name, size="small", **keys):
    torch.manual_seed(0)
    recipe = recipe_of(name)
    model = build_model(recipe, make_run_config(recipe, recipe.sizes[size], {"model": keys}).model)
    model.use_body(load_body_model())
    return model


def batch_of(model, clips, seed=None):
    """With a seed, the examples are augmented as in training."""
    randomness = None if seed is None else Randomness(np.random.default_rng(seed), augments=True)
    return collate([model.recipe.example(model.config, clip, randomness) for clip in clips])


@torch.no_grad()
def scores_of(model, clips):
    return model.recipe.score(model.eval(), batch_of(model, clips), False)


def overfit(model, clips, steps, learning_rate=3e-3):
    """The key metric of the model and of the trivial predictor, on the clips that it was fitted to."""
    model.calibrate(clips)
    batch = batch_of(model, clips)
    optimiser = torch.optim.Adam([weights for weights in model.parameters() if weights.requires_grad], learning_rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        sum(model.recipe.losses(model.train(), batch).values()).backward()
        optimiser.step()
        schedule.step()
    scores = scores_of(model, clips)
    return [np.mean(scores[who][model.recipe.key_metrics[0]]) for who in ("model", "baseline")]
