"""What the trainer, the evaluator and sweeps need to know about a kind of model."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from synth_core.clip import Clip
from synth_core.settings import Settings

Batch = dict[str, Any]  # tensors, by name; one example has the same names, with no batch axis
Scores = dict[str, dict[str, np.ndarray]]  # "model", "baseline" and others, to metrics with a value for each clip


@dataclass(frozen=True)
class Randomness:
    """The chance in one training example: which part of its clip is used and, if `augments`, how that is altered."""

    rng: np.random.Generator
    augments: bool


def pick_run(intervals: int, most: int, randomness: Randomness | None) -> slice:
    """At most so many of a clip's intervals in a row: from anywhere in training, and otherwise from the start."""
    count = min(most, intervals)
    first = int(randomness.rng.integers(intervals - count + 1)) if randomness else 0
    return slice(first, first + count)


def draws_mirror(randomness: Randomness | None) -> bool:
    """Whether to swap left and right, as half of the augmented examples do."""
    return randomness is not None and randomness.augments and randomness.rng.random() < 0.5


@dataclass(frozen=True)
class Fields:
    """The fields of a clip that a model reads."""

    needed: Set[str]
    needed_to_train: Set[str] = frozenset()
    optional: Set[str] = frozenset()  # read where the data has them
    optional_to_evaluate: Set[str] = frozenset()  # likewise, but too costly for validation and sweeps
    most_intervals: int | None = None  # Given if a training example is one run of intervals. No more is then read.
    takes_empty_clips: bool = False  # Otherwise clips with nobody in them are left out.
    only_bins_events: bool = False  # It reads them through `binary_bins` or `count_frames`, so they need no order.


@dataclass(frozen=True)
class Recipe:
    """One kind of model. Each folder in `models` defines one as RECIPE, and is found by that."""

    name: str
    Config: type[Settings]  # the `model` section of a run's config
    sizes: Mapping[str, Mapping[str, Any]]  # `small` and `paper`, as config keys
    # From the config, and whether ImageNet weights may be downloaded, to a `Model`.
    build: Callable[[Any, bool], Any]
    fields: Callable[[Any], Fields]
    # From the config and a clip to inputs and labels. With no randomness, the whole clip is used as it is.
    example: Callable[[Any, Clip, Randomness | None], Batch]
    losses: Callable[[Any, Batch], Batch]  # weighted terms, whose sum is minimised
    # The flag asks for what validation can do without: the whole mesh, and a score on true flow.
    score: Callable[[Any, Batch, bool], Scores]
    pictures: Callable[[Any, Batch], Iterator[np.ndarray]]  # RGB frames that show the predictions on the input
    key_metrics: tuple[str, ...]  # The first that the data allows picks the checkpoint, by its lowest value.
    baseline: str  # what the trivial predictor does
    true_labels: Callable[[Any], str] = lambda config: ""  # what it is given at test time that no real recording has
    preset: str = "default"  # the data that suits it
    fine_tuning: Mapping[str, Any] = field(default_factory=dict)  # config keys that replace the size's under --init
    # `model` keys that came later than some saved runs, each with the value that gives what those did.
    former_keys: Mapping[str, Any] = field(default_factory=dict)
    predicts_betas: bool = False  # If so, it refuses any other body model than its own.
    takes_flownet: bool = False  # It holds a frozen FlowNet as `flownet`, unless `model.flow` is `none`.
    takes_start_pose: bool = False  # `score` also tracks from an estimated start, where the batch has one.
    plots_test_loss: bool = False
    # By the end of a file's name, what draws it from the models to compare, a batch and a path.
    figures: Mapping[str, Callable[[list[Any], Batch, Path], None]] = field(default_factory=dict)
    predict: Callable[[Any, Any], Path] | None = None  # runs a model on a `Request`, and gives the file of values
