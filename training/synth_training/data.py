"""Clips on their way into a network. Example n of a run depends on the seed and n alone, so a run resumes exactly."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from synth_core.clip import Clip
from synth_core.draws import stable_hash
from synth_core.errors import SynthError
from synth_motions.body import BodyModel
from synth_motions.sources import split_group
from synth_training.seen_motions import SeenMotions
from synth_training.task import Batch, Task

log = logging.getLogger("synth")

STREAM_EPOCH_CLIPS = 9000


@dataclass(frozen=True)
class Clips:
    """Numbered clips. `read` must pickle, as loader processes call it."""

    read: Callable[[int], Clip]
    numbers: Sequence[int] | None  # None for a stream, in which every number is a fresh clip
    on_gpu: bool = False

    def spread(self, most: int) -> "Clips":
        """At most that many, evenly over the whole."""
        numbers = range(most) if self.numbers is None else self.numbers
        return Clips(self.read, numbers[:: max(1, math.ceil(len(numbers) / most))], self.on_gpu)

    def __len__(self) -> int:
        return STREAM_EPOCH_CLIPS if self.numbers is None else len(self.numbers)

    def __iter__(self) -> Iterator[Clip]:
        return map(self.read, itertools.count() if self.numbers is None else self.numbers)


@dataclass(frozen=True)
class Split:
    """One side of a dataset on disk."""

    read: Callable[[int], Clip]
    count: int
    motions: Callable[[], Sequence[str]]  # of each clip
    fields: Collection[str]  # that the dataset has
    body: BodyModel
    identity: str  # changes if the clips would
    shares_actions: bool = False  # Its test motions are variants of its training motions.

    @property
    def clips(self) -> Clips:
        return Clips(self.read, range(self.count))


@dataclass(frozen=True)
class TrainingData:
    identity: str
    fields: Collection[str]
    body: BodyModel
    seen_motions: SeenMotions  # of the training and validation clips
    train: Clips
    validation: Clips
    test: Clips | None = None  # only ever drawn as a curve


def validation_motions(motions: Collection[str], share: float) -> set[str]:
    """Copies of one trial stay together. There are none if that would leave nothing to train on."""
    groups = sorted({split_group(motion) for motion in motions}, key=lambda group: stable_hash("validation", group))
    held = set(groups[: min(math.ceil(share * len(groups)), len(groups) - 1)])
    if not held:
        log.warning("There is one training motion, so it has to serve for validation too.")
    return {motion for motion in motions if split_group(motion) in held}


def hold_out(read: Callable[[int], Clip], motions: Sequence[str], share: float) -> tuple[Clips, Clips]:
    """Training and validation clips, from each clip's motion."""
    held = validation_motions(set(motions), share)
    train, validation = ([n for n, motion in enumerate(motions) if (motion in held) == side] for side in (False, True))
    return Clips(read, train), Clips(read, validation or train)


@functools.lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


class Examples(Dataset[Batch | SynthError]):
    """In order and as they are, or with a `seed` shuffled, augmented and without end."""

    def __init__(
        self, task: Task, clips: Clips, seed: int | None = None, mixed: Clips | None = None, mix_share: float = 0
    ) -> None:
        self._task, self._clips, self._seed = task, clips, seed
        self._mixed, self._mix_share = mixed, mix_share if mixed else 0

    def __len__(self) -> int:
        return len(self._clips)

    def _draw(self, number: int) -> tuple[Clips, int]:
        mixed_before = math.floor(number * self._mix_share)
        if self._mixed and math.floor((number + 1) * self._mix_share) > mixed_before:
            return self._mixed, mixed_before
        return self._clips, number - mixed_before

    def __getitem__(self, number: int) -> Batch | SynthError:
        clips, turn = self._draw(number)
        if clips.numbers is not None:
            epoch, place = divmod(turn, len(clips))
            turn = clips.numbers[place if self._seed is None else _order(self._seed, epoch, len(clips))[place]]
        try:
            return self._task.example(
                clips.read(turn), None if self._seed is None else np.random.default_rng([self._seed, 1, number])
            )
        except SynthError as error:
            return error  # Raised in a loader process, it would reach the user inside a traceback.


def collate(examples: list[Any]) -> Batch | SynthError:
    if error := next((example for example in examples if isinstance(example, SynthError)), None):
        return error
    if any(
        example[key].shape != first.shape
        for example in examples
        for key, first in examples[0].items()
        if key in example
    ):
        return SynthError(
            "The clips of one batch differ in length. Mix datasets with the same clip.frames, or lower model.steps."
        )
    return {key: torch.stack([e[key] for e in examples]) for key in examples[0] if all(key in e for e in examples)}


def raised(batch: Batch | SynthError) -> Batch:
    if isinstance(batch, SynthError):
        raise batch
    return batch


class Turns(Sampler[int]):
    """One rank's share of the example numbers from `first` on."""

    def __init__(self, first: int, rank: int, ranks: int) -> None:
        self._first, self._ranks = first + rank, ranks

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self._first, self._ranks)
