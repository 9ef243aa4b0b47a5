"""Batches of examples where some clips are made on the training GPU, in the process that owns it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from synth_core.errors import SynthError
from synth_training.data import Clips, Examples, collate
from synth_training.recipe import Batch

# Gives the examples of these numbers one by one, from loader processes.
Load = Callable[[Iterable[int]], Iterable[Batch | SynthError]]


class StreamedBatches:
    """Stands in for a `DataLoader`. A GPU makes many clips at once, so each source is told ahead which are wanted."""

    def __init__(self, examples: Examples, numbers: Iterable[int], batch: int, helpers: int, load: Load) -> None:
        self._examples, self._numbers, self._batch, self._helpers, self._load = examples, numbers, batch, helpers, load

    def __iter__(self) -> Iterator[Batch | SynthError]:
        by_source: dict[int, Iterator[Any]] = {}

        def example(number: int) -> Batch | SynthError:
            source, _ = self._examples.source_of(number)
            if id(source) not in by_source:
                by_source[id(source)] = self._examples_from(source)
            return next(by_source[id(source)])

        examples = map(example, self._numbers)
        while batch := list(itertools.islice(examples, self._batch)):
            yield collate(batch)

    def _numbers_from(self, source: Clips) -> Iterator[int]:
        return (number for number in self._numbers if self._examples.source_of(number)[0] is source)

    def _examples_from(self, source: Clips) -> Iterator[Batch | SynthError]:
        if source.read_many is None:
            return iter(self._load(self._numbers_from(source)))
        wanted = (self._examples.source_of(number)[1] for number in self._numbers_from(source))
        clips = source.read_many(wanted, helpers=self._helpers)
        return map(self._examples.example_of, self._numbers_from(source), clips)
