"""Taking a long input a few items at a time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def in_batches(items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    """The items in lists of `most`, of which the last may be shorter. Python 3.12 has this as `itertools.batched`."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, most)):
        yield batch
