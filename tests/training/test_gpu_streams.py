"""Training on clips that a GPU makes ahead, shown with stand-ins for it."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from fitting import TINY, batch_of, new_model

import synth
from synth_core.events import UnsortedEvents
from synth_training.config import TrainConfig
from synth_training.data import Clips
from synth_training.loop import Loop


def numbered(clip, randomness):
    draw = randomness.rng.random() if randomness else 0.0
    return {"clip": torch.tensor(clip), "draw": torch.tensor(draw)}


def loaders(is_on_gpu, workers, asked):
    """The loaders of rank 1 of 2, in a resumed run that mixes a stream into stored clips."""

    def read_many(numbers, helpers):
        asked.append(helpers)
        return map(float, numbers)

    stream = Clips(None, None, read_many) if is_on_gpu else Clips(float, None)
    config = TrainConfig(batch=3, mix_share=0.4, validation_clips=4)
    plan = SimpleNamespace(config=config, train=Clips(float, range(-7, 0)), mixed=stream, loader_workers=workers)
    plan.validation, plan.test = stream, None
    loop = Loop(new_model("silhouette", width=2, hidden=8), plan)
    loop.trainer, loop._make_example, loop._first_step = SimpleNamespace(world_size=2, global_rank=1), numbered, 5
    return [loop.train_dataloader(), *loop.val_dataloader()]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_gpu_s_stream_gives_the_batches_that_a_loader_would_from_the_training_process(workers):
    asked = []
    for ours, expected in zip(loaders(True, workers, asked), loaders(False, 0, []), strict=True):
        torch.testing.assert_close(*(list(itertools.islice(own, 6)) for own in (ours, expected)))
    assert asked == [workers] * 2, "the workers are its helpers, and none of them opens the GPU"


@pytest.mark.parametrize("name", ["flownet", "eventhpe", "dhp19", "start-pose"])
def test_a_model_that_only_bins_events_needs_no_order(dataset, name):
    model = new_model(name, **({"side_px": 64} if name == "start-pose" else TINY))
    assert model.recipe.fields(model.config).only_bins_events
    clip = synth.open(dataset)[0].to("cpu")
    backwards = replace(clip, events=UnsortedEvents(clip.events[torch.arange(len(clip.events)).flip(0)]))
    torch.testing.assert_close(batch_of(model, [backwards], seed=0), batch_of(model, [clip], seed=0))
