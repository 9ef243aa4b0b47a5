"""One config's examples, networks and scores, in WORK/NAME/PART. A stage whose file is there is not done again."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import synth
from benchmarks.real_people import learning, scores, synthetic
from benchmarks.real_people.examples import Examples, Part, stacked
from benchmarks.real_people.network import PoseNetwork

_TEST_CLIPS_PER_TRAINING_CLIP = 0.1


@dataclass(frozen=True)
class Recipe:
    """What a part's results depend on, beside the training seed and synth's version."""

    keys: dict[str, Any]
    clips: int
    steps: int


@contextlib.contextmanager
def _stage(path: Path) -> Iterator[Path]:
    """Give a file to write, which takes the place of `path` once it is whole, and print the CPU time."""
    started_s = time.process_time()
    unfinished = path.with_stem("unfinished-" + path.stem)
    yield unfinished
    unfinished.replace(path)
    print(f"{path}: {time.process_time() - started_s:.0f} CPU s", flush=True)


def _claim(folder: Path, recipe: Recipe) -> None:
    """Refuse a folder that holds the stages of another recipe."""
    path = folder / "recipe.json"
    if any(folder.glob("*.npz")) and json.loads(path.read_text()) != asdict(recipe):
        raise synth.SynthError(f"{folder} was made with {path.read_text()}. Give the same options, or another name.")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(recipe)))


def read_examples(folder: Path, split: str) -> Examples:
    """The stored examples of a split."""
    with np.load(folder / f"{split}.npz") as file:
        return dict(file)


def read_network(part: Part, folder: Path, seed: int) -> PoseNetwork:
    """The stored network of a training seed."""
    network = learning.new_network(part)
    network.load_state_dict(torch.load(folder / f"network-{seed}.pt", weights_only=True))
    return network


def read_scores(folder: Path) -> dict[int, scores.Scores]:
    """The stored scores of each training seed."""
    paths = sorted(folder.glob("scores-*.json"))
    return {int(path.stem.removeprefix("scores-")): json.loads(path.read_text()) for path in paths}


def measure(part: Part, folder: Path, recipe: Recipe, real: Examples, seed: int) -> None:
    """Do the stages that are missing. All seeds share the examples."""
    _claim(folder, recipe)
    test_clips = max(1, round(recipe.clips * _TEST_CLIPS_PER_TRAINING_CLIP))
    for split, clip_count in (("test", test_clips), ("train", recipe.clips)):
        if not (path := folder / f"{split}.npz").exists():
            with _stage(path) as unfinished:
                arrays: dict[str, Any] = stacked(synthetic.make_examples(part, recipe.keys, split, clip_count))
                np.savez(unfinished, **arrays)

    if not (path := folder / f"network-{seed}.pt").exists():
        with _stage(path) as unfinished:
            network = learning.train(part, read_examples(folder, "train"), recipe.steps, seed)
            torch.save(network.state_dict(), unfinished)

    if not (path := folder / f"scores-{seed}.json").exists():
        with _stage(path) as unfinished:
            network, held_out = read_network(part, folder, seed), read_examples(folder, "test")
            on_real, on_held_out = (learning.predict(part, network, examples) for examples in (real, held_out))
            score = scores.surface_scores if part == "events" else scores.mask_scores
            unfinished.write_text(json.dumps(score(on_real, real, on_held_out, held_out)))
