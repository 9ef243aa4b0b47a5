"""Each trainer's step in 32 bits, on a batch that is already there, and what loading or streaming that batch costs."""

import itertools
from pathlib import Path

import numpy as np
import torch

import synth
from benchmarks.measure import Keys, report, seconds, unused
from synth.gpu.owner import MOST_CLIPS_IN_A_BATCH
from synth_motions.body_files import load_body_model
from synth_training.allocator import reusing_freed_memory
from synth_training.data import collate, on_device
from synth_training.models import build_model, make_run_config, model_names, recipe_of
from synth_training.recipe import Randomness

_BATCH_CLIPS = 2


def _time_model(name: str, size: str, keys: Keys, data: Path) -> None:
    recipe, device = recipe_of(name), torch.device(keys["device"])
    config, randomness = make_run_config(recipe, recipe.sizes[size]).model, Randomness(np.random.default_rng(0), False)
    model, fields = build_model(recipe, config).to(device).train(), recipe.fields(config)
    model.use_body(load_body_model())
    clips = synth.open(data, fields=fields.needed | fields.needed_to_train | fields.optional)
    stream = iter(synth.stream(keys))
    optimiser = torch.optim.AdamW([parameter for parameter in model.parameters() if parameter.requires_grad], 1e-5)

    def batch_of(source: object) -> dict[str, torch.Tensor]:
        examples = [recipe.example(config, clip, randomness) for clip in itertools.islice(source, _BATCH_CLIPS)]
        return on_device(collate(examples), device)

    def step(batch: dict[str, torch.Tensor]) -> float:
        optimiser.zero_grad()
        (loss := sum(recipe.losses(model, batch).values())).backward()
        optimiser.step()
        return loss.item()

    step(batch := batch_of(clips))
    streamed = MOST_CLIPS_IN_A_BATCH if device.type == "cuda" else 1  # A GPU hands out many clips at once.
    stream_s = seconds(lambda: [batch_of(stream) for _ in range(streamed)]) / streamed
    with reusing_freed_memory():
        times_s = seconds(step, batch), seconds(batch_of, clips, repeats=3), stream_s
    report(f"{name}, {size}", *(f"{1000 * own_s / _BATCH_CLIPS:.1f}" for own_s in times_s))


def run(keys: Keys, folder: Path) -> None:
    report("milliseconds a clip", "step", "load from disk", "make in a stream")
    for name in model_names():
        own = keys | {"preset": recipe_of(name).preset, "n": _BATCH_CLIPS, "n_test": 0}
        data = synth.generate(own | {"workers": 1}, unused(folder))
        for size in ("small", "paper"):
            _time_model(name, size, own, data)
