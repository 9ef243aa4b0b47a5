import functools
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import synth
from synth.training_sources import GeneratedSources
from synth_core.formats.clip_files import read_clip, read_intervals
from synth_training.clip_cache import cached
from synth_training.config import TrainConfig
from synth_training.data import TrainingExamples
from synth_training.models import dhp19, eventhpe, flownet, make_run_config, recipe_of, start_pose
from synth_training.splits import training_data


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        (flownet, {"supervision": "both"}),
        (dhp19, {"flow": "oracle"}),
        (eventhpe, {"steps": 5}),
        (start_pose, {}),
    ],
)
def test_examples_from_parts_of_clips_equal_those_from_whole_ones(dataset, model, keys):
    recipe, config, frames_read = model.RECIPE, model.RECIPE.Config(side_px=64, **keys), []
    clips = training_data(SimpleNamespace(recipe=recipe, config=config), GeneratedSources(), dataset, 0.1, None).train

    def example(clip, randomness):
        frames_read.append(len(clip.t_us))
        return recipe.example(config, clip, randomness)

    parts, wholes = (
        TrainingExamples(example, own, None, TrainConfig()) for own in (clips, replace(clips, read_part=None))
    )
    for number in range(4):
        torch.testing.assert_close(parts[number], wholes[number], rtol=0, atol=0)
        assert frames_read[-2] < frames_read[-1] == 17


@pytest.mark.parametrize("name", ["dhp19", "eventhpe", "flownet", "start-pose", "silhouette", "event-pose"])
def test_cached_clips_give_the_same_examples_and_are_read_once_while_there_is_room(dataset, name):
    recipe, reads = recipe_of(name), []
    config = make_run_config(recipe, recipe.sizes["small"]).model
    clips = training_data(SimpleNamespace(recipe=recipe, config=config), GeneratedSources(), dataset, 0.1, None).train

    def counted(read):
        return lambda number, *pick: reads.append(number) or read(number, *pick)

    clips = replace(clips, numbers=clips.numbers[:1], read=counted(clips.read), read_part=counted(clips.read_part))
    make_example, examples = functools.partial(recipe.example, config), []
    for most_bytes, expected_reads in ((0, 3), (10**9, 1), (100, 3)):
        own = TrainingExamples(make_example, cached(clips, most_bytes), None, TrainConfig())
        examples.append([own[number] for number in range(3)])
        assert len(reads) == expected_reads
        reads.clear()
        torch.testing.assert_close(examples[-1], examples[0], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["dataset-v1", "dataset-v2-dressed"])
def test_the_intervals_of_a_stored_clip_add_up_to_it(name):
    path = synth.open(Path(__file__).parents[1] / "data" / name).path(0)
    whole = read_clip(path)
    runs = [slice(first, first + 1) for first in range(len(whole.flow))]
    parts = [read_intervals(path, ["events", "flow"], lambda _, run=run: run) for run in runs]
    assert np.array_equal(np.concatenate([part.flow for part in parts]), whole.flow)
    events = np.concatenate([part.events for part in parts])
    assert len(events) and np.array_equal(events, whole.events[whole.events["t"] < whole.t_us[-1]])
    with pytest.raises(synth.SynthError, match="whole clip"):
        read_intervals(path, ["boxes"], lambda _: runs[0])
