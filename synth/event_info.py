"""`synth info` on an event file: what it holds, in a few lines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from synth_core.formats.events import ReadOptions, open_stream
from synth_core.formats.events.reading import extent
from synth_core.formats.events.stream import EventStream


@dataclass
class Totals:
    """What one pass over a recording finds."""

    count: int = 0
    on_count: int = 0
    late_count: int = 0  # of events that are earlier than the one before them
    first_us: int = 0
    last_us: int = 0
    width: int = 0  # the least that holds the events
    height: int = 0


def add_up(stream: EventStream) -> Totals:
    """Go through a stream's events."""
    totals = Totals()
    previous_us = None
    for events in filter(len, stream.blocks):
        t_us = np.ascontiguousarray(events["t"])
        if previous_us is None:
            previous_us = totals.first_us = totals.last_us = int(t_us[0])
        totals.count += len(events)
        totals.on_count += int(np.count_nonzero(events["p"]))
        totals.late_count += int(np.count_nonzero(np.diff(t_us, prepend=previous_us) < 0))
        totals.first_us = min(totals.first_us, int(t_us.min()))
        totals.last_us = max(totals.last_us, int(t_us.max()))
        totals.width, totals.height = extent([events], at_least=(totals.width, totals.height))
        previous_us = int(t_us[-1])
    return totals


def summarise_events(path: Path, options: ReadOptions) -> str:
    """A few lines on an event file, and on how it was read."""
    stream = open_stream(path, options)
    totals, origin = add_up(stream), stream.origin
    lines = {"file": str(path), "format": origin.format_name}
    if len(origin.views) > 1:
        lines["views"] = f"{', '.join(origin.views)}; the figures are for {origin.view}"
    if stream.width:
        lines["sensor"] = f"{stream.width}x{stream.height}"
    else:
        lines["sensor"] = f"not stated; the events span {totals.width}x{totals.height}"
    lines["events"] = f"{totals.count:,}"
    if totals.count:
        duration_s = (totals.last_us - totals.first_us) / 1e6
        lines["events"] += f", {totals.on_count / totals.count:.0%} of them ON"
        lines["time"] = f"{duration_s:.6f} s, from {totals.first_us} to {totals.last_us} us"
        lines["unit"] = origin.times
        if duration_s:
            lines["rate"] = f"{totals.count / duration_s:,.0f} events a second"
    if totals.late_count:
        lines["order"] = f"{totals.late_count:,} events are earlier than the one before them"
    if origin.left_out:
        lines["not read"] = ", ".join(origin.left_out)
    return "\n".join(f"{name:<9}{text}" for name, text in lines.items())
