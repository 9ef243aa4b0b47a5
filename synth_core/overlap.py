"""Overlapping the stages of a stream, whose work mostly releases the GIL."""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


@contextlib.contextmanager
def made_ahead(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """The same items, none of which may be None. A thread makes the next one while the last is in use.

    An error is raised where its item would have come. The thread has ended once the `with` block has.
    """
    source = iter(items)
    with ThreadPoolExecutor(1) as thread:

        def ahead() -> Iterator[Item]:
            coming = thread.submit(next, source, None)
            while (item := coming.result()) is not None:
                coming = thread.submit(next, source, None)
                yield item

        yield ahead()
