"""Events in memory: tonic's field names and types, sorted by time.

On the host they are one structured array. On a GPU they are a dict of tensors with the same names and types.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from synth_core.backend import is_tensor, to_numpy

Events = Any
EVENT_DTYPE = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "?")])
LABELLED_EVENT_DTYPE = np.dtype([*EVENT_DTYPE.descr, ("signal", "?")])


def field_names(events: Events) -> tuple[str, ...]:
    return tuple(events.dtype.names or ()) if isinstance(events, np.ndarray) else tuple(events)


def make_events(columns: Mapping[str, Any]) -> Events:
    dtype = LABELLED_EVENT_DTYPE if "signal" in columns else EVENT_DTYPE
    names = dtype.names or ()
    if is_tensor(columns["t"]):
        import torch

        return {name: columns[name].to(getattr(torch, dtype[name].name)) for name in names}
    events = np.empty(len(columns["t"]), dtype)
    for name in names:
        events[name] = columns[name]
    return events


def events_to_host(events: Events) -> np.ndarray:
    return events if isinstance(events, np.ndarray) else make_events({k: to_numpy(v) for k, v in events.items()})


def select_events(events: Events, index: Any) -> Events:
    return events[index] if isinstance(events, np.ndarray) else {name: column[index] for name, column in events.items()}


def join_events(parts: Sequence[Events]) -> Events:
    if isinstance(parts[0], np.ndarray):
        # As raw bytes, since NumPy copies structured arrays field by field.
        return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(parts[0].dtype)
    import torch

    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def sorted_by_time(events: np.ndarray) -> np.ndarray:
    """A real camera's stream is sometimes a little out of order."""
    return events[np.argsort(events["t"], kind="stable")] if (np.diff(events["t"]) < 0).any() else events
