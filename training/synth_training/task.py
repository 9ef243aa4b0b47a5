"""What the shared trainer, the evaluator and sweeps need from a model."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from synth_core.clip import Clip
from synth_core.settings import Settings
from synth_motions.body import BodyModel

Batch = dict[str, Tensor]
Scores = dict[str, dict[str, np.ndarray]]  # "model", "baseline" and others, to metrics with a value for each clip
Rng = np.random.Generator | None


class Task(nn.Module):
    name: ClassVar[str]
    Config: ClassVar[type[Settings]]
    sizes: ClassVar[dict[str, dict[str, Any]]]  # `small` and `paper`, as config keys
    key_metric: str  # Its lowest value on the validation motions picks the checkpoint.
    baseline: ClassVar[str]
    predicts_betas: ClassVar[bool] = False
    true_labels: ClassVar[str] = ""  # what it is given at test time that no real recording has

    def __init__(self, config: Any, fresh: bool) -> None:
        """`fresh` is false when weights will be loaded, so that nothing is downloaded."""
        super().__init__()
        self.config = config
        self.augment = False
        self.thorough = False  # Scores include what validation can do without: the whole mesh, and true flow.

    def needs(self, training: bool) -> set[str]:
        """The fields of a clip that it cannot do without."""
        raise NotImplementedError

    def wants(self) -> set[str]:
        """Further fields that scoring uses, where the data has them."""
        return set()

    def use_body(self, body: BodyModel) -> None:
        """The body model that the labels belong to."""

    def calibrate(self, clips: Iterable[Clip]) -> None:
        """Take statistics from training clips, before the first step."""

    def example(self, clip: Clip, rng: Rng) -> Batch:
        """Inputs and labels. With `rng` they are for training, and may be a random part of the clip."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> Batch:
        """Weighted terms, whose sum is minimised."""
        raise NotImplementedError

    def score(self, batch: Batch) -> Scores:
        raise NotImplementedError

    def pictures(self, batch: Batch) -> Iterator[np.ndarray]:
        """RGB frames that show the predictions on the input."""
        raise NotImplementedError

    def mirrors(self, rng: Rng) -> bool:
        return rng is not None and self.augment and rng.random() < 0.5


def full_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """Geometry in 16 bits would be off by centimetres."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        with torch.autocast("cuda" if torch.is_autocast_enabled("cuda") else "cpu", enabled=False):
            return function(*args, **options)

    return call
