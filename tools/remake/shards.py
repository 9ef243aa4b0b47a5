"""Labelled frames on disk, in shards that any number of processes can add to."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from synth.config import make_config
from synth.generation import open_sampler
from synth.pipeline import make_clip
from synth.sampling.scenes import SceneSampler
from synth_core.backend import CPU
from synth_core.files import written_atomically
from synth_training.keypoints.frames import Frame, mask_frames, surface_frames
from tools.remake.clips import KINDS

CLIPS_PER_SHARD = 100
_SURFACES_PER_CLIP = 8


@functools.cache
def samplers(name: str, motions: str) -> list[SceneSampler]:
    """One for each of a model's kinds of clip."""
    return [open_sampler(make_config(keys | {"motions": motions, "n_test": 0})) for keys in KINDS[name]]


def _frames(name: str, motions: str, number: int) -> list[Frame]:
    sampler = samplers(name, motions)[number % len(KINDS[name])]
    clip, rng = make_clip(sampler.config, sampler.sample("train", number), CPU), np.random.default_rng(number)
    if clip.events is None:
        return mask_frames(clip, len(clip.t_us), rng)
    return surface_frames(clip, _SURFACES_PER_CLIP, rng, varies=True)


def write_shard(name: str, motions: str, folder: Path, shard: int) -> None:
    """Make a shard, unless it is there."""
    path = folder / f"{shard:05}.npy"
    if path.exists():
        return
    numbers = range(shard * CLIPS_PER_SHARD, (shard + 1) * CLIPS_PER_SHARD)
    frames = [frame for number in numbers for frame in _frames(name, motions, number)]
    columns = [(field, np.asarray(value).dtype, np.shape(value)) for field, value in frames[0]._asdict().items()]
    with written_atomically(path) as partial, partial.open("wb") as file:
        np.save(file, np.array(frames, columns))


class Shards:
    """The frames in a folder's shards, which stay on disk."""

    def __init__(self, folder: Path) -> None:
        self._shards = [np.load(path, mmap_mode="r").view(np.ndarray) for path in sorted(folder.glob("[0-9]*.npy"))]

    def __len__(self) -> int:
        return sum(map(len, self._shards))

    def shuffled(self, rng: np.random.Generator) -> Iterator[Frame]:
        """All the frames, in a random order."""
        for number in rng.permutation(len(self)):
            row, shard = divmod(number, len(self._shards))
            yield Frame(*self._shards[shard][row])
