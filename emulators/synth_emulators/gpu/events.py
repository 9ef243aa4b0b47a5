"""Sorting and unpacking the events of many sensors at once, on their GPU."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from synth_core.backend import Buffer
from synth_core.events import EVENT_DTYPE, EventTensors, UnsortedEvents
from synth_emulators.kernels.gpu import keys as kernels
from synth_emulators.native import events_of_keys

if TYPE_CHECKING:
    from synth_core.cuda_backend import CudaBackend

# The keys and torch's indices of them, each as they were, sorted, and in the sort's own scratch.
SORTING_BYTES_PER_EVENT = 6 * 8


def _groups(keys: list[Buffer], most_events: int) -> Iterator[list[Buffer]]:
    group: list[Buffer] = []
    for own in keys:
        if len(group) == kernels.MOST_TAGS or (group and sum(map(len, group)) + len(own) > most_events):
            yield group
            group = []
        group.append(own)
    yield from [group] if group else []


def sorted_keys(backend: "CudaBackend", keys: list[Buffer], most_events: int) -> Iterator[tuple[Buffer, list[int]]]:
    """Several sensors' keys, sorted with as few sorts of at most `most_events` as will do. It waits for nothing.

    Each sort gives one tensor, with one sensor's tagged keys after another's, and how many each has.
    """
    for group in _groups(keys, most_events):
        counts = [len(own) for own in group]
        tagged = backend.empty((sum(counts),), np.int64)
        jobs = [kernels.Tagging(own, tag, place) for tag, (own, place) in enumerate(zip(group, tagged.split(counts)))]
        backend.run(kernels.tag_key, list(zip(counts, jobs)))
        yield backend.sorted([tagged]), counts


def unpacked(backend: "CudaBackend", keys: list[Buffer], labelled: list[bool], are_sorted: bool) -> list[EventTensors]:
    """Each sensor's events, in one launch. Those that are `labelled` have `signal`."""
    events, jobs = [], []
    for own, has_signal in zip(keys, labelled):
        columns = {name: backend.empty(own.shape, EVENT_DTYPE[name]) for name in "xytp"}
        signal = backend.empty((len(own) * has_signal,), np.bool_)
        jobs.append((len(own), kernels.Unpacking(own, **columns, signal=signal)))
        kind = EventTensors if are_sorted else UnsortedEvents
        events.append(kind(columns | ({"signal": signal} if has_signal else {})))
    backend.run(kernels.unpack_key, jobs)
    return events


def unpacked_on_host(tagged_keys: np.ndarray, labelled: bool) -> np.ndarray:
    """One sensor's events, from its part of what `sorted_keys` gave."""
    return events_of_keys(tagged_keys & kernels.UNTAGGED, 0, labelled)
