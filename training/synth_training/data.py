"""Clips on their way into a network. Example n of a run depends on the seed and n alone, so a run resumes exactly."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from synth_core.batches import collate_clips, stack_on_one_device
from synth_core.clip import Clip
from synth_core.draws import stable_hash
from synth_core.errors import SynthError
from synth_motions.body import BodyModel
from synth_motions.sources import split_group
from synth_training.config import TrainConfig
from synth_training.recipe import Batch, Randomness, pick_run
from synth_training.seen_motions import SeenMotions

log = logging.getLogger("synth")

STREAM_EPOCH_CLIPS = 9000
# Reads a run of a clip's intervals, as a shorter clip. The function picks the run, given how many intervals there are.
ReadPart = Callable[[int, Callable[[int], slice]], Clip]


@dataclass(frozen=True)
class Clips:
    """Numbered clips. `read` must pickle, as loader processes call it."""

    read: Callable[[int], Clip]
    numbers: Sequence[int] | None  # None for a stream, in which every number is a fresh clip
    # Given if a GPU makes them: from numbers, and perhaps so many `helpers`, to those clips, made ahead in batches.
    read_many: Callable[..., Iterator[Clip]] | None = None
    read_part: ReadPart | None = None
    most_intervals: int | None = None  # that a training example takes of a clip

    def read_to_train(self, number: int, randomness: Randomness) -> Clip:
        """A clip, or just the part that an example would pick, where that can be read alone."""
        if self.read_part is None or self.most_intervals is None:
            return self.read(number)
        return self.read_part(number, functools.partial(pick_run, most=self.most_intervals, randomness=randomness))

    def spread(self, most: int) -> "Clips":
        """At most that many, evenly over the whole."""
        numbers = range(most) if self.numbers is None else self.numbers
        return Clips(self.read, numbers[:: max(1, math.ceil(len(numbers) / most))], self.read_many)

    def __len__(self) -> int:
        return STREAM_EPOCH_CLIPS if self.numbers is None else len(self.numbers)

    def __iter__(self) -> Iterator[Clip]:
        numbers = itertools.count() if self.numbers is None else self.numbers
        return self.read_many(numbers) if self.read_many else map(self.read, numbers)


@dataclass(frozen=True)
class Split:
    """One side of a dataset on disk."""

    read: Callable[[int], Clip]
    count: int
    motions: Callable[
        [], Sequence[Sequence[str]]
    ]  # all that each clip plays, with the main one first; none if it is empty
    fields: Collection[str]  # that the dataset has
    body: BodyModel
    identity: str  # changes if the clips would
    shares_actions: bool = False  # Its test motions are variants of its training motions.
    read_part: ReadPart | None = None

    @property
    def clips(self) -> Clips:
        """All of them."""
        return Clips(self.read, range(self.count))


@dataclass(frozen=True)
class TrainingData:
    """What one source gives a run."""

    identity: str  # changes if the clips would
    fields: Collection[str]
    body: BodyModel
    seen_motions: SeenMotions  # of the training and validation clips
    train: Clips
    validation: Clips
    test: Clips | None = None  # only ever drawn as a curve


class Sources(Protocol):
    """Opens generated data, of which this package knows nothing else."""

    def dataset(
        self, folder: Path, split: str, fields: Collection[str], body_model: Path | None, with_empty: bool
    ) -> Split:
        """One side of a dataset that `synth generate` wrote. `with_empty` keeps the clips with nobody in them."""

    def stream(
        self,
        layers: Sequence[Mapping[str, Any]],
        fields: Collection[str],
        share: float,
        with_empty: bool,
        only_bins_events: bool,
    ) -> TrainingData:
        """Fresh clips of the config that the layers give, with this share of the motions held out for validation."""


def validation_motions(motions: Collection[str], share: float) -> set[str]:
    """The motions to hold out, with all copies of each. There are none if that would leave nothing to train on."""
    groups = sorted({split_group(motion) for motion in motions}, key=lambda group: stable_hash("validation", group))
    held = set(groups[: min(math.ceil(share * len(groups)), len(groups) - 1)])
    if not held:
        log.warning("There is one training motion, so it has to serve for validation too.")
    return {motion for motion in motions if split_group(motion) in held}


def hold_out(read: Callable[[int], Clip], motions: Sequence[Sequence[str]], share: float) -> tuple[Clips, Clips]:
    """Training and validation clips, from all the motions that each clip plays, with its main one first.

    A clip may borrow arms, or show other people. If it so plays motions of both sides, it goes to neither.
    """
    main_motions = {ids[0] for ids in motions if ids}
    if not main_motions:
        raise SynthError("There is nobody in any of the training clips. Make them with scene.people above 0.")
    held = set(map(split_group, validation_motions(main_motions, share)))
    are_held = [[split_group(motion) in held for motion in ids] for ids in motions]
    train = [number for number, own in enumerate(are_held) if not any(own)]
    if not any(motions[number] for number in train):
        log.warning("Every training clip plays a part of the validation motions, so they serve for both.")
        train = list(range(len(motions)))
    # Only main motions are held out, so what a clip borrows is unseen as long as no training clip plays it.
    trained = {split_group(motion) for number in train for motion in motions[number]}
    candidates = [number for number, own in enumerate(are_held) if own and own[0]]
    unseen = [number for number in candidates if trained.isdisjoint(map(split_group, motions[number]))]
    return Clips(read, train), Clips(read, unseen or candidates or train)


@functools.lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


MakeExample = Callable[[Clip, Randomness | None], Batch]


class Examples(Dataset[Batch | SynthError]):
    """Clips in order and as they are, for scoring."""

    def __init__(self, make_example: MakeExample, clips: Clips) -> None:
        self._make_example, self._clips = make_example, clips

    def __len__(self) -> int:
        return len(self._clips)

    def source_of(self, number: int) -> tuple[Clips, int]:
        """Where an example's clip comes from, and its number there."""
        clips = self._clips
        return clips, number if clips.numbers is None else clips.numbers[number]

    def example_of(self, number: int, clip: Clip) -> Batch:
        """An example, from the whole of its clip."""
        return self._make_example(clip, None)

    def _example(self, number: int) -> Batch:
        clips, clip_number = self.source_of(number)
        return self.example_of(number, clips.read(clip_number))

    def __getitem__(self, number: int) -> Batch | SynthError:
        try:
            return self._example(number)
        except SynthError as error:
            return error  # Raised in a loader process, it would reach the user inside a traceback.


class TrainingExamples(Examples):
    """Clips shuffled, augmented and without end, with a share of them from a second source."""

    def __init__(self, make_example: MakeExample, clips: Clips, mixed: Clips | None, config: TrainConfig) -> None:
        super().__init__(make_example, clips)
        self._mixed, self._config = mixed, config

    def _source_and_turn(self, number: int) -> tuple[Clips, int]:
        if self._mixed is None:
            return self._clips, number
        mixed_before = math.floor(number * self._config.mix_share)
        mixed_after = math.floor((number + 1) * self._config.mix_share)
        return (self._mixed, mixed_before) if mixed_after > mixed_before else (self._clips, number - mixed_before)

    def source_of(self, number: int) -> tuple[Clips, int]:
        """Where an example's clip comes from, and its number there."""
        clips, turn = self._source_and_turn(number)
        if clips.numbers is not None:
            epoch, place = divmod(turn, len(clips))
            turn = clips.numbers[_order(self._config.seed, epoch, len(clips))[place]]
        return clips, turn

    def _randomness(self, number: int) -> Randomness:
        return Randomness(np.random.default_rng([self._config.seed, 1, number]), self._config.augment)

    def example_of(self, number: int, clip: Clip) -> Batch:
        """An example, from the whole of its clip."""
        return self._make_example(clip, self._randomness(number))

    def _example(self, number: int) -> Batch:
        (clips, turn), randomness = self.source_of(number), self._randomness(number)
        return self._make_example(clips.read_to_train(turn, randomness), randomness)


def collate(examples: list[Any]) -> Batch | SynthError:
    """Stack what all the examples have, or pass on the first one's error."""
    if error := next((example for example in examples if isinstance(example, SynthError)), None):
        return error
    batch = {}
    for key, first in examples[0].items():
        values = [example[key] for example in examples if key in example]
        is_clip = isinstance(first, Clip)
        shapes = {(value.width, value.height, len(value.t_us)) if is_clip else value.shape for value in values}
        if len(shapes) > 1:
            return SynthError(
                "The clips of one batch differ in length or size. "
                "Mix datasets with the same clip.frames and image size, or lower model.steps."
            )
        if len(values) == len(examples):
            batch[key] = collate_clips(values) if is_clip else stack_on_one_device(values)
    return batch


def on_device(batch: Batch | SynthError, device: torch.device) -> Batch:
    """Move a batch, or raise the error that a loader sent in its place."""
    if isinstance(batch, SynthError):
        raise batch
    return {key: value.to(device) for key, value in batch.items()}


class Turns(Sampler[int]):
    """One rank's share of the example numbers from `first` on."""

    def __init__(self, first: int, rank: int, ranks: int) -> None:
        self._first, self._ranks = first + rank, ranks

    def __iter__(self) -> Iterator[int]:
        return itertools.count(self._first, self._ranks)
