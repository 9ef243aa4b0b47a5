"""Events in memory: tonic's field names and types, sorted by time.

In NumPy they are one structured array. In torch they are `EventTensors`, with the same names and types.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from synth_core.backend import is_tensor, to_numpy

Events = Any
EVENT_DTYPE = np.dtype([("x", "<i2"), ("y", "<i2"), ("t", "<i8"), ("p", "?")])
LABELLED_EVENT_DTYPE = np.dtype([*EVENT_DTYPE.descr, ("signal", "?")])


class EventTensors(dict[str, Any]):
    """Events as a dict of tensors. As with an array, its length counts events, and a slice or mask picks some."""

    def __len__(self) -> int:
        return len(self["t"])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return super().__getitem__(key)
        return type(self)({name: column[key] for name, column in self.items()})

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return events_to_host(self)

    def to(self, device: Any) -> "EventTensors":
        """The same events on another device."""
        return type(self)({name: column.to(device) for name, column in self.items()})


class UnsortedEvents(EventTensors):
    """Events in no set order, which spares a GPU their sort. They can be binned, and on the host they are sorted."""


def field_names(events: Events) -> tuple[str, ...]:
    """The names of the columns that the events have."""
    return tuple(events.dtype.names or ()) if isinstance(events, np.ndarray) else tuple(events)


def make_events(columns: Mapping[str, Any]) -> Events:
    """Events of the standard types from columns `x`, `y`, `t`, `p` and perhaps `signal`. Tensors stay tensors."""
    dtype = LABELLED_EVENT_DTYPE if "signal" in columns else EVENT_DTYPE
    names = dtype.names or ()
    if is_tensor(columns["t"]):
        import torch

        return EventTensors({name: columns[name].to(getattr(torch, dtype[name].name)) for name in names})
    events = np.empty(len(columns["t"]), dtype)
    for name in names:
        events[name] = columns[name]
    return events


def events_to_host(events: Events) -> np.ndarray:
    """Events as a structured NumPy array."""
    if isinstance(events, np.ndarray):
        return events
    on_host = make_events({name: to_numpy(column) for name, column in events.items()})
    if isinstance(events, UnsortedEvents):  # Into the order of the sensor's keys.
        on_host = on_host[np.lexsort([on_host[name] for name in ("signal", *"pxyt") if name in events])]
    return on_host


def events_to_torch(events: Events, device: Any) -> EventTensors:
    """Events as tensors on a device. With None, they stay where they are."""
    import torch

    columns = {name: events[name] for name in field_names(events)}
    # A structured array's columns are strided in a way that torch cannot share.
    tensors = {
        name: column if is_tensor(column) else torch.from_numpy(column.copy()) for name, column in columns.items()
    }
    return (type(events) if isinstance(events, EventTensors) else EventTensors)(tensors).to(device)


def join_events(parts: Sequence[Events]) -> Events:
    """Concatenate one or more blocks of events, all of one kind."""
    if isinstance(parts[0], np.ndarray):
        # As raw bytes, since NumPy copies structured arrays field by field.
        return np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in parts]).view(parts[0].dtype)
    import torch

    return EventTensors({name: torch.cat([part[name] for part in parts]) for name in parts[0]})


def sorted_by_time(events: np.ndarray) -> np.ndarray:
    """The events in order of time. A real camera's stream is sometimes a little out of order."""
    t_us = events["t"]
    return events[np.argsort(t_us, kind="stable")] if (t_us[1:] < t_us[:-1]).any() else events
